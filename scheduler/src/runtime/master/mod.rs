//! Decides which list each device runs next, and keeps the books.
//!
//! The master is a plain state machine: it has no thread and reads no clock. Each plan has a lane
//! on each device, whose submissions run in order. One may need earlier ones of other lanes; needs
//! point only backwards, so nothing deadlocks.

mod shares;
#[cfg(test)]
mod tests;

use crate::job::Owner;
use crate::report::{Label, Phase, Sent, Span};
use rowband_core::internal::device::{DeviceError, Timing};
use rowband_core::internal::list::List;
use shares::Shares;
use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

/// Lists that a device has at once: one runs while the next is recorded.
const IN_FLIGHT: usize = 2;

/// The estimated seconds after which a plan's turn on a device ends. With a turn for each list,
/// short jobs would all end together and late, and one of long lists would get most of the time.
/// This is half of the longest list, so a long list ends a turn by itself.
const TURN: f64 = 0.002;

pub type PlanId = u64;

/// The first `count` submissions of a plan's lane on `device`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Fence {
    pub device: usize,
    pub count: usize,
}

pub struct Submission {
    pub list: List,
    pub needs: Vec<Fence>,
    pub phase: Phase,
    pub label: Label,
    pub work: f64,
    /// Its estimated time.
    pub seconds: f64,
}

/// The error that stopped a lane, and the device where it arose.
#[derive(Clone, Debug, PartialEq)]
#[allow(missing_docs)]
pub struct Fault {
    pub device: usize,
    pub error: DeviceError,
}

#[derive(Default)]
struct Lane {
    queued: VecDeque<Submission>,
    finished: usize,
    fault: Option<Fault>,
    reserved: usize,
}

/// What the master has seen of a plan.
#[derive(Default)]
pub struct Profile {
    pub spans: Vec<Span>,
    pub kernels: Vec<(&'static str, Duration)>,
    /// The time that each device was the plan's.
    pub usage: BTreeMap<usize, Duration>,
}

struct PlanState {
    owner: Owner,
    priority: i32,
    /// A parked plan keeps its memory, and has no work coming.
    is_parked: bool,
    lanes: Vec<Lane>,
    profile: Profile,
}

struct Running {
    /// Its plan and that one's user, unless it is a cleanup.
    plan: Option<PlanId>,
    user: Option<u32>,
    phase: Phase,
    label: Label,
    source: Option<Sent>,
    work: f64,
}

impl Running {
    const CLEANUP: Self = Self {
        plan: None,
        user: None,
        phase: Phase::Compute,
        label: Label { step: None, band: None, frame: None },
        source: None,
        work: 0.0,
    };
}

#[derive(Default)]
struct DeviceQueue {
    running: VecDeque<Running>,
    /// Lists that free what closed plans held. They go first.
    cleanups: VecDeque<List>,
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
    queues: Vec<DeviceQueue>,
    plans: BTreeMap<PlanId, PlanState>,
    last_plan: PlanId,
}

impl Master {
    pub fn new(devices: usize) -> Self {
        let queues = (0..devices).map(|_| DeviceQueue::default()).collect();
        Self { queues, plans: BTreeMap::new(), last_plan: 0 }
    }

    pub fn open(&mut self, priority: i32, owner: Owner) -> PlanId {
        let lane = |(device, queue): (usize, &DeviceQueue)| Lane {
            fault: queue.loss.clone().map(|error| Fault { device, error }),
            ..Lane::default()
        };
        let lanes = self.queues.iter().enumerate().map(lane).collect();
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
        for (queue, cleanup) in self.queues.iter_mut().zip(cleanups) {
            if !cleanup.commands.is_empty() && queue.loss.is_none() && plan > queue.last_stale {
                queue.cleanups.push_back(cleanup);
            }
        }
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
        let queue = &mut self.queues[device];
        queue.loss = None;
        queue.last_stale = self.last_plan;
        self.plans.values_mut().for_each(|plan| plan.lanes[device].reserved = 0);
    }

    pub fn take_profile(&mut self, plan: PlanId) -> Profile {
        std::mem::take(&mut self.plan(plan).profile)
    }

