//! What the master knows of one plan: the lists that wait on each lane, and the faults that stop them.

use crate::job::Owner;
use crate::report::{Label, Phase, Sent, Span};
use crate::runtime::lane::{Fence, Lane};
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::list::{List, Source};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

pub struct Submission {
    pub list: List,
    pub needs: Vec<Fence>,
    /// The sources of its uploads that were still being written when it was recorded.
    pub awaited: Vec<Arc<dyn Source>>,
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
pub struct Backlog {
    pub queued: VecDeque<Submission>,
    pub finished: usize,
    pub fault: Option<Fault>,
    /// Only a compute lane has any.
    pub reserved: usize,
    /// How long a compute lane stood idle before lists that needed its transfer lane.
    pub stalled: Duration,
}

/// What the master has seen of a plan.
#[derive(Default)]
pub struct Profile {
    pub spans: Vec<Span>,
    pub kernels: Vec<(&'static str, Duration)>,
    /// The time that each device was the plan's.
    pub usage: BTreeMap<usize, Duration>,
}

pub struct PlanState {
    pub owner: Owner,
    pub priority: i32,
    /// A parked plan keeps its memory, and has no work coming.
    pub is_parked: bool,
    pub lanes: Vec<Backlog>,
    pub profile: Profile,
}

impl PlanState {
    pub fn is_using(&self, lane: Lane) -> bool {
        let Backlog { queued, reserved, fault, .. } = &self.lanes[lane];
        !queued.is_empty() || (!self.is_parked && *reserved > 0 && fault.is_none())
    }

    fn is_met(&self, need: &Fence) -> bool {
        self.lanes[need.lane].finished >= need.count
    }

    pub fn is_ready(&self, lane: Lane) -> bool {
        self.lanes[lane].queued.front().is_some_and(|Submission { needs, awaited, .. }| {
            needs.iter().all(|need| self.is_met(need)) && awaited.iter().all(|it| it.is_ready())
        })
    }

    /// That of a fence which has been reached.
    pub fn last_list_of(&self, Fence { lane, count }: Fence) -> Option<Sent> {
        let place = (lane.device(), lane.is_transfer());
        let spans = self.profile.spans.iter().rev();
        let mut spans = spans.filter(|span| (span.device, span.is_on_transfer_lane) == place);
        let span = spans.nth(self.lanes[lane].finished - count)?;
        Some(Sent { device: span.device, end: span.end })
    }

    pub fn stop(&mut self, device: usize, fault: Fault) {
        for lane in Lane::both(device) {
            self.lanes[lane].queued.clear();
            self.lanes[lane].fault.get_or_insert_with(|| fault.clone());
        }
    }

    /// Empties the stopped lanes, and stops the devices that wait for them.
    pub fn spread_faults(&mut self) {
        if self.lanes.iter().all(|backlog| backlog.fault.is_none()) {
            return;
        }
        let devices = self.lanes.len() / 2;
        for lane in (0..devices).flat_map(|_| Lane::all(devices)) {
            let Backlog { queued, fault, .. } = &self.lanes[lane];
            let needs = queued.iter().flat_map(|submission| &submission.needs);
            let mut unmet = needs.filter(|need| !self.is_met(need));
            let blocker = || unmet.find_map(|need| self.lanes[need.lane].fault.clone());
            if let Some(fault) = fault.clone().or_else(blocker) {
                self.stop(lane.device(), fault);
            }
        }
    }
}
