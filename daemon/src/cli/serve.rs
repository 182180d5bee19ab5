//! `rowband serve`.

use super::output::Console;
use super::submit::Daemon;
use crate::server::{Server, StateFolder};
use rowband_client::address::{path_in, system_socket, user_socket};
use rowband_scheduler::report::{Error, Status};
use rowband_setup::{flags::Setup, machine::Machine};
use serde_json::json;
use std::io;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    daemon: Daemon,
    /// Where detached jobs are kept [default: $STATE_DIRECTORY, $XDG_STATE_HOME/rowband, ~/.local/state/rowband]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// Internal. Serve the program that started it: keep no jobs, and stop when standard input ends
    #[arg(long, hide = true, conflicts_with = "state_dir")]
    private: bool,
    #[command(flatten)]
    setup: Setup,
}

pub fn run(arguments: &Arguments, console: &Console) -> Result<Status, Error> {
    let Arguments { daemon, state_dir, private, setup } = arguments;
    let socket = daemon.socket.clone().or_else(|| path_in("ROWBAND_SOCKET")).or_else(user_socket);
    let socket = socket.unwrap_or_else(system_socket);
    let usual = dirs::state_dir();
    let state = match (state_dir.clone().or_else(|| path_in("STATE_DIRECTORY")), usual) {
        _ if *private => StateFolder::None,
        (Some(named), _) => StateFolder::Named(named),
        (None, Some(usual)) => StateFolder::Usual(usual.join("rowband")),
        (None, None) => StateFolder::None,
    };
    let machine = if *private { Machine::hurried() } else { Machine::default() };
    let server = Server::start(&socket, state, &machine, setup.config()?)?;
    let path = server.socket().map(|path| path.to_string_lossy());
    console.print(&json!({"status": Status::Ok, "socket": path}), "")?;
    if *private {
        std::thread::spawn(|| {
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            signal_hook::low_level::raise(signal_hook::consts::SIGTERM)
        });
    }
    server.run(|| setup.config())?;
    if let (true, Some(folder)) = (private, socket.parent()) {
        // Its parent made the folder for it, and may have been killed.
        let _ = std::fs::remove_dir(folder);
    }
    // A worker may still be closing a device, and a driver's exit handlers would pull it from under that.
    signal_hook::low_level::exit(0)
}
