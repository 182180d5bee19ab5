//! Decides which list each lane runs next, and keeps the books.
//!
//! The master is a plain state machine: it has no thread and reads no clock. Each plan has a
//! backlog on each lane, whose submissions run in order. One may need earlier ones of other lanes;
//! needs point only backwards, so nothing deadlocks. A fault stops both of a device's lanes.

mod backlog;
mod shares;
#[cfg(test)]
mod tests;

use super::lane::{Fence, Lane};
use crate::job::Owner;
use crate::report::{Label, Phase, Sent, Span};
use backlog::{Backlog, PlanState};
pub use backlog::{Fault, Profile, Submission};
use rowband_core::internal::device::{DeviceError, Timing};
use rowband_core::internal::list::List;
use shares::Shares;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// Lists that a lane has at once: one runs while the next is recorded.
const IN_FLIGHT: usize = 2;

/// The estimated seconds of a list that is too brief to hide the recording of a long one. As many
/// such lists again may be in flight.
const BRIEF: f64 = 0.0002;

/// The estimated seconds after which a plan's turn on a device ends. With a turn for each list,
/// short jobs would all end together and late, and one of long lists would get most of the time.
/// This is half of the longest list, so a long list ends a turn by itself.
const TURN: f64 = 0.002;

pub type PlanId = u64;

struct Running {
    /// Its plan and that one's user, unless it is a cleanup.
    plan: Option<PlanId>,
    user: Option<u32>,
    phase: Phase,
    label: Label,
    source: Option<Sent>,
    work: f64,
    is_brief: bool,
}

impl Running {
    const CLEANUP: Self = Self {
        plan: None,
        user: None,
        phase: Phase::Compute,
        label: Label { step: None, band: None, frame: None },
        source: None,
        work: 0.0,
        is_brief: true,
    };
}

#[derive(Default)]
struct Queue {
    running: VecDeque<Running>,
    /// Lists that free what closed plans held. They go first, once no transfer can touch that.
    cleanups: VecDeque<(PlanId, List)>,
    /// When the oldest running list had the device to itself.
    since: Duration,
    busy: Duration,
    last_served: PlanId,
    /// The estimated seconds of its turn so far.
    turn: f64,
    shares: Shares,
    loss: Option<DeviceError>,
    /// The last plan from before the device was opened again. Its buffers went with the old one.
    last_stale: PlanId,
}

/// Whether a reservation was made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Admission {
    Granted,
    /// Running plans hold the memory.
    Later,
    /// This device has no room, even once they end.
    Never(usize),
}

/// A device's state, for people who watch.
#[derive(Clone, Debug, PartialEq)]
pub struct Load {
    /// Plans that have work on it.
    pub plans: usize,
    /// Bytes promised to plans, parked ones included.
    pub reserved: usize,
    /// Its time at work since the engine started.
    pub busy: Duration,
    /// Why it runs nothing more.
    pub loss: Option<DeviceError>,
}

pub struct Master {
    /// By lane.
    queues: Vec<Queue>,
    plans: BTreeMap<PlanId, PlanState>,
    last_plan: PlanId,
}

impl Master {
    pub fn new(devices: usize) -> Self {
        let queues = Lane::all(devices).map(|_| Queue::default()).collect();
        Self { queues, plans: BTreeMap::new(), last_plan: 0 }
    }

    pub fn open(&mut self, priority: i32, owner: Owner) -> PlanId {
        let backlog = |lane: Lane| Backlog {
            fault: self.loss(lane.device()).map(|error| Fault { device: lane.device(), error }),
            ..Backlog::default()
        };
        let lanes = Lane::all(self.devices()).map(backlog).collect();
        self.last_plan += 1;
        self.plans.insert(
            self.last_plan,
            PlanState { owner, priority, is_parked: false, lanes, profile: Profile::default() },
        );
        self.last_plan
    }

    /// Drops a plan's remaining submissions, and queues a list for each device that frees its buffers.
    pub fn close(&mut self, plan: PlanId, cleanups: Vec<List>) {
        self.plans.remove(&plan);
        for (device, cleanup) in cleanups.into_iter().enumerate() {
            let queue = &mut self.queues[Lane::compute(device)];
            if !cleanup.commands.is_empty() && queue.loss.is_none() && plan > queue.last_stale {
                queue.cleanups.push_back((plan, cleanup));
            }
        }
    }

    fn devices(&self) -> usize {
        self.queues.len() / 2
    }

    fn loss(&self, device: usize) -> Option<DeviceError> {
        self.queues[Lane::compute(device)].loss.clone()
    }

    fn plan(&mut self, plan: PlanId) -> &mut PlanState {
        self.plans.get_mut(&plan).expect("the plan is open")
    }

