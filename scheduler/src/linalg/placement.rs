//! Which device owns each band of the factors, and which keeps that band of A.

use super::matrix::BandMap;
use crate::report::Rung;
use crate::split::Choice;
use rowband_core::internal::array::Dtype;
use std::collections::BTreeSet;
use std::ops::Range;

/// The most bands that a GPU is dealt in a row, among others.
pub const LONGEST_RUN: usize = 4;

/// One rung's work, laid out on devices.
#[derive(Clone)]
pub struct Placement {
    pub rung: Rung,
    /// The order of A.
    pub order: usize,
    /// The order of the factors: A is extended by an identity, so that kernels meet no edges.
    pub padded: usize,
    /// Rows in every band but the last.
    pub height: usize,
    /// Who factors each band.
    pub owners: Vec<usize>,
    pub keepers: Vec<usize>,
    /// The host, if the owners have no room to hold the factors, which are then out of core.
    pub resting_place: Option<usize>,
    /// The runs of bands that the owners have room for. The sweep takes one after another.
    pub panels: Vec<Range<usize>>,
    /// For each band, how many are factored before it is needed. It is 0 unless A is still arriving.
    pub joins: Vec<usize>,
    /// The bytes that each device needs.
    pub bytes: Vec<usize>,
    /// The most right-hand sides that are refined together.
    pub block: usize,
    /// The most that lie on a device meanwhile.
    pub slab: usize,
    /// The bands that are factored before an earlier one is applied to all the rest.
    pub look_ahead: usize,
    /// Whether more are, if that finishes a run of them on one device.
    pub finishes_runs: bool,
    pub choice: Choice,
    /// Whether pivots may come from a window, with multipliers of up to 4.
    pub has_window: bool,
    /// The user's choice of the most candidates in a group of the pivot tournament.
    pub pivot_group: Option<usize>,
}

impl Rung {
    pub(super) fn dtype(self) -> Dtype {
        if self >= Self::Sliced { Dtype::F64 } else { Dtype::F32 }
    }
}

impl Placement {
    pub fn map_of_a(&self) -> BandMap {
        self.map(self.order, self.keepers.iter().copied())
    }

    /// Where the finished factors lie.
    pub fn map_of_factors(&self) -> BandMap {
        self.map(self.padded, self.owners.iter().map(|&owner| self.resting_place.unwrap_or(owner)))
    }

    fn map(&self, order: usize, devices: impl Iterator<Item = usize>) -> BandMap {
        let bands = (0..order).step_by(self.height).map(|top| top..order.min(top + self.height));
        bands.zip(devices).collect()
    }

    /// The devices that own bands.
    pub fn team(&self) -> BTreeSet<usize> {
        self.owners.iter().copied().collect()
    }

    /// How many of `some` bands `device` owns.
    pub fn bands_on(&self, device: usize, some: Range<usize>) -> usize {
        self.owners[some].iter().filter(|&&owner| owner == device).count()
    }

    /// The most that it owns in one panel.
    pub fn most_bands_on(&self, device: usize) -> usize {
        self.panels.iter().map(|panel| self.bands_on(device, panel.clone())).max().unwrap_or(0)
    }

    /// The bands in transit that each owner has room for. The first ones are kept until the last has joined.
    pub fn inboxes(&self) -> usize {
        let is_sent = self.choice.devices.len() > 1 || self.resting_place.is_some();
        let kept = self.joins.iter().copied().fold(self.look_ahead.max(1), usize::max);
        if is_sent { kept + 1 } else { 0 }
    }

    /// For each band, the first that need not be factored before it is applied to all the rest.
    pub fn horizons(&self) -> Vec<usize> {
        let longest = if self.finishes_runs { LONGEST_RUN.min(self.inboxes() - 1) } else { 0 };
        let horizon = |next: usize| {
            let owners = &self.owners[next..];
            let run = owners.iter().take(longest).take_while(|&&owner| owner == owners[0]).count();
            next + self.look_ahead.max(run)
        };
        (1..=self.owners.len()).map(horizon).collect()
    }

    /// The same with other `joins`, and with room for them.
    pub fn joining(&self, joins: Vec<usize>) -> Self {
        let mut late = Self { joins, ..self.clone() };
        let inbox = (self.height + 1) * self.padded * self.rung.dtype().size();
        let more = (late.inboxes() - self.inboxes()) * inbox;
        self.team().into_iter().for_each(|owner| late.bytes[owner] += more);
        late
    }
}
