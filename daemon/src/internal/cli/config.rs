//! `rowband config`.

use super::output::Console;
use crate::internal::config::{self, Config};
use rowband_scheduler::internal::report::{Error, Status};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Check a config file, without opening its devices
    Check { file: PathBuf },
}

pub fn run(Action::Check { file }: &Action, console: &Console) -> Result<Status, Error> {
    config::read::<Config>(file)?;
    console.print(&json!({"status": Status::Ok}), format!("{} is valid\n", file.display()))
}
