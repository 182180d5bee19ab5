//! `rowband bench soak`: a daemon of its own under a long, rough load, and what that leaves behind.

mod clients;

use crate::testbed::{Measurement, Note};
use clients::{Clients, Tally, system};
use procfs::process::Process;
use rowband_client::client::{Client, unexpected};
use rowband_client::message::{Reply, Request};
use rowband_scheduler::report::{Error, Status};
use serde::Serialize;
use serde_json::json;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use tempfile::TempDir;

/// After each the clients pause, and the daemon is measured at rest.
const ROUNDS: u32 = 30;

/// The seconds under which a soak is all warm-up, and its memory is not judged.
const SETTLED: u32 = 600;

/// Its flags.
#[derive(clap::Args)]
pub struct Arguments {
    /// How long the clients work
    #[arg(long, default_value_t = 1800, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// The device that is lost again and again, beside a CPU that stays
    #[arg(long, default_value = "cpu", value_name = "ID")]
    device: String,
}

/// What the daemon holds at rest.
#[derive(Clone, Copy, Serialize)]
struct Sample {
    resident_mib: f64,
    descriptors: usize,
    threads: usize,
}

struct Daemon {
    folder: TempDir,
    process: Child,
    socket: PathBuf,
}

impl Daemon {
    fn start(Arguments { seconds, device }: &Arguments) -> std::io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let [socket, config, state, log] =
            ["socket", "config.ron", "state", "log"].map(|name| folder.path().join(name));
        let lifetime_ms = (100 * u64::from(*seconds)).min(15_000);
        let doomed = format!("(select: {device:?}, experimental: (lifetime_ms: {lifetime_ms}))");
        let limits = "history_jobs: 1000";
        fs::write(
            &config,
            format!("(devices: [(select: \"cpu\"), {doomed}], daemon: ({limits}))"),
        )?;
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--json", "--socket"]).arg(&socket);
        command.arg("--config").arg(config).arg("--state-dir").arg(state);
        command.env_remove("ROWBAND_DEVICES").env("RUST_LOG", "warn");
        let process = command.stdout(Stdio::piped()).stderr(File::create(log)?).spawn()?;
        let mut daemon = Self { folder, process, socket };
        let mut ready = String::new();
        BufReader::new(daemon.process.stdout.take().expect("it is piped")).read_line(&mut ready)?;
        match daemon.socket.exists() {
            true => Ok(daemon),
            false => Err(std::io::Error::other(daemon.log())),
        }
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap_or_default()
    }

    /// Waits until no job and no other client is left.
    fn sample(&self) -> Result<Sample, Error> {
        let mut client = Client::connect(Some(&self.socket))?;
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let Reply::Status(now) = client.ask(&Request::Status)? else {
                return Err(unexpected());
            };
            if now.queued + now.running + now.kept_bytes == 0 && now.connections == 1 {
                break;
            } else if Instant::now() > deadline {
                return Err(system(format!("the daemon does not come to rest: {}", json!(now))));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        let process = Process::new(self.process.id() as i32).map_err(system)?;
        let status = process.status().map_err(system)?;
        Ok(Sample {
            resident_mib: status.vmrss.unwrap_or(0) as f64 / 1024.0,
            descriptors: process.fd().map_err(system)?.count(),
            threads: status.threads as usize,
        })
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

/// Fails at the first answer that is wrong or job that is lost, or at the end if anything has grown.
pub fn run(arguments: &Arguments, note: Note) -> Result<Measurement, Error> {
    let daemon = Daemon::start(arguments).map_err(system)?;
    let clients = Clients::new(&daemon.socket)?;
    let mut tally = Tally::new();
    let mut samples = Vec::new();
    for round in 1..=ROUNDS {
        let time = Duration::from_secs(arguments.seconds.into()) / ROUNDS;
        clients.work(round.into(), time, &mut tally)?;
        let sample = daemon.sample()?;
        let Sample { resident_mib, descriptors, threads } = sample;
        note(&format!(
            "round {round} of {ROUNDS}: {resident_mib:.0} MiB, {descriptors} descriptors, {threads} threads"
        ));
        samples.push(sample);
    }
    tally.insert("devices_lost", daemon.log().matches("it will be opened again").count());

    // The second sixth is past the warm-up. A leak would raise even the least of the last one.
    let sixths = Vec::from_iter(samples.chunks(ROUNDS as usize / 6));
    let has_grown = |figure: &dyn Fn(&Sample) -> f64| {
        let early = sixths[1].iter().map(figure).fold(0.0, f64::max);
        sixths[5].iter().map(figure).all(|late| late > 1.1 * early)
    };
    let grown = [
        ("memory", arguments.seconds >= SETTLED && has_grown(&|it| it.resident_mib)),
        ("descriptors", has_grown(&|it| it.descriptors as f64)),
    ];
    let grown = Vec::from_iter(grown.into_iter().filter_map(|it| it.1.then_some(it.0)));
    let status = if grown.is_empty() { Status::Ok } else { Status::Failed };
    let counts = tally.iter().map(|(name, count)| format!("{count:>10}  {name}\n"));
    let verdict = if grown.is_empty() { "nothing".into() } else { grown.join(" and ") };
    let text = format!(
        "{}no answer was wrong, no job was lost, and {verdict} grew\n",
        String::from_iter(counts)
    );
    let report = json!({"status": status, "counts": tally, "grown": grown, "samples": samples});
    Ok(Measurement { status, report, text })
}
