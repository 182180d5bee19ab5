//! Takes a command's job to where it runs, and its result to the user.

use super::output::{Console, Destination, progress_bar};
use rowband_client::client::{Client, unexpected};
use rowband_client::message::{JobSpec, Overrides, PRIORITIES, Reply, Request};
use rowband_scheduler::job::{Job, Options, Precision, Strategy, check_time_limit};
use rowband_scheduler::report::{Error, Outcome, Status};
use rowband_scheduler::routines;
use rowband_scheduler::runtime::{Control, Timeouts};
use rowband_setup::config::{Config, DeviceConfig};
use rowband_setup::flags::Setup;
use rowband_setup::machine::Machine;
use serde_json::json;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;

/// Dense linear algebra with fewer bytes of input ends on the CPU before a Vulkan driver could load.
const NOT_WORTH_A_DRIVER: usize = 2 << 20;

/// As clap wants them.
fn priorities() -> RangeInclusive<i64> {
    i64::from(*PRIORITIES.start())..=i64::from(*PRIORITIES.end())
}

fn seconds(text: &str) -> Result<f64, String> {
    text.parse().map_err(|_| "it is a number of seconds".to_owned()).and_then(check_time_limit)
}

/// Which daemon to ask.
#[derive(clap::Args)]
pub struct Daemon {
    /// The daemon's socket [default: $ROWBAND_SOCKET, $XDG_RUNTIME_DIR/rowband.sock, /run/rowband/rowband.sock]
    #[arg(long, value_name = "PATH")]
    pub socket: Option<PathBuf>,
}

impl Daemon {
    pub fn connect(&self) -> Result<Client, Error> {
        Client::connect(self.socket.as_deref())
    }
}

/// The flags of every command that has a job.
#[derive(clap::Args)]
pub struct Submission {
    #[command(flatten)]
    pub destination: Destination,
    /// Run in this process, even if there is a daemon
    #[arg(long, conflicts_with_all = ["socket", "detach"])]
    pub local: bool,
    #[command(flatten)]
    daemon: Daemon,
    /// Print a job id and return once the daemon has stored the job; see `rowband result`
    #[arg(long, conflicts_with_all = ["output", "trace"])]
    detach: bool,
    /// From -9 to 9; in a daemon, a job gives way to those with a higher one
    #[arg(long, value_name = "N", default_value_t = 0, allow_negative_numbers = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(priorities()))]
    priority: i32,
    /// Stop the job once it has run for so long; time in a daemon's queue does not count
    #[arg(long, value_name = "SECONDS", value_parser = seconds)]
    time_limit: Option<f64>,
    #[command(flatten)]
    pub setup: Setup,
}

impl Submission {
    /// Runs `job` with the options that the flags give, and delivers its result.
    pub fn submit(&self, job: Job, console: &Console) -> Result<Status, Error> {
        let config = self.setup.config()?;
        self.submit_under(job, &config, console).map_err(|error| config.blame(error))
    }

    fn submit_under(&self, job: Job, config: &Config, console: &Console) -> Result<Status, Error> {
        let routine = routines::find(&job.operation)?;
        if self.setup.precision.is_some() && !routine.has_precision {
            console.note("--precision is for solves only; --dtype converts the input");
        }
        if self.detach {
            let request = Request::Detach(self.spec(&job, config, console));
            let (reply, _) = self.daemon.connect()?.exchange(&request, &job.inputs, |_| ())?;
            let Reply::Stored { id } = reply else { return Err(unexpected()) };
            return console.print(&json!({"status": Status::Ok, "id": id}), format!("{id}\n"));
        }
        let client = if self.local { None } else { Client::find(self.daemon.socket.as_deref())? };
        let (outcome, ran_in) = match client {
            Some(mut client) => {
                let request = Request::Run(self.spec(&job, config, console));
                (client.outcome(&request, &job.inputs, progress_bar())?, "daemon")
            }
            None => {
                let options = Options { time_limit: self.time_limit, ..config.options() };
                (run_here(Job { options, ..job }, config.clone(), console)?, "process")
            }
        };
        console.deliver(&outcome, ran_in, &self.destination)
    }

    /// What the user set. The rest is left to the daemon's own config.
    fn spec(&self, job: &Job, config: &Config, console: &Console) -> JobSpec {
        if config.devices.iter().any(|device| *device != DeviceConfig::plain(&device.select)) {
            console.note(
                "the daemon keeps its own settings for each device; --local uses those of --config",
            );
        }
        let mut options = Overrides::of(&config.options());
        let devices: Vec<_> = config.devices.iter().map(|device| &device.select).collect();
        options.set("devices", devices);
        options.set("priority", self.priority);
        self.time_limit.inspect(|seconds| options.set("time_limit", seconds));
        self.setup.strategy.inspect(|strategy| options.set("strategy", strategy));
        self.setup.precision.inspect(|precision| options.set("precision", precision));
        let operation = job.operation.clone();
        let parameters = job.parameters.clone();
        // Whoever fetches a detached job's result may want its timeline.
        let trace = self.detach || self.destination.trace.is_some();
        JobSpec { operation, parameters, options, progress: true, trace }
    }
}

fn run_here(job: Job, mut config: Config, console: &Console) -> Result<Outcome, Error> {
    let bytes: usize = job.inputs.iter().map(|input| input.bytes().len()).sum();
    let is_left_to_us = config.devices.is_empty()
        && job.options.strategy_or(Strategy::Sfr) == Strategy::Auto
        && config.precision != Precision::Mixed;
    if is_left_to_us && routines::find(&job.operation)?.is_dense() && bytes < NOT_WORTH_A_DRIVER {
        config.devices.push(DeviceConfig::plain("cpu"));
    }
    let (engine, notes) = Machine::hurried().engine(&config.devices, Timeouts::default())?;
    notes.iter().for_each(|note| console.note(note));
    engine.run(&job, &Arc::new(Control::with_progress(progress_bar())))
}
