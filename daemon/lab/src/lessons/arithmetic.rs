//! Applied once, a function costs no more than moving its operands. Applied 32 times to each value
//! in a register, it shows its own speed. Both are `map` expressions.

use super::common::{Timing, operation_seconds, square};
use crate::testbed::DeviceBench;
use clap::builder::PossibleValuesParser;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::operation::Parameters;
use rowband_scheduler::report::Error;

/// Each function, and a step on `#` that stays finite however often it is taken.
const STEPS: [(&str, &str); 8] = [
    ("add", "(#+b)"),
    ("multiply", "(#*b)"),
    ("divide", "b/(#+b)"),
    ("sqrt", "sqrt(#+b)"),
    ("sin", "sin(#+b)"),
    ("cos", "cos(#+b)"),
    ("log", "log(#+b)"),
    ("exp", "exp(-#*b)"),
];

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Time only this function
    #[arg(long, value_parser = PossibleValuesParser::new(STEPS.map(|step| step.0)))]
    function: Option<String>,
    #[command(flatten)]
    pub common: super::common::Flags,
}

pub fn measure(bench: &mut DeviceBench, side: usize, flags: &Flags) -> Result<Vec<Timing>, Error> {
    let modes = [
        ("f32", Dtype::F32, false, true),
        ("f32 --fast-math", Dtype::F32, true, bench.info.kind != DeviceKind::Cpu),
        ("f64", Dtype::F64, false, bench.info.has_f64),
    ];
    let mut timings = Vec::new();
    for (mode, dtype, is_fast, _) in modes.into_iter().filter(|mode| mode.3) {
        let inputs = [0, 1].map(|seed| square(side, seed).with_precision(dtype));
        for (function, step) in STEPS {
            // A compiler that may reorder would fold a chain of sums or products.
            let would_fold = is_fast && matches!(function, "add" | "multiply");
            if would_fold || flags.function.as_ref().is_some_and(|only| only != function) {
                continue;
            }
            for times in [1, 32] {
                let text = (0..times).fold("a".to_owned(), |inner, _| step.replace('#', &inner));
                let parameters =
                    Parameters::default().with("expr", text).with("fast-math", is_fast);
                let seconds = operation_seconds(bench, "map", parameters, &inputs)?;
                timings.push(Timing::new(
                    format!("{function} x {times}, {mode}"),
                    seconds,
                    times * side * side,
                ));
            }
        }
    }
    Ok(timings)
}
