//! What all the daemon's threads share, and the steps that every job goes through.

use super::history::History;
use super::ids::Ids;
use super::launcher::Launcher;
use super::names;
use super::policy::Policy;
use super::queue::{self, Queue};
use super::store::Store;
use super::ticket::{Kind, Label, Ticket};
use parking_lot::{Mutex, RwLock};
use rowband_client::message::{JobSpec, Overrides, PastJob};
use rowband_core::internal::array::Array;
use rowband_core::internal::device::DeviceInfo;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::host::budget::Lease;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Code, Error, Outcome, Status};
use rowband_scheduler::routines;
use rowband_setup::{config::Config, machine};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

/// The inputs whose shapes a job's label has.
const NOTED_SHAPES: usize = 4;

/// What a reload replaces. A job keeps the one that it started with.
pub struct Configured {
    pub config: Config,
    pub policy: Arc<Policy>,
    pub engine: Arc<Engine>,
    /// Each Vulkan device that is open, and its UUID.
    pub uuids: Vec<(DeviceInfo, String)>,
}

impl Configured {
    /// A job's `own` options over some `defaults`, with its devices by their ids.
    fn options(&self, user: u32, own: &Overrides, defaults: &Options) -> Result<Options, Error> {
        let mut options = own.over(defaults)?;
        options.result_quota = Some(self.policy.of(user).memory_per_user_mib.bytes());
        options.time_limit = options.time_limit.or(self.policy.time_limit(user));
        options.owner.user = user;
        for select in &mut options.devices {
            // `cpu` is an id, even where a Vulkan device has it in its name.
            let found = machine::selected(select, &self.uuids, |(info, uuid)| (info, uuid))
                .filter(|_| !select.eq_ignore_ascii_case("cpu"));
            *select = found.map_or_else(|| select.to_lowercase(), |(info, _)| info.id.clone());
        }
        self.engine.narrow(&options).map_err(|error| {
            Error::bad_input(format!(
                "{error}. A job can only narrow what the daemon opened, which `rowband serve` \
                 takes from --devices, ROWBAND_DEVICES or its config"
            ))
        })?;
        Ok(options)
    }
}

pub struct Service {
    pub configured: RwLock<Arc<Configured>>,
    pub queue: Mutex<Queue>,
    /// Or why jobs cannot be detached.
    pub store: Result<Store, Error>,
    pub connections: AtomicUsize,
    pub ids: Arc<Mutex<Ids>>,
    pub history: Mutex<History>,
    pub launcher: Launcher,
    pub ended: Mutex<BTreeMap<Status, u64>>,
    pub started: Instant,
}

impl Service {
    pub fn new(configured: Configured, store: Result<Store, Error>) -> Self {
        let statuses = [
            Status::Ok,
            Status::IllConditioned,
            Status::Singular,
            Status::Failed,
            Status::BadInput,
        ];
        let most = configured.policy.general.history_jobs.get() as usize;
        Self {
            queue: Mutex::new(Queue::new(configured.policy.clone())),
            configured: RwLock::new(Arc::new(configured)),
            ids: store.as_ref().map(|store| store.ids.clone()).unwrap_or_default(),
            history: store
                .as_ref()
                .map(|it| History::open(&it.folder, most))
                .unwrap_or_default()
                .into(),
            launcher: Launcher::start(),
            store,
            connections: AtomicUsize::new(0),
            ended: Mutex::new(statuses.map(|status| (status, 0)).into()),
            started: Instant::now(),
        }
    }

    pub fn configured(&self) -> Arc<Configured> {
        self.configured.read().clone()
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.configured.read().policy.clone()
    }

    pub fn store(&self) -> Result<&Store, Error> {
        self.store.as_ref().map_err(Error::clone)
    }