    pub fn park(&mut self, plan: PlanId) {
        self.plan(plan).is_parked = true;
    }

    pub fn resume(&mut self, plan: PlanId, owner: Owner) {
        let plan = self.plan(plan);
        plan.is_parked = false;
        plan.owner = owner;
    }

    /// Takes a lost device back into service, for the plans that are opened from now on.
    pub fn restore(&mut self, device: usize) {
        let lane = Lane::compute(device);
        let queue = &mut self.queues[lane];
        queue.loss = None;
        queue.last_stale = self.last_plan;
        self.plans.values_mut().for_each(|plan| plan.lanes[lane].reserved = 0);
    }

    pub fn stalled(&self, plan: PlanId) -> Duration {
        self.plans[&plan].lanes.iter().map(|lane| lane.stalled).max().unwrap_or_default()
    }

    pub fn take_profile(&mut self, plan: PlanId) -> Profile {
        std::mem::take(&mut self.plan(plan).profile)
    }

    /// Makes `wanted[device]` the bytes that a plan holds, on all devices or on none.
    pub fn reserve(&mut self, plan: PlanId, wanted: &[usize], room: &[usize]) -> Admission {
        let mut admission = Admission::Granted;
        for device in (0..wanted.len()).filter(|&device| wanted[device] > 0) {
            let others = || self.plans.iter().filter(|entry| *entry.0 != plan).map(|entry| entry.1);
            let held = |plan: &PlanState| plan.lanes[Lane::compute(device)].reserved;
            if wanted[device] + others().filter(|plan| plan.is_parked).map(held).sum::<usize>()
                > room[device]
            {
                return Admission::Never(device);
            }
            if wanted[device] + others().map(held).sum::<usize>() > room[device] {
                admission = Admission::Later;
            }
        }
        if admission == Admission::Granted {
            for (device, &bytes) in wanted.iter().enumerate() {
                self.plan(plan).lanes[Lane::compute(device)].reserved = bytes;
            }
        }
        admission
    }

    pub fn submit(&mut self, plan: PlanId, lane: Lane, submission: Submission) {
        let plan = self.plan(plan);
        plan.lanes[lane].queued.push_back(submission);
        plan.spread_faults();
    }

    /// How a fence ended, if it has. A fault is told only once its device has nothing in flight, so
    /// that no download from there can land on top of the work that replaces it.
    pub fn outcome(&self, plan: PlanId, fence: Fence) -> Option<Result<(), Fault>> {
        let backlog = &self.plans[&plan].lanes[fence.lane];
        if backlog.finished >= fence.count {
            return Some(Ok(()));
        }
        let is_running =
            || self.is_running(plan, fence.lane) || self.is_running(plan, fence.lane.other());
        backlog.fault.clone().filter(|_| !is_running()).map(Err)
    }

    fn is_running(&self, plan: PlanId, lane: Lane) -> bool {
        self.queues[lane].running.iter().any(|running| running.plan == Some(plan))
    }

    /// The next list for `lane`, which now counts as running. Among the plans of the top priority,
    /// users share its time, and one user's plans take turns.
    pub fn start(&mut self, lane: Lane, now: Duration) -> Option<List> {
        let cleanup = self.queues[lane].cleanups.front();
        let is_held = cleanup.is_some_and(|cleanup| self.is_running(cleanup.0, lane.other()));
        let queue = &mut self.queues[lane];
        queue.shares.held_until = None;
        let brief = queue.running.iter().filter(|running| running.is_brief).count();
        if is_held || queue.running.len() >= IN_FLIGHT + brief.min(IN_FLIGHT) {
            return None;
        }
        let (running, list) = match queue.cleanups.pop_front() {
            Some((_, cleanup)) => (Running::CLEANUP, cleanup),
            None => {
                let top = self
                    .plans
                    .values()
                    .filter(|plan| plan.is_using(lane))
                    .map(|plan| plan.priority)
                    .max()?;
                let is_ready = |plan: &PlanState| plan.priority >= top && plan.is_ready(lane);
                let users = self.plans.values().filter(|plan| is_ready(plan));
                let user = queue.shares.choose(users.map(|plan| plan.owner.user), top, now)?;
                queue.shares.start(user, top, now);
                let ready =
                    self.plans.iter_mut().filter(|it| it.1.owner.user == user && is_ready(it.1));
                let goes_on = |id| id == queue.last_served && queue.turn < TURN;
                let (&id, plan) = ready
                    .max_by_key(|&(&id, _)| (goes_on(id), id > queue.last_served, Reverse(id)))?;
                let Submission { list, needs, phase, label, work, seconds, .. } =
                    plan.lanes[lane].queued.pop_front()?;
                queue.turn = seconds + if goes_on(id) { queue.turn } else { 0.0 };
                queue.last_served = id;
                let is_fed = needs.iter().any(|need| need.lane == Lane::transfer(lane.device()));
                if is_fed && !lane.is_transfer() && queue.running.is_empty() {
                    plan.lanes[lane].stalled += now.saturating_sub(queue.since);
                }
                let remote = needs.iter().find(|need| need.lane.device() != lane.device());
                let source = remote
                    .filter(|_| phase != Phase::Download)
                    .and_then(|&need| plan.last_list_of(need));
                let (plan, user, is_brief) = (Some(id), Some(user), seconds < BRIEF);
                (Running { plan, user, phase, label, source, work, is_brief }, list)
            }
        };
        if queue.running.is_empty() {
            queue.since = now;
        }
        queue.running.push_back(running);
        Some(list)
    }

