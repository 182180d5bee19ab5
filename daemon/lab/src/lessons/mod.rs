//! Benchmarks that show what a GPU is good and bad at, by doing the same work in several ways.
//! Each way's answer is checked before it is timed.

mod arithmetic;
mod common;
mod elimination;
mod fibonacci;
mod histograms;
mod row_minima;
mod transfer;

use crate::testbed::{Measurement, Note, Testbed};
use common::{Flags, Timing};
use rowband_scheduler::report::{Error, Status};
use serde_json::json;
use std::fmt::Write;

/// A lesson and its flags.
#[derive(clap::Subcommand)]
pub enum Lesson {
    /// Upload, download, fill and copy bandwidth
    Transfer(Flags),
    /// An arithmetic or maths function, applied once and 32 times to each element
    Arithmetic(arithmetic::Flags),
    /// A serial loop on one thread
    Fibonacci(Flags),
    /// The minimum of each row, with strided and with coalesced reads
    RowMinima(Flags),
    /// The textbook elimination beside the solver's blocked one
    Elimination(Flags),
    /// Five ways to count bytes, on even and on skewed data
    Histograms(Flags),
}

/// Runs a lesson on each device.
pub fn run(lesson: &Lesson, note: Note) -> Result<Measurement, Error> {
    let (flags, default_size, unit) = match lesson {
        Lesson::Transfer(flags) => (flags, 8192, "bytes"),
        Lesson::Arithmetic(flags) => (&flags.common, 4096, "applications"),
        Lesson::Fibonacci(flags) => (flags, 1024, "terms"),
        Lesson::RowMinima(flags) => (flags, 8192, "bytes"),
        Lesson::Elimination(flags) => (flags, 2048, "operations"),
        Lesson::Histograms(flags) => (flags, 4096, "bytes"),
    };
    let testbed = Testbed::open(&flags.setup, note)?;
    let size = flags.size.unwrap_or(default_size);
    let mut results = Vec::new();
    let mut text = String::new();
    for mut bench in testbed.benches() {
        let timings = match lesson {
            Lesson::Transfer(_) => transfer::measure(&mut bench, size),
            Lesson::Arithmetic(flags) => arithmetic::measure(&mut bench, size, flags),
            Lesson::Fibonacci(_) => fibonacci::measure(&mut bench, size),
            Lesson::RowMinima(_) => row_minima::measure(&mut bench, size),
            Lesson::Elimination(_) => elimination::measure(&testbed, &mut bench, size),
            Lesson::Histograms(_) => histograms::measure(&mut bench, size),
        }?;
        let _ = writeln!(text, "{} ({}), size {size}", bench.info.id, bench.info.name);
        for Timing { variant, seconds, amount } in timings {
            let ms = seconds * 1e3;
            let rate = amount as f64 / seconds;
            let _ = writeln!(text, "  {variant:<48} {ms:>10.4} ms {:>10.2}e9 {unit}/s", rate / 1e9);
            results.push(json!({
                "device": bench.info.id,
                "name": bench.info.name,
                "variant": variant,
                "ms": ms,
                "per_second": rate,
            }));
        }
    }
    let report = json!({"status": Status::Ok, "size": size, "unit": unit, "results": results});
    Ok(Measurement::ok(report, text))
}
