//! `rowband tune`.

use super::output::Console;
use rowband_formats::{is_standard_output, write_atomically};
use rowband_lab::compare::Study;
use rowband_lab::tune;
use rowband_scheduler::report::{Error, Status};
use rowband_setup::config::file_error;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// A RON file as for `rowband compare`, which says what work to tune for, and on which devices
    experiment: PathBuf,
    /// The config to write [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(
    Arguments { experiment, output }: &Arguments,
    console: &Console,
) -> Result<Status, Error> {
    let study = Study::read(experiment)?;
    study.remarks.iter().for_each(|remark| console.note(remark));
    let output = output.as_deref().filter(|path| !is_standard_output(path));
    output.map_or(Ok(()), |output| check_output(output, experiment))?;

    let tuned = tune::run(&study, &|text| console.note(text))?;
    let config = tuned.config(&study);
    let mut report = tuned.report();
    report["config"] = config.as_str().into();
    let Some(output) = output else { return console.print(&report, config) };
    write_atomically(output, |out| out.write_all(config.as_bytes())).map_err(file_error)?;
    console.note(&format!("wrote {}", output.display()));
    console.print(&report, tuned.table())
}

/// Refuses, before the search, a file that plainly must not or cannot be written.
fn check_output(output: &Path, experiment: &Path) -> Result<(), Error> {
    let why = if output.canonicalize().ok() == experiment.canonicalize().ok() {
        "it is the experiment"
    } else if output.is_dir() {
        "it is a folder"
    } else if !output.with_file_name(".").is_dir() {
        "its folder does not exist"
    } else {
        return Ok(());
    };
    Err(Error::bad_input(format!("cannot write {}: {why}", output.display())))
}
