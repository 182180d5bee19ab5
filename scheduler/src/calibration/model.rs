//! The time that a calibration predicts for a list.

use super::curve::Curve;
use crate::runtime::Model;
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::kernel::{Arithmetic, Cost};
use rowband_core::internal::list::{Command, Hazards, List};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The work that takes a software driver about twice its latency.
const SMALL_WORK: f64 = 1e6;

/// A device and its speed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Calibration {
    /// The device, with the rates that planners use.
    pub info: DeviceInfo,
    /// The time of each kernel that was measured. The others are estimated from the rates.
    pub kernels: BTreeMap<String, Curve>,
    /// Whether those have been corrected for matrices that no cache holds.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(super) is_rehearsed: bool,
}

/// A device to simulate.
#[derive(Clone, Debug)]
pub struct Simulated {
    /// What it is, and how fast.
    pub calibration: Calibration,
    /// How many times as long each list takes, unknown to the planners.
    pub slowdown: f64,
}

impl From<DeviceInfo> for Simulated {
    fn from(info: DeviceInfo) -> Self {
        Self { calibration: info.into(), slowdown: 1.0 }
    }
}

impl Model for Simulated {
    fn info(&self) -> &DeviceInfo {
        &self.calibration.info
    }

    fn seconds(&self, list: &List) -> f64 {
        self.calibration.seconds(list) * self.slowdown
    }
}

impl From<DeviceInfo> for Calibration {
    fn from(info: DeviceInfo) -> Self {
        Self { info, kernels: BTreeMap::new(), is_rehearsed: false }
    }
}

impl Calibration {
    /// Whether every figure is one that a device could have.
    pub fn is_sound(&self) -> bool {
        self.info.rates.is_sound() && self.kernels.values().all(Curve::is_sound)
    }

    /// The time that `list` keeps the device busy.
    pub fn seconds(&self, list: &List) -> f64 {
        stretches(list, self.info.kind).iter().map(|stretch| self.stretch_seconds(stretch)).sum()
    }

    /// Kernels between the same barriers share their latency, and add up the rest.
    fn stretch_seconds(&self, stretch: &Stretch) -> f64 {
        let rates = &self.info.rates;
        let mut latency =
            if stretch.uploaded + stretch.downloaded > 0 { rates.dispatch } else { 0.0 };
        let mut seconds =
            stretch.uploaded as f64 / rates.link + stretch.downloaded as f64 / rates.download;
        for group in &stretch.kernels {
            let (name, cost) = (group.name, group.cost_of_a_turn());
            let (least, time) = match self.kernels.get(&class(name, cost)) {
                Some(curve) => (curve.least(), curve.at(work(cost))),
                None if name.contains("product") => (rates.dispatch, rates.seconds(cost)),
                None => (rates.dispatch, rates.dispatch + rates.plain_seconds(cost)),
            };
            latency = latency.max(least);
            seconds += group.turns * time - least;
        }
        latency + seconds
    }
}

/// The commands between two barriers.
#[derive(Default)]
pub struct Stretch {
    pub kernels: Vec<Group>,
    /// Bytes that go at the link's rate.
    pub uploaded: usize,
    /// Bytes that go to fresh pages.
    pub downloaded: usize,
}

/// A stretch's kernels of one kind.
pub struct Group {
    pub name: &'static str,
    total: Cost,
    /// How many they count as. Only a software driver has small ones take turns, and not share their latency.
    pub turns: f64,
}

impl Group {
    pub fn cost_of_a_turn(&self) -> Cost {
        let Cost { operations, bytes, .. } = self.total;
        Cost { operations: operations / self.turns, bytes: bytes / self.turns, ..self.total }
    }
}

impl Stretch {
    fn add(&mut self, command: &Command, device: DeviceKind) {
        let cost = match command {
            Command::Free(_) => return,
            Command::Download { from, to, .. } if to.pinnable().is_none() => {
                return self.downloaded += from.bytes();
            }
            // The CPU's copies take time to start, as its kernels do.
            Command::Upload { .. } | Command::Download { .. } => match device {
                DeviceKind::Cpu => Cost::moving(2 * command.transferred()),
                _ => return self.uploaded += command.transferred(),
            },
            Command::Allocate { is_overwritten: true, .. } if device == DeviceKind::Cpu => return,
            Command::Allocate { region, .. } => Cost::moving(region.bytes()),
            Command::Dispatch(kernel) => kernel.cost(),
        };
        let kind = (command.name(), cost.arithmetic);
        match self.kernels.iter_mut().find(|it| (it.name, it.total.arithmetic) == kind) {
            Some(Group { total, turns, .. }) => {
                total.operations += cost.operations;
                total.bytes += cost.bytes;
                *turns += f64::from(device == DeviceKind::Software && work(cost) < SMALL_WORK);
            }
            None => self.kernels.push(Group { name: kind.0, total: cost, turns: 1.0 }),
        }
    }
}

/// Cuts a list where a profile of it is cut: at barriers. The CPU runs nothing but kernels abreast.
pub fn stretches(list: &List, kind: DeviceKind) -> Vec<Stretch> {
    let mut stretches = Vec::<Stretch>::new();
    let mut hazards = Hazards::default();
    let mut is_closed = true;
    for command in &list.commands {
        let is_alone = kind == DeviceKind::Cpu && !matches!(command, Command::Dispatch(_));
        if is_closed {
            hazards = Hazards::default();
        }
        let needs_barrier = hazards.need_barrier(&command.accesses());
        if std::mem::replace(&mut is_closed, is_alone) || is_alone || needs_barrier {
            stretches.push(Stretch::default());
        }
        stretches.last_mut().expect("one was pushed").add(command, kind);
    }
    stretches
}

/// The name of a kernel's curve.
pub fn class(name: &str, cost: Cost) -> String {
    if cost.arithmetic == Arithmetic::Double { format!("{name} f64") } else { name.into() }
}

/// One number for a cost: its operations, or its bytes at sixteen operations each if that is more.
pub fn work(cost: Cost) -> f64 {
    cost.operations.max(16.0 * cost.bytes)
}
