//! Shell completions and man pages, made from the same definitions as `--help`.

use super::output::Console;
use rowband_scheduler::report::{Code, Error, Status};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Internal. Write a man page for each command, for the Debian package
    #[command(hide = true)]
    ManPages { folder: PathBuf },
}

pub fn run(
    action: &Action,
    mut command: clap::Command,
    console: &Console,
) -> Result<Status, Error> {
    match action {
        Action::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut command, "rowband", &mut script);
            let script = String::from_utf8_lossy(&script);
            console.print(&json!({"status": Status::Ok, "script": script}), script)
        }
        Action::ManPages { folder } => {
            clap_mangen::generate_to(command, folder).map_err(|error| {
                Error::failed(Code::Io, format!("cannot write in {}: {error}", folder.display()))
            })?;
            console.print(&json!({"status": Status::Ok}), "")
        }
    }
}
