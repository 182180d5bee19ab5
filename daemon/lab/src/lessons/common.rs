//! What the lessons share.

use crate::resident;
use crate::testbed::DeviceBench;
use clap::builder::RangedU64ValueParser;
use rowband_core::internal::array::Array;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::random::Random;
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::routines;
use rowband_setup::flags::Setup;

#[derive(clap::Args)]
pub struct Flags {
    /// The work is N x N values
    #[arg(long, value_name = "N", value_parser = RangedU64ValueParser::<usize>::new().range(1..=16_384))]
    pub size: Option<usize>,
    #[command(flatten)]
    pub setup: Setup,
}

/// One way to do the work, and its time.
pub struct Timing {
    pub variant: String,
    pub seconds: f64,
    /// The work, in what the lesson counts.
    pub amount: usize,
}

impl Timing {
    pub fn new(variant: impl Into<String>, seconds: f64, amount: usize) -> Self {
        Self { variant: variant.into(), seconds, amount }
    }
}

/// The variants of a shader. A CPU runs no shader, so it has only the operation to time.
pub fn variants<T>(bench: &DeviceBench, all: impl IntoIterator<Item = T>) -> Vec<(usize, T)> {
    all.into_iter().enumerate().filter(|_| bench.info.kind != DeviceKind::Cpu).collect()
}

/// The resident time of an operation in the table.
pub fn operation_seconds(
    bench: &mut DeviceBench,
    name: &str,
    parameters: Parameters,
    inputs: &[Array],
) -> Result<f64, Error> {
    let prepare = routines::find(name)?.prepare.expect("the lessons use tasks");
    resident::seconds(bench, &*prepare(&parameters, inputs)?)
}

pub fn check(bench: &DeviceBench, variant: &str, is_right: bool) -> Result<(), Error> {
    let message = format!("{} gave a wrong answer for {variant:?}", bench.info.id);
    if is_right { Ok(()) } else { Err(Error::failed(Code::WrongAnswer, message)) }
}

/// A square of `f32`s, uniform in [1, 2).
pub fn square(side: usize, seed: u64) -> Array {
    let mut random = Random::new(seed);
    Array::new(&[side, side], (0..side * side).map(|_| 1.5 + random.centred() as f32).collect())
}