    /// Makes `wanted[device]` the bytes that a plan holds, on all devices or on none.
    pub fn reserve(&mut self, plan: PlanId, wanted: &[usize], room: &[usize]) -> Admission {
        let mut admission = Admission::Granted;
        for device in (0..wanted.len()).filter(|&device| wanted[device] > 0) {
            let others = || self.plans.iter().filter(|entry| *entry.0 != plan).map(|entry| entry.1);
            let held = |plan: &PlanState| plan.lanes[device].reserved;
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
            self.plan(plan)
                .lanes
                .iter_mut()
                .zip(wanted)
                .for_each(|(lane, &bytes)| lane.reserved = bytes);
        }
        admission
    }

    pub fn submit(&mut self, plan: PlanId, device: usize, submission: Submission) {
        let plan = self.plan(plan);
        plan.lanes[device].queued.push_back(submission);
        plan.spread_faults();
    }

    /// How a fence ended, if it has. A fault is told only once its lane has nothing in flight, so
    /// that no download of that lane can land on top of the work that replaces it.
    pub fn outcome(&self, plan: PlanId, fence: Fence) -> Option<Result<(), Fault>> {
        let lane = &self.plans[&plan].lanes[fence.device];
        if lane.finished >= fence.count {
            return Some(Ok(()));
        }
        let is_running =
            self.queues[fence.device].running.iter().any(|running| running.plan == Some(plan));
        lane.fault.clone().filter(|_| !is_running).map(Err)
    }

    /// The next list for `device`, which now counts as running. Among the plans of the top priority,
    /// users share its time, and one user's plans take turns.
    pub fn start(&mut self, device: usize, now: Duration) -> Option<List> {
        let queue = &mut self.queues[device];
        queue.shares.held_until = None;
        if queue.running.len() >= IN_FLIGHT {
            return None;
        }
        let (running, list) = match queue.cleanups.pop_front() {
            Some(cleanup) => (Running::CLEANUP, cleanup),
            None => {
                let top = self
                    .plans
                    .values()
                    .filter(|plan| plan.is_using(device))
                    .map(|plan| plan.priority)
                    .max()?;
                let is_ready = |plan: &PlanState| plan.priority >= top && plan.is_ready(device);
                let users = self.plans.values().filter(|plan| is_ready(plan));
                let user = queue.shares.choose(users.map(|plan| plan.owner.user), top, now)?;
                queue.shares.start(user, top, now);
                let ready =
                    self.plans.iter_mut().filter(|it| it.1.owner.user == user && is_ready(it.1));
                let goes_on = |id| id == queue.last_served && queue.turn < TURN;
                let (&id, plan) = ready
                    .max_by_key(|&(&id, _)| (goes_on(id), id > queue.last_served, Reverse(id)))?;
                let Submission { list, needs, phase, label, work, seconds } =
                    plan.lanes[device].queued.pop_front()?;
                queue.turn = seconds + if goes_on(id) { queue.turn } else { 0.0 };
                queue.last_served = id;
                let source = needs.first().and_then(|&need| plan.last_list_of(need));
                (Running { plan: Some(id), user: Some(user), phase, label, source, work }, list)
            }
        };
        if queue.running.is_empty() {
            queue.since = now;
        }
        queue.running.push_back(running);
        Some(list)
    }

    /// The list that was started last could not be submitted.
    pub fn reject(&mut self, device: usize, error: DeviceError) {
        let queue = &mut self.queues[device];
        let Running { plan, user, .. } = queue.running.pop_back().unwrap_or(Running::CLEANUP);
        user.inspect(|&user| queue.shares.finish(user, Duration::ZERO, Duration::ZERO));
        self.fail(device, plan, error);
    }

