//! Benchmarks that show what a GPU is good and bad at, by doing the same work in several ways.
//! Each way's answer is checked before it is timed.

mod arithmetic;
mod elimination;
mod fibonacci;
mod histograms;
mod row_minima;
mod transfer;

use super::resident;
use super::rig::{Rig, Station};
use crate::internal::cli::{flags::Setup, output::Console};
use clap::builder::RangedU64ValueParser;
use rowband_core::internal::array::Array;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::operations::find;
use rowband_core::internal::random::Random;
use rowband_scheduler::report::{Code, Error, Status};
use serde_json::json;
use std::fmt::Write;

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

#[derive(clap::Args)]
pub struct Flags {
    /// The work is N x N values
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=16_384))]
    size: Option<usize>,
    #[command(flatten)]
    setup: Setup,
}

/// One way to do the work, and its time.
struct Lap {
    variant: String,
    seconds: f64,
    /// The work, in what the lesson counts.
    amount: usize,
}

impl Lap {
    fn new(variant: impl Into<String>, seconds: f64, amount: usize) -> Self {
        Self { variant: variant.into(), seconds, amount }
    }
}

pub fn run(lesson: &Lesson, console: &Console) -> Result<Status, Error> {
    let (flags, default_size, unit) = match lesson {
        Lesson::Transfer(flags) => (flags, 8192, "bytes"),
        Lesson::Arithmetic(flags) => (&flags.common, 4096, "applications"),
        Lesson::Fibonacci(flags) => (flags, 1024, "terms"),
        Lesson::RowMinima(flags) => (flags, 8192, "bytes"),
        Lesson::Elimination(flags) => (flags, 2048, "operations"),
        Lesson::Histograms(flags) => (flags, 4096, "bytes"),
    };
    let (rig, size) = (Rig::open(&flags.setup, console)?, flags.size.unwrap_or(default_size));
    let (mut results, mut text) = (Vec::new(), String::new());
    for mut station in rig.stations() {
        let laps = match lesson {
            Lesson::Transfer(_) => transfer::measure(&mut station, size),
            Lesson::Arithmetic(flags) => arithmetic::measure(&mut station, size, flags),
            Lesson::Fibonacci(_) => fibonacci::measure(&mut station, size),
            Lesson::RowMinima(_) => row_minima::measure(&mut station, size),
            Lesson::Elimination(_) => elimination::measure(&rig, &mut station, size),
            Lesson::Histograms(_) => histograms::measure(&mut station, size),
        }?;
        let _ = writeln!(text, "{} ({}), size {size}", station.info.id, station.info.name);
        for Lap { variant, seconds, amount } in laps {
            let (ms, rate) = (seconds * 1e3, amount as f64 / seconds);
            let _ = writeln!(text, "  {variant:<48} {ms:>10.4} ms {:>10.2}e9 {unit}/s", rate / 1e9);
            results.push(json!({
                "device": station.info.id,
                "name": station.info.name,
                "variant": variant,
                "ms": ms,
                "per_second": rate,
            }));
        }
    }
    console
        .print(&json!({"status": Status::Ok, "size": size, "unit": unit, "results": results}), text)
}

/// The variants of a shader. A CPU runs no shader, so it has only the operation to time.
fn variants<T>(station: &Station, all: impl IntoIterator<Item = T>) -> Vec<(usize, T)> {
    all.into_iter().enumerate().filter(|_| station.info.kind != DeviceKind::Cpu).collect()
}

/// The resident time of an operation in the table.
fn operation_seconds(
    station: &mut Station,
    name: &str,
    parameters: Parameters,
    inputs: &[Array],
) -> Result<f64, Error> {
    let operation = find(name).expect("it is in the table");
    resident::seconds(station, &*(operation.prepare)(&parameters, inputs)?)
}

fn check(station: &Station, variant: &str, is_right: bool) -> Result<(), Error> {
    let message = format!("{} gave a wrong answer for {variant:?}", station.info.id);
    if is_right { Ok(()) } else { Err(Error::failed(Code::WrongAnswer, message)) }
}

/// A square of `f32`s, uniform in [1, 2).
fn square(side: usize, seed: u64) -> Array {
    let mut random = Random::new(seed);
    Array::new(&[side, side], (0..side * side).map(|_| 1.5 + random.centred() as f32).collect())
}
