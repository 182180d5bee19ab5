//! `rowband doctor`.

use super::devices::Survey;
use super::output::Console;
use rowband_formats::write_atomically;
use rowband_lab::doctor::Findings;
use rowband_scheduler::report::{Error, Status};
use rowband_setup::config::file_error;
use rowband_setup::flags::Setup;
use rowband_setup::machine::Machine;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to write the report, as JSON
    #[arg(short, long, value_name = "FILE", default_value = "rowband-doctor.json")]
    output: PathBuf,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(Arguments { output, setup }: &Arguments, console: &Console) -> Result<Status, Error> {
    let machine = Machine::default();
    let Survey { entries, advice, mut text } = Survey::of(&machine, false);
    let mut all = Vec::new();
    for device in machine.or_automatic(&setup.config()?.devices) {
        console.note(&format!("checking {}", machine.info(&device)?.id));
        all.push(Findings::of(&machine, &device)?);
    }
    let status = if all.iter().all(Findings::is_sound) { Status::Ok } else { Status::Failed };
    let report = json!({
        "status": status,
        "version": env!("CARGO_PKG_VERSION"),
        "kernel": rustix::system::uname().release().to_string_lossy(),
        "architecture": std::env::consts::ARCH,
        "devices": entries,
        "advice": advice,
        "findings": all,
    });
    write_atomically(output, |out| writeln!(out, "{report:#}")).map_err(file_error)?;
    text.extend(all.iter().map(|findings| format!("\n{findings}")));
    text += &format!("\nThe report is in {}, to attach to a bug report.\n", output.display());
    console.print(&report, text).and(Ok(status))
}