    /// The list that was started last could not be submitted.
    pub fn reject(&mut self, lane: Lane, error: DeviceError) {
        let queue = &mut self.queues[lane];
        let Running { plan, user, .. } = queue.running.pop_back().unwrap_or(Running::CLEANUP);
        user.inspect(|&user| queue.shares.finish(user, Duration::ZERO, Duration::ZERO));
        self.fail(lane.device(), plan, error);
    }

    /// The oldest running list has ended.
    pub fn finish(&mut self, lane: Lane, result: Result<Timing, DeviceError>, now: Duration) {
        let queue = &mut self.queues[lane];
        let Some(Running { plan, user, phase, label, source, work, .. }) =
            queue.running.pop_front()
        else {
            return;
        };
        let since = std::mem::replace(&mut queue.since, now);
        queue.busy += now.saturating_sub(since);
        user.inspect(|&user| queue.shares.finish(user, now.saturating_sub(since), now));
        match (result, plan.and_then(|plan| self.plans.get_mut(&plan))) {
            (Err(error), _) => self.fail(lane.device(), plan, error),
            (Ok(timing), Some(plan)) if plan.lanes[lane].fault.is_none() => {
                // A transfer's time includes the host's copying, which the device does not see.
                let is_timed = phase == Phase::Compute && !timing.busy.is_zero();
                let start = if is_timed { now.saturating_sub(timing.busy) } else { since };
                plan.lanes[lane].finished += 1;
                plan.profile.spans.push(Span {
                    device: lane.device(),
                    is_on_transfer_lane: lane.is_transfer(),
                    phase,
                    start,
                    end: now,
                    work,
                    label,
                    source,
                });
                if !lane.is_transfer() {
                    let usage = plan.profile.usage.entry(lane.device()).or_default();
                    *usage += now.saturating_sub(since);
                }
                plan.profile.kernels.extend(timing.kernels);
            }
            (Ok(_), _) => {}
        }
    }

    /// Stops one plan's lanes on a device or, if the error is fatal, the device.
    pub fn fail(&mut self, device: usize, culprit: Option<PlanId>, error: DeviceError) {
        if error.is_fatal() {
            for lane in Lane::both(device) {
                self.queues[lane] = Queue { busy: self.queues[lane].busy, ..Queue::default() };
            }
            self.queues[Lane::compute(device)].loss = Some(error.clone());
        }
        for (_, plan) in
            self.plans.iter_mut().filter(|(id, _)| error.is_fatal() || Some(**id) == culprit)
        {
            plan.stop(device, Fault { device, error: error.clone() });
            plan.spread_faults();
        }
    }

    /// Since when `device` has been on its oldest list.
    pub fn busy_since(&self, device: usize) -> Option<Duration> {
        let queues = Lane::both(device).map(|lane| &self.queues[lane]);
        queues.iter().filter(|queue| !queue.running.is_empty()).map(|queue| queue.since).min()
    }

    /// When a lane that is held for one user should next be offered to the others.
    pub fn held_until(&self) -> Option<Duration> {
        self.queues.iter().filter_map(|queue| queue.shares.held_until).min()
    }

    /// Each job with each device that it has work on.
    pub fn occupants(&self) -> Vec<(u64, usize)> {
        let of_plan = |plan: &PlanState| {
            let used = (0..self.devices()).filter(|&device| plan.is_using(Lane::compute(device)));
            Vec::from_iter(used.map(|device| (plan.owner.job, device)))
        };
        self.plans.values().flat_map(of_plan).collect()
    }

    pub fn load(&self, lane: Lane) -> Load {
        Load {
            plans: self.plans.values().filter(|plan| plan.is_using(lane)).count(),
            reserved: self.plans.values().map(|plan| plan.lanes[lane].reserved).sum(),
            busy: self.queues[lane].busy,
            loss: self.loss(lane.device()),
        }
    }
}