    /// The oldest running list has ended.
    pub fn finish(&mut self, device: usize, result: Result<Timing, DeviceError>, now: Duration) {
        let queue = &mut self.queues[device];
        let Some(Running { plan, user, phase, label, source, work }) = queue.running.pop_front()
        else {
            return;
        };
        let since = std::mem::replace(&mut queue.since, now);
        queue.busy += now.saturating_sub(since);
        user.inspect(|&user| queue.shares.finish(user, now.saturating_sub(since), now));
        match (result, plan.and_then(|plan| self.plans.get_mut(&plan))) {
            (Err(error), _) => self.fail(device, plan, error),
            (Ok(timing), Some(plan)) if plan.lanes[device].fault.is_none() => {
                // A transfer's time includes the host's copying, which the device does not see.
                let is_timed = phase == Phase::Compute && !timing.busy.is_zero();
                let start = if is_timed { now.saturating_sub(timing.busy) } else { since };
                plan.lanes[device].finished += 1;
                plan.profile.spans.push(Span {
                    device,
                    phase,
                    start,
                    end: now,
                    work,
                    label,
                    source,
                });
                *plan.profile.usage.entry(device).or_default() += now.saturating_sub(since);
                plan.profile.kernels.extend(timing.kernels);
            }
            (Ok(_), _) => {}
        }
    }

    /// Stops one plan's lane or, if the error is fatal, the device.
    pub fn fail(&mut self, device: usize, culprit: Option<PlanId>, error: DeviceError) {
        if error.is_fatal() {
            let queue = &mut self.queues[device];
            *queue = DeviceQueue {
                loss: Some(error.clone()),
                busy: queue.busy,
                ..DeviceQueue::default()
            };
        }
        for (_, plan) in
            self.plans.iter_mut().filter(|(id, _)| error.is_fatal() || Some(**id) == culprit)
        {
            plan.lanes[device].fault.get_or_insert(Fault { device, error: error.clone() });
            plan.spread_faults();
        }
    }

    /// Since when `device` has been on its current list.
    pub fn busy_since(&self, device: usize) -> Option<Duration> {
        let queue = &self.queues[device];
        (!queue.running.is_empty()).then_some(queue.since)
    }

    /// When a device that is held for one user should next be offered to the others.
    pub fn held_until(&self) -> Option<Duration> {
        self.queues.iter().filter_map(|queue| queue.shares.held_until).min()
    }

    /// Each job with each device that it has work on.
    pub fn occupants(&self) -> Vec<(u64, usize)> {
        let of_plan = |plan: &PlanState| {
            let used = (0..self.queues.len()).filter(|&device| plan.is_using(device));
            Vec::from_iter(used.map(|device| (plan.owner.job, device)))
        };
        self.plans.values().flat_map(of_plan).collect()
    }

    pub fn load(&self, device: usize) -> Load {
        Load {
            plans: self.plans.values().filter(|plan| plan.is_using(device)).count(),
            reserved: self.plans.values().map(|plan| plan.lanes[device].reserved).sum(),
            busy: self.queues[device].busy,
            loss: self.queues[device].loss.clone(),
        }
    }
}

impl PlanState {
    fn is_using(&self, device: usize) -> bool {
        let lane = &self.lanes[device];
        !lane.queued.is_empty() || (!self.is_parked && lane.reserved > 0 && lane.fault.is_none())
    }

    fn is_ready(&self, device: usize) -> bool {
        let is_met = |need: &Fence| self.lanes[need.device].finished >= need.count;
        self.lanes[device]
            .queued
            .front()
            .is_some_and(|submission| submission.needs.iter().all(is_met))
    }

    /// That of a fence which has been reached.
    fn last_list_of(&self, Fence { device, count }: Fence) -> Option<Sent> {
        let mut spans = self.profile.spans.iter().rev().filter(|span| span.device == device);
        spans.nth(self.lanes[device].finished - count).map(|span| Sent { device, end: span.end })
    }

    /// Empties the stopped lanes, and stops those that wait for them.
    fn spread_faults(&mut self) {
        if self.lanes.iter().all(|lane| lane.fault.is_none()) {
            return;
        }
        let blocker = |lanes: &[Lane], lane: &Lane| {
            let mut unmet = lane
                .queued
                .iter()
                .flat_map(|submission| &submission.needs)
                .filter(|need| lanes[need.device].finished < need.count);
            unmet.find_map(|need| lanes[need.device].fault.clone())
        };
        for _ in 0..self.lanes.len() {
            for device in 0..self.lanes.len() {
                let fault = self.lanes[device]
                    .fault
                    .clone()
                    .or_else(|| blocker(&self.lanes, &self.lanes[device]));
                if fault.is_some() {
                    self.lanes[device].queued.clear();
                    self.lanes[device].fault = fault;
                }
            }
        }
    }
}
