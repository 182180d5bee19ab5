//! `rowband config`.

use super::output::Console;
use rowband_lab::compare::Study;
use rowband_scheduler::report::{Error, Status};
use rowband_setup::config::Config;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Check a config file, without opening its devices
    Check {
        file: PathBuf,
        /// The file is an experiment for `rowband compare`
        #[arg(long)]
        experiment: bool,
    },
}

pub fn run(
    Action::Check { file, experiment }: &Action,
    console: &Console,
) -> Result<Status, Error> {
    if *experiment {
        Study::read(file)?;
    } else {
        let config = Config::read(file).map_err(|error| match Study::read(file) {
            Ok(_) => {
                Error::bad_input(format!("{} is an experiment: add --experiment", file.display()))
            }
            Err(_) => error,
        })?;
        config.check()?;
    }
    console.print(&json!({"status": Status::Ok}), format!("{} is valid\n", file.display()))
}
