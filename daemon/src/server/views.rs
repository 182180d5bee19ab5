//! What users and admins are shown. Nobody is shown another user's data.

use super::names;
use super::state::Service;
use rowband_client::message::{DeviceState, JobSummary, Overview, PastJob, Reply};
use rowband_core::internal::device::DeviceInfo;
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::runtime::Load;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;

impl Service {
    /// Gives a test for whose jobs `user` is to see: `all`, or only that user's.
    fn scope(&self, user: u32, all: bool) -> Result<impl Fn(u32) -> bool + Copy + use<>, Error> {
        if all && !self.policy().is_admin(user) {
            let why = "only root, the daemon's owner and its `admins` may see everyone's jobs";
            return Err(Error::invalid(Code::NotAdmin, why));
        }
        Ok(move |owner| all || owner == user)
    }

    pub fn jobs(&self, user: u32, all: bool) -> Result<Reply, Error> {
        let shows = self.scope(user, all)?;
        let queue = self.queue.lock();
        let tickets = Vec::from_iter(queue.tickets().filter(|it| shows(it.label.user)).cloned());
        let kept = Vec::from_iter(queue.kept().filter(|kept| shows(kept.0)));
        drop(queue);
        let mut jobs = BTreeMap::from_iter(tickets.iter().map(|it| (it.id, it.summary())));
        for (id, device) in self.configured().engine.occupants() {
            if let Some(job) = jobs.get_mut(&id).filter(|job| !job.devices.contains(&device.id)) {
                job.devices.push(device.id.clone());
            }
        }
        // A job is stored as ended before it leaves the queue, so in this order none is missed.
        for (owner, job) in self.store.iter().flat_map(|store| store.ended(shows)) {
            // A message may quote the job's arguments.
            let bare = |it: Error| Error { status: it.status, ..Error::failed(it.code, "") };
            let error = if owner == user { job.error } else { job.error.map(bare) };
            jobs.insert(job.id, JobSummary { error, ..job });
        }
        let kept_bytes = kept.into_iter().map(|(user, bytes)| (names::of(user), bytes)).collect();
        Ok(Reply::Jobs { jobs: jobs.into_values().collect(), kept_bytes })
    }

    pub fn past_jobs(&self, user: u32, all: bool) -> Result<Vec<PastJob>, Error> {
        let shows = self.scope(user, all)?;
        Ok(self.history.lock().jobs().filter(|job| shows(job.uid)).cloned().collect())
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
            f64_rate: if info.has_f64 { info.rates.double } else { 0.0 },
            fault: load.loss.map(|loss| loss.to_string()),
        };
        let queue = self.queue.lock();
        let (queued, running) = queue.totals();
        let kept_bytes = queue.kept().map(|kept| kept.1).sum();
        drop(queue);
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
