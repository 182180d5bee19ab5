//! What all the daemon's threads share, and the steps that every job goes through.

use super::queue::{self, Queue};
use super::store::Store;
use super::ticket::{Label, Ticket};
use parking_lot::{Mutex, RwLock};
use rowband_client::message::{DeviceState, JobSpec, JobSummary, Overrides, Overview, PRIORITIES};
use rowband_core::internal::array::Array;
use rowband_core::internal::device::DeviceInfo;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Code, Error, Outcome, Status};
use rowband_scheduler::routines;
use rowband_scheduler::runtime::Load;
use rowband_setup::limits::DaemonConfig;
use rowband_setup::{config::Config, machine};
use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

/// What a reload replaces. A job keeps the one that it started with.
pub struct Configured {
    pub config: Config,
    pub engine: Arc<Engine>,
    /// Each Vulkan device that is open, and its UUID.
    pub uuids: Vec<(DeviceInfo, String)>,
}

impl Configured {
    /// A job's `own` options over some `defaults`, with its devices by their ids.
    fn options(&self, own: &Overrides, defaults: &Options) -> Result<Options, Error> {
        let mut options = own.over(defaults)?;
        options.result_quota = Some(self.config.daemon.memory_per_user_mib.bytes());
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
    last_id: AtomicU64,
    ended: Mutex<BTreeMap<Status, u64>>,
    owner: u32,
    started: Instant,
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
        Self {
            queue: Mutex::new(Queue::new(configured.config.daemon.clone())),
            configured: RwLock::new(Arc::new(configured)),
            last_id: store.as_ref().map_or(0, Store::last_id).into(),
            store,
            connections: AtomicUsize::new(0),
            ended: Mutex::new(statuses.map(|status| (status, 0)).into()),
            owner: rustix::process::geteuid().as_raw(),
            started: Instant::now(),
        }
    }

    pub fn configured(&self) -> Arc<Configured> {
        self.configured.read().clone()
    }

    pub fn limits(&self) -> DaemonConfig {
        self.configured.read().config.daemon.clone()
    }

    pub fn store(&self) -> Result<&Store, Error> {
        self.store.as_ref().map_err(Error::clone)
    }

    pub fn next_id(&self) -> u64 {
        self.last_id.fetch_add(1, Relaxed) + 1
    }

    /// The job that `spec` stands for under the config in force. That config serves every kind of
    /// job, so a field of it that does not suit this one is left out, and the config's name with it.
    pub fn job(&self, spec: &JobSpec, inputs: Vec<Array>) -> Result<Job, Error> {
        let JobSpec { operation, parameters, options: own, .. } = spec.clone();
        routines::find(&operation)?;
        let configured = self.configured();
        let mut defaults = configured.config.options();
        let mut job = Job { operation, parameters, inputs, options: Options::default() };
        loop {
            job.options = configured.options(&own, &defaults)?;
            let Err(error) = configured.engine.check_options(&job) else { return Ok(job) };
            let Overrides(mut inherited) = Overrides::of(&defaults);
            let mut others = error.details.fields.iter().filter(|&it| !own.0.contains_key(it));
            if others.all(|field| inherited.remove(field).is_none()) {
                return Err(error);
            }
            defaults = Options { name: None, ..Overrides(inherited).over(&Options::default())? };
        }
    }

    /// Labels a user's job, if the user may give it that priority.
    pub fn label(&self, user: u32, job: &Job) -> Result<Label, Error> {
        let priority = job.options.priority;
        let (lowest, mut highest) = PRIORITIES.into_inner();
        if user != 0 && user != self.owner {
            highest = self.limits().highest_priority.clamp(0, highest);
        }
        if !(lowest..=highest).contains(&priority) {
            let message =
                format!("you may use priorities from {lowest} to {highest}, not {priority}");
            return Err(Error::bad_input(message));
        }
        let bytes = job.inputs.iter().map(|input| input.bytes().len()).sum();
        Ok(Label { user, operation: job.operation.clone(), priority, bytes })
    }

    /// Does `work` once it is the job's turn. A panic ends that job only.
    pub fn perform(
        &self,
        ticket: &Ticket,
        work: impl FnOnce() -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        let result = if ticket.await_turn() { contained(work) } else { Err(Error::cancelled()) };
        if result.is_err() && ticket.is_interrupted() {
            return Err(queue::stopping());
        }
        let status = result.as_ref().map_or_else(|error| error.status, |done| done.report.status);
        *self.ended.lock().entry(status).or_default() += 1;
        let Label { user, operation, .. } = &ticket.label;
        log::debug!("job {} of user {user}, {operation}: {status:?}", ticket.id);
        result
    }

    /// A user's job that is queued or running.
    pub fn ticket(&self, user: u32, id: u64) -> Option<Arc<Ticket>> {
        let queue = self.queue.lock();
        queue.tickets().find(|ticket| (ticket.id, ticket.label.user) == (id, user)).cloned()
    }

    pub fn jobs(&self, user: u32) -> Vec<JobSummary> {
        let queue = self.queue.lock();
        let own = queue.tickets().filter(|ticket| ticket.label.user == user);
        let mut jobs: BTreeMap<_, _> = own.map(|ticket| (ticket.id, ticket.summary())).collect();
        drop(queue);
        // A job is stored as ended before it leaves the queue, so in this order none is missed.
        jobs.extend(self.store.iter().flat_map(|store| store.ended(user)).map(|job| (job.id, job)));
        jobs.into_values().collect()
    }

    pub fn overview(&self) -> Overview {
        let engine = &self.configured().engine;
        let state = |(info, load): (&DeviceInfo, Load)| DeviceState {
            id: info.id.clone(),
            name: info.name.clone(),
            kind: info.kind,
            jobs: load.plans,
            memory_bytes: info.memory,
            reserved_bytes: load.reserved,
            busy_seconds: load.busy.as_secs_f64(),
            fault: load.loss.map(|loss| loss.to_string()),
        };
        let (queued, running, kept_bytes) = self.queue.lock().totals();
        let ended = self.ended.lock().clone();
        Overview {
            release: env!("CARGO_PKG_VERSION").into(),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            connections: self.connections.load(Relaxed),
            queued,
            running,
            kept_bytes,
            ended,
            devices: engine.devices().iter().zip(engine.loads()).map(state).collect(),
        }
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
