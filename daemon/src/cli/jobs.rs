//! `rowband jobs`, `history`, `wait`, `result` and `cancel`.

use super::output::{Console, Destination, progress_bar};
use super::submit::Daemon;
use rowband_client::client::unexpected;
use rowband_client::message::{JobSummary, PastJob, Reply, Request, Stage};
use rowband_client::report::word;
use rowband_core::internal::text::size_text;
use rowband_lab::compare::table::aligned;
use rowband_scheduler::report::{Error, Status};
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

#[derive(clap::Subcommand)]
pub enum Action {
    /// List your jobs in the daemon
    Jobs(Scope),
    /// List your jobs that have ended, attached ones too, the oldest first
    History(Scope),
    /// Wait for a detached job, and exit as it did
    Wait(Target),
    /// Wait for a detached job, and write its result
    Result {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        destination: Destination,
        /// Have the daemon forget the job once its result is written
        #[arg(long)]
        remove: bool,
    },
    /// Stop a job that is queued or running; an admin can stop anyone's
    Cancel(Target),
}

#[derive(clap::Args)]
pub struct Scope {
    /// Everyone's; for root, the daemon's owner and its `admins`
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(clap::Args)]
pub struct Target {
    /// The id that --detach printed
    id: u64,
    #[command(flatten)]
    daemon: Daemon,
}

#[derive(Serialize)]
struct Listing<'a, T> {
    status: Status,
    jobs: &'a [T],
    #[serde(skip_serializing_if = "Option::is_none")]
    kept_bytes: Option<&'a BTreeMap<String, usize>>,
}

pub fn run(action: &Action, console: &Console) -> Result<Status, Error> {
    match *action {
        Action::Jobs(Scope { all, ref daemon }) => {
            let request = if all { Request::AllJobs } else { Request::Jobs };
            let Reply::Jobs { jobs, kept_bytes } = daemon.connect()?.ask(&request)? else {
                return Err(unexpected());
            };
            let report = Listing { status: Status::Ok, jobs: &jobs, kept_bytes: Some(&kept_bytes) };
            console.print_long(report, || listing(&jobs, &kept_bytes))
        }
        Action::History(Scope { all, ref daemon }) => {
            let Reply::History { jobs } = daemon.connect()?.ask(&Request::History { all })? else {
                return Err(unexpected());
            };
            let report = Listing { status: Status::Ok, jobs: &jobs, kept_bytes: None };
            console.print_long(report, || past_listing(&jobs))
        }
        Action::Wait(Target { id, ref daemon }) => {
            let outcome = daemon.connect()?.outcome(&Request::Wait { id }, &[], progress_bar())?;
            console.report(&outcome, "daemon")
        }
        Action::Result { target: Target { id, ref daemon }, ref destination, remove } => {
            destination.check(console)?;
            let mut client = daemon.connect()?;
            let status = match client.outcome(&Request::Result { id }, &[], progress_bar()) {
                Ok(outcome) if remove && console.would_drop(&outcome, destination) => {
                    return Err(Error::bad_input(
                        "with --json, --remove would lose the result: give -o",
                    ));
                }
                Ok(outcome) => Ok(console.deliver(&outcome, "daemon", destination)?),
                Err(error) => Err(error),
            };
            // A job's own error is its result. One on the way here must not cost the result.
            let is_whole = |error: &Error| {
                let again = client.ask(&Request::Wait { id });
                again.is_err_and(|verdict| verdict == *error)
            };
            if remove && status.as_ref().err().is_none_or(is_whole) {
                let removed = client.ask(&Request::Remove { id });
                removed.inspect_err(|_| console.note(&format!("job {id} was not removed"))).ok();
            }
            status
        }
        Action::Cancel(Target { id, ref daemon }) => {
            daemon.connect()?.ask(&Request::Cancel { id })?;
            console.print(&json!({"status": Status::Ok, "id": id}), "")
        }
    }
}

fn listing(jobs: &[JobSummary], kept_bytes: &BTreeMap<String, usize>) -> String {
    let line = |job: &JobSummary| {
        let state = match (job.state, &job.error, job.status) {
            (Stage::Running, ..) => format!("running, {:.0}%", job.progress * 100.0),
            (_, Some(error), _) if error.message.is_empty() => error.code.to_string(),
            (_, Some(error), _) => format!("{}: {}", error.code, error.message.escape_debug()),
            (_, _, Some(status)) => word(status),
            (stage, ..) => word(stage),
        };
        [
            job.id.to_string(),
            job.user.clone(),
            job.operation.clone(),
            kind(job.detached),
            job.priority.to_string(),
            job.devices.join(","),
            job.seconds.map(|seconds| format!("{seconds:.1}")).unwrap_or_default(),
            state,
        ]
    };
    let headings = ["id", "user", "operation", "kind", "priority", "devices", "seconds", "state"];
    let kept = kept_bytes
        .iter()
        .map(|(user, &bytes)| format!("{user} keeps {} of factors\n", size_text(bytes)));
    table(headings, jobs.iter().map(line)) + &String::from_iter(kept)
}

fn past_listing(jobs: &[PastJob]) -> String {
    let line = |job: &PastJob| {
        let ended = UNIX_EPOCH + Duration::try_from_secs_f64(job.ended_at).unwrap_or_default();
        [
            job.id.to_string(),
            humantime::format_rfc3339_seconds(ended).to_string(),
            job.user.clone(),
            job.operation.clone(),
            kind(job.detached),
            job.sizes_text(),
            job.devices.join(","),
            format!("{:.3}", job.wait_seconds),
            format!("{:.3}", job.run_seconds),
            job.ending(),
        ]
    };
    let headings = [
        "id",
        "ended",
        "user",
        "operation",
        "kind",
        "sizes",
        "devices",
        "wait s",
        "run s",
        "status",
    ];
    table(headings, jobs.iter().map(line))
}

fn kind(is_detached: bool) -> String {
    if is_detached { "detached" } else { "attached" }.into()
}

fn table<const N: usize>(headings: [&str; N], lines: impl Iterator<Item = [String; N]>) -> String {
    aligned(&Vec::from_iter([headings.map(String::from)].into_iter().chain(lines).map(Vec::from)))
}
