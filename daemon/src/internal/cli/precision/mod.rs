//! `rowband precision`: each device's arithmetic, beside the exact values.

mod exact;
mod probes;

use super::bench::rig::Rig;
use super::flags::Setup;
use super::output::Console;
use crate::internal::report::word;
use clap::builder::RangedU64ValueParser;
use probes::{Arithmetic, Solve};
use rowband_core::internal::array::Dtype;
use rowband_scheduler::report::{Error, Status};
use serde::Serialize;
use serde_json::json;
use std::fmt;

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

pub fn run(arguments: &Arguments, console: &Console) -> Result<Status, Error> {
    let rig = Rig::open(&arguments.setup, console)?;
    let mut devices = Vec::new();
    for mut station in rig.stations() {
        let info = station.info.clone();
        let dtypes = [Dtype::F32].into_iter().chain(info.has_f64.then_some(Dtype::F64));
        let types = dtypes.map(|dtype| probes::arithmetic(&rig, &mut station, dtype));
        let types = types.collect::<Result<_, _>>()?;
        let solves =
            arguments.size.iter().map(|&order| probes::solve(&rig, &info, order)).collect();
        devices.push(Findings { id: info.id, name: info.name, types, solves });
    }
    let text: String = devices.iter().map(Findings::to_string).collect();
    console.print(&json!({"status": Status::Ok, "devices": devices}), text)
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
