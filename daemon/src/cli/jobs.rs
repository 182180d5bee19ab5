//! `rowband jobs`, `wait`, `result` and `cancel`.

use super::output::{Console, Destination, progress_bar};
use super::submit::Daemon;
use rowband_client::client::unexpected;
use rowband_client::message::{JobSummary, Reply, Request, Stage};
use rowband_client::report::word;
use rowband_scheduler::report::{Error, Status};
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum Action {
    /// List your jobs in the daemon
    Jobs(Daemon),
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
    /// Stop a job that is queued or running
    Cancel(Target),
}

#[derive(clap::Args)]
pub struct Target {
    /// The id that --detach printed
    id: u64,
    #[command(flatten)]
    daemon: Daemon,
}

pub fn run(action: &Action, console: &Console) -> Result<Status, Error> {
    match *action {
        Action::Jobs(ref daemon) => {
            let Reply::Jobs { jobs } = daemon.connect()?.ask(&Request::Jobs)? else {
                return Err(unexpected());
            };
            console.print(&json!({"status": Status::Ok, "jobs": jobs}), listing(&jobs))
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

fn listing(jobs: &[JobSummary]) -> String {
    let line = |job: &JobSummary| {
        let state = match (job.state, &job.error, job.status) {
            (Stage::Running, ..) => format!("running, {:.0}%", job.progress * 100.0),
            (_, Some(error), _) => format!("{}: {}", error.code, error.message.escape_debug()),
            (_, _, Some(status)) => word(status),
            (stage, ..) => word(stage),
        };
        let kind = if job.detached { "detached" } else { "attached" };
        format!("{:>8}  {:<10} {kind}  {:>8}  {state}\n", job.id, job.operation, job.priority)
    };
    let heading = "      id  operation  kind      priority  state\n".to_owned();
    [heading].into_iter().chain(jobs.iter().map(line)).collect()
}
