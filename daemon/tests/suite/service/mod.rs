//! The daemon, as the real binary on a socket of its own.

mod access;
mod clients;
mod detached;
mod endurance;
mod frames;
mod history;
mod manners;
mod release;
mod stored;
mod strategies;

use crate::common::{error_over_bound, report_of, rowband};
use rowband_client::client::Client;
use rowband_client::message::{JobSpec, Overview, Reply, Request};
use rowband_core::internal::array::Array;
use rowband_lab::generate::{Kind, Recipe};
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// A search that would take years, and needs no input.
const ENDLESS: &str = "run md5 --digest 00000000000000000000000000000000 \
    --alphabet abcdefghijklmnopqrstuvwxyz --max-length 11";
/// Its answer is 1, 2.
const SYSTEM: &str = "2 1 4\n4 5 14\n";

/// A folder with a config, `system.txt` and at times a daemon, which its commands find.
struct Site {
    folder: TempDir,
    daemon: Option<Child>,
}

impl Site {
    fn new(settings: &str) -> Self {
        let site = Self { folder: tempfile::tempdir().unwrap(), daemon: None };
        std::fs::write(site.path("system.txt"), SYSTEM).unwrap();
        site.configure(settings);
        site
    }

    fn serving(settings: &str) -> Self {
        let mut site = Self::new(settings);
        site.start();
        site
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn socket(&self) -> PathBuf {
        self.path("rowband.sock")
    }

    fn configure(&self, settings: &str) {
        let config = format!("(devices: [(select: \"cpu\")], daemon: ({settings}))");
        std::fs::write(self.path("config.ron"), config).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = rowband(self.folder.path());
        command.args(line.split_whitespace());
        command
    }

    fn report(&self, line: &str) -> (i32, Value) {
        report_of(&mut self.command(line))
    }

    fn refusal(&self, line: &str) -> String {
        let (exit, report) = self.report(line);
        assert_ne!(exit, 0, "{line}: {report}");
        report["error"]["code"].as_str().unwrap().into()
    }

    fn detach(&self, line: &str) -> u64 {
        let report = self.report(&format!("{line} --detach")).1;
        report["id"].as_u64().unwrap_or_else(|| panic!("{report}"))
    }

    fn spawn(&self, line: &str) -> Child {
        self.command(line).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
    }

    fn start(&mut self) {
        self.start_as(self.command("serve --config config.ron --state-dir state --json"));
    }

    fn start_as(&mut self, mut command: Command) {
        let log = std::fs::File::create(self.path("log")).unwrap();
        let daemon =
            self.daemon.insert(command.stdout(Stdio::piped()).stderr(log).spawn().unwrap());
        let ready = BufReader::new(daemon.stdout.take().unwrap()).lines().next().unwrap().unwrap();
        assert!(ready.starts_with(r#"{"status":"ok""#), "{ready}");
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.path("log")).unwrap()
    }

    fn pid(&self) -> Pid {
        Pid::from_child(self.daemon.as_ref().unwrap())
    }

    fn signal(&self, signal: Signal) {
        kill_process(self.pid(), signal).unwrap();
    }

    /// Says whether the daemon ended well.
    fn stop(&mut self, signal: Signal) -> bool {
        self.signal(signal);
        self.daemon.take().unwrap().wait().unwrap().success()
    }

    fn client(&self) -> Client {
        Client::connect(Some(&self.socket())).unwrap()
    }

    fn overview(&self) -> Overview {
        let Ok(Reply::Status(overview)) = self.client().ask(&Request::Status) else { panic!() };
        overview
    }

    /// Requires that the daemon still solves.
    fn check(&self) {
        solve_well(&mut self.client(), &system(3, None, 0));
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        if self.daemon.is_some() {
            self.stop(Signal::KILL);
        }
    }
}

/// Waits for something that the daemon does in its own time.
#[track_caller]
fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never came about");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn system(order: usize, count: Option<usize>, seed: u64) -> [Array; 2] {
    let recipe = Recipe { count, ..Recipe::new(order, seed) };
    [Kind::Dominant, Kind::Vector].map(|kind| recipe.make(kind).unwrap())
}

fn solve_well(client: &mut Client, inputs: &[Array; 2]) {
    let outcome = client.outcome(&Request::Run(JobSpec::default()), inputs, |_| ()).unwrap();
    assert!(error_over_bound(&inputs[0], &inputs[1], &outcome.arrays[0]) <= 1.0);
}
