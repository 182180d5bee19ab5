//! `rowband convert`.

use super::flags::Input;
use super::output::Console;
use rowband_scheduler::report::{Error, Status};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(id = "convert")]
pub struct Arguments {
    /// A file, FILE:NAME for an array inside one, or - for standard input
    #[arg(value_name = "IN")]
    source: String,
    /// The file to write, whose extension picks its format
    #[arg(value_name = "OUT")]
    target: PathBuf,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments, console: &Console) -> Result<Status, Error> {
    console.check_output(&arguments.target)?;
    let array = arguments.input.read(&arguments.source, console)?;
    console.save(&arguments.target, &array, false)?;
    console
        .print(&json!({"status": Status::Ok, "shape": array.shape(), "dtype": array.dtype()}), "")
}
