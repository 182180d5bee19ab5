//! `rowband calibrate`.

use super::output::Console;
use rowband_formats::write_atomically;
use rowband_scheduler::report::{Error, Status};
use rowband_setup::config::file_error;
use rowband_setup::flags::Setup;
use rowband_setup::machine::Machine;
use serde_json::json;
use std::path::PathBuf;

/// No job waits for this command, so it can outlast a moment in which the machine is busy.
const ROUNDS: usize = 3;

#[derive(clap::Args)]
pub struct Arguments {
    /// Also write one device's calibration to a .ron file, for experiments to simulate
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(Arguments { output, setup }: &Arguments, console: &Console) -> Result<Status, Error> {
    let machine = Machine::default();
    let devices = machine.or_automatic(&setup.config()?.devices);
    if output.is_some() && devices.len() > 1 {
        return Err(Error::bad_input(
            "a file holds one device's calibration: name it with --devices",
        ));
    }
    if output.as_ref().is_some_and(|path| path.extension().is_none_or(|found| found != "ron")) {
        return Err(Error::bad_input("experiments know a calibration by its extension: use .ron"));
    }
    if !rowband_setup::cache::is_writable() {
        console.note("the cache folder cannot be written, so these rates will not be kept");
    }
    let mut entries = Vec::new();
    let mut text = String::new();
    for device in &devices {
        let calibration = machine.calibrate(device, ROUNDS)?;
        if let Some(path) = output {
            let style = ron::ser::PrettyConfig::new().depth_limit(3).compact_arrays(true);
            let file = ron::ser::to_string_pretty(&calibration, style).expect("it is plain data");
            write_atomically(path, |out| {
                writeln!(out, "// Written by `rowband calibrate`.\n{file}")
            })
            .map_err(file_error)?;
        }
        let info = &calibration.info;
        let rates = &calibration.info.rates;
        let figures = [
            ("f32_tflops", Some(rates.single / 1e12)),
            ("f64_tflops", info.has_f64.then_some(rates.double / 1e12)),
            ("split_tflops", calibration.kernels.get("split_product").map(|_| rates.split / 1e12)),
            ("memory_gbs", Some(rates.memory / 1e9)),
            ("link_gbs", Some(rates.link / 1e9)),
        ];
        let mut entry = json!({"id": info.id, "name": info.name});
        text += &format!("{:<4} {}\n", info.id, info.name);
        for (name, value) in figures.into_iter().filter_map(|(name, value)| Some((name, value?))) {
            entry[name] = json!(value);
            text += &format!("     {name:<13}{value:>10.4}\n");
        }
        entries.push(entry);
    }
    console.print(&json!({"status": Status::Ok, "devices": entries}), text)
}