    /// The job that `spec` stands for under the config in force. That config serves every kind of
    /// job, so a field of it that does not suit this one is left out, and the config's name with it.
    pub fn job(&self, user: u32, spec: &JobSpec, inputs: Vec<Array>) -> Result<Job, Error> {
        let JobSpec { operation, parameters, options: own, .. } = spec.clone();
        routines::find(&operation)?;
        let configured = self.configured();
        let mut defaults = configured.config.options();
        let mut job = Job { operation, parameters, inputs, options: Options::default() };
        loop {
            job.options = configured.options(user, &own, &defaults)?;
            let Err(error) = configured.engine.check_options(&job) else { return Ok(job) };
            let Overrides(mut inherited) = Overrides::of(&defaults);
            let mut others = error.details.fields.iter().filter(|&it| !own.0.contains_key(it));
            if others.all(|field| inherited.remove(field).is_none()) {
                return Err(error);
            }
            defaults = Options { name: None, ..Overrides(inherited).over(&Options::default())? };
        }
    }

    /// Labels a job, if its user may ask for its options.
    pub fn label(&self, job: &Job) -> Result<Label, Error> {
        let user = job.options.owner.user;
        self.policy().check(user, &job.options)?;
        Ok(Label {
            user,
            operation: job.operation.clone(),
            priority: job.options.priority,
            bytes: job.inputs.iter().filter(|it| !it.is_resident()).map(Array::byte_len).sum(),
            shapes: job.inputs.iter().take(NOTED_SHAPES).map(|it| it.shape().to_vec()).collect(),
            submitted: SystemTime::now(),
        })
    }

    /// Runs a job on the engine in force, if the host has the memory for its copies.
    pub fn run(&self, job: &Job, ticket: &Ticket) -> Result<Outcome, Error> {
        let _lease = Lease::new(routines::find(&job.operation)?.copied_bytes(job))?;
        self.configured().engine.run(job, &ticket.control)
    }

    /// Does the `work` of a job that waits no more, and records how it ends. A panic ends that job only.
    pub fn perform(
        &self,
        ticket: &Ticket,
        work: impl FnOnce() -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        let is_cancelled = ticket.control.is_cancelled();
        let result = match if is_cancelled { Err(Error::cancelled()) } else { contained(work) } {
            Err(_) if ticket.is_interrupted() => Err(queue::stopping()),
            Err(error) if error.code == Code::Cancelled && ticket.is_cancelled_by_admin() => {
                Err(Error { message: "an admin cancelled the job".into(), ..error })
            }
            result => result,
        };
        // A detached job that is interrupted has not ended.
        if result.is_ok() || ticket.kind == Kind::Attached || !ticket.is_interrupted() {
            self.record(ticket, result.as_ref());
        }
        result
    }

    /// Puts a job that has ended in the counts, the log and the history.
    pub fn record(&self, ticket: &Ticket, result: Result<&Outcome, &Error>) {
        let Ticket { id, ref label, kind, .. } = *ticket;
        let [wait_seconds, run_seconds] = ticket.seconds();
        let usage = ticket.control.usage();
        let devices = result.map(|outcome| outcome.report.devices.iter().map(|it| it.id.clone()));
        let job = PastJob {
            id,
            user: names::of(label.user),
            uid: label.user,
            operation: label.operation.clone(),
            sizes: label.shapes.clone(),
            detached: kind != Kind::Attached,
            devices: devices.map_or_else(|_| usage.keys().cloned().collect(), Vec::from_iter),
            ended_at: UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            wait_seconds,
            run_seconds,
            device_seconds: usage.values().sum::<Duration>().as_secs_f64(),
            status: result.map_or_else(|error| error.status, |outcome| outcome.report.status),
            code: result.err().map(|error| error.code.clone()),
        };
        *self.ended.lock().entry(job.status).or_default() += 1;
        log::info!(
            "job {id} of {}: {} [{}] on [{}] waited {wait_seconds:.3} s, ran {run_seconds:.3} s: {}",
            job.user,
            job.operation,
            job.sizes_text(),
            job.devices.join(","),
            job.ending()
        );
        self.history.lock().add(job, self.policy().general.history_jobs.get() as usize);
    }

    /// A job that is queued or running, whoever's it is.
    pub fn ticket(&self, id: u64) -> Option<Arc<Ticket>> {
        self.queue.lock().tickets().find(|ticket| ticket.id == id).cloned()
    }
}

/// Turns a panic into an error.
pub fn contained<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| {
        Err(Error::failed(Code::Panic, "the job met a bug in Rowband; the daemon's log says where"))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_panic_becomes_its_job_s_error() {
        assert_eq!(super::contained::<()>(|| panic!("on purpose")).unwrap_err().code, "panic");
    }
}
