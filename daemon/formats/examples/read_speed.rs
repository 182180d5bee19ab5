//! How fast files are read from the page cache, at one size and at ten times the values.
//!
//!     cargo run --release -p rowband-formats --example read_speed [ORDER]

use rowband_core::internal::array::Array;
use rowband_formats::{self as formats, ReadOptions};
use std::error::Error;
use std::io::{self, Write};
use std::time::Instant;
use std::{env, fs, path::Path, thread};

fn main() -> Result<(), Box<dyn Error>> {
    let small: usize = env::args().nth(1).map_or(Ok(1000), |order| order.parse())?;
    let folder = tempfile::tempdir()?;
    println!("{:<22}{:>7}{:>9}{:>9}{:>19}", "file", "order", "MB", "MB/s", "MB a CPU second");
    for order in [small, (small as f64 * 10f64.sqrt()).round() as usize] {
        let reals = matrix(order, |fraction| 2.0 * fraction - 1.0);
        let path = |name| folder.path().join(name);
        for name in ["reals.txt", "reals.csv", "array.mtx", "reals.npy"] {
            formats::write(&path(name), &reals)?;
        }
        formats::write_sized(&path("sized.txt"), &matrix(order, |part| (part * 1001.0).floor()))?;
        let european = fs::read_to_string(path("reals.csv"))?.replace(',', ";").replace('.', ",");
        fs::write(path("decimal-commas.csv"), european)?;
        write_coordinates(&path("coordinate.mtx"), &reals)?;

        let texts = ["reals.txt", "reals.csv", "decimal-commas.csv", "sized.txt"];
        for name in texts.into_iter().chain(["array.mtx", "coordinate.mtx", "reals.npy"]) {
            let source = path(name).display().to_string();
            measure(name, order, &path(name), || formats::read(&source, &ReadOptions::default()))?;
        }
        measure("a copy of reals.npy", order, &path("reals.npy"), || fs::read(path("reals.npy")))?;
    }
    Ok(())
}

/// An augmented matrix, from fractions spread evenly over [0, 1).
fn matrix(order: usize, value: fn(f64) -> f64) -> Array {
    let fraction = |index: usize| (index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) as f64;
    let values = (0..order * (order + 1)).map(|index| value(fraction(index) / 2f64.powi(64)));
    Array::new(&[order, order + 1], values.collect())
}

fn write_coordinates(path: &Path, matrix: &Array) -> Result<(), formats::Error> {
    let rows = matrix.shape()[0];
    let columns = matrix.shape()[1];
    formats::write_atomically(path, |out: &mut dyn Write| {
        writeln!(out, "%%MatrixMarket matrix coordinate real general")?;
        writeln!(out, "{rows} {columns} {}", matrix.len())?;
        for (index, value) in matrix.values::<f64>().iter().enumerate() {
            writeln!(out, "{} {} {value}", index / columns + 1, index % columns + 1)?;
        }
        Ok(())
    })
}

/// Prints the medians of five runs.
fn measure<T, E: Error + 'static>(
    name: &str,
    order: usize,
    path: &Path,
    read: impl Fn() -> Result<T, E>,
) -> Result<(), Box<dyn Error>> {
    let mut wall = [0.0; 5];
    let mut cpu = [0.0; 5];
    for run in 0..5 {
        let cpu_start = cpu_seconds()?;
        let wall_start = Instant::now();
        let _kept_until_timed = read()?;
        wall[run] = wall_start.elapsed().as_secs_f64();
        cpu[run] = cpu_seconds()? - cpu_start;
    }
    let megabytes = path.metadata()?.len() as f64 / 1e6;
    let [wall, cpu] = [wall, cpu].map(|mut seconds| {
        seconds.sort_by(f64::total_cmp);
        megabytes / seconds[2]
    });
    println!("{name:<22}{order:>7}{megabytes:>9.1}{wall:>9.0}{cpu:>19.0}");
    Ok(())
}

/// The time that this process's threads have spent running.
fn cpu_seconds() -> io::Result<f64> {
    // The kernel brings a running thread's count up to date only now and then, or when it yields.
    thread::yield_now();
    let mut nanoseconds = 0.0;
    for task in fs::read_dir("/proc/self/task")? {
        let counts = fs::read_to_string(task?.path().join("schedstat"))?;
        let running = counts.split(' ').next().unwrap_or_default();
        nanoseconds += running.parse::<f64>().map_err(io::Error::other)?;
    }
    Ok(nanoseconds * 1e-9)
}
