//! `rowband precision`: each device's arithmetic, beside the exact values.

mod exact;
mod probes;

use crate::testbed::{Measurement, Note, Testbed};
use clap::builder::RangedU64ValueParser;
use probes::{Arithmetic, Solve};
use rowband_client::report::word;
use rowband_core::internal::array::Dtype;
use rowband_scheduler::report::{Error, Status};
use rowband_setup::flags::Setup;
use serde::Serialize;
use serde_json::json;
use std::fmt;

/// Its flags.
#[derive(clap::Args)]
pub struct Arguments {
    /// The orders of the systems to solve
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "16,64,256,1024")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=16_384))]
    size: Vec<usize>,
    #[command(flatten)]
    setup: Setup,
}

/// What one device does.
#[derive(Serialize)]
struct Findings {
    id: String,
    name: String,
    types: Vec<Arithmetic>,
    solves: Vec<Solve>,
}

/// Probes each device.
pub fn run(arguments: &Arguments, note: Note) -> Result<Measurement, Error> {
    let testbed = Testbed::open(&arguments.setup, note)?;
    let mut devices = Vec::new();
    for mut bench in testbed.benches() {
        let info = bench.info.clone();
        let dtypes = [Dtype::F32].into_iter().chain(info.has_f64.then_some(Dtype::F64));
        let types = dtypes.map(|dtype| probes::arithmetic(&testbed, &mut bench, dtype));
        let types = types.collect::<Result<_, _>>()?;
        let solves =
            arguments.size.iter().map(|&order| probes::solve(&testbed, &info, order)).collect();
        devices.push(Findings { id: info.id, name: info.name, types, solves });
    }
    let text: String = devices.iter().map(Findings::to_string).collect();
    Ok(Measurement::ok(json!({"status": Status::Ok, "devices": devices}), text))
}

impl fmt::Display for Findings {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "{} ({})", self.id, self.name)?;
        for found in &self.types {
            let subnormals = if found.subnormals_survive { "survive" } else { "are flushed" };
            let fma = if found.fma_is_fused { "fused" } else { "not fused" };
            writeln!(out, "  {}: subnormals {subnormals}, fma is {fma}", word(found.dtype))?;
            writeln!(out, "    {:<16}{:>24}{:>24}{:>24}", "", "map", "map --fast-math", "exact")?;
            for probes::Quotient { division, value, fast_math, exact } in &found.quotients {
                writeln!(out, "    {division:<16}{value:>24.20}{fast_math:>24.20}{exact:>24}")?;
            }
            for probes::Worst { function, ulps, fast_math_ulps } in &found.functions {
                writeln!(out, "    {function:<16}{ulps:>19.2} ulps{fast_math_ulps:>19.2} ulps")?;
            }
        }
        writeln!(
            out,
            "  relative error of a solve\n    {:>6}{:>10}{:>10}{:>10}",
            "n", "f32", "mixed", "f64"
        )?;
        for solve in &self.solves {
            let [single, mixed, double] = [solve.f32, solve.mixed, solve.f64]
                .map(|error| error.map_or("-".into(), |error| format!("{error:.1e}")));
            writeln!(out, "    {:>6}{single:>10}{mixed:>10}{double:>10}", solve.n)?;
        }
        Ok(())
    }
}
