//! Which device owns each band of the factors, and which keeps that band of A.

use super::matrix::BandMap;
use crate::report::Rung;
use crate::split::Choice;
use rowband_core::internal::array::Dtype;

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
    pub owners: Vec<usize>,
    pub keepers: Vec<usize>,
    /// The bytes that each device needs.
    pub bytes: Vec<usize>,
    /// The most right-hand sides that are refined together.
    pub block: usize,
    /// The bands that are factored before an earlier one is applied to all the rest.
    pub look_ahead: usize,
    pub choice: Choice,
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
        self.map(self.order, &self.keepers)
    }

    pub fn map_of_factors(&self) -> BandMap {
        self.map(self.padded, &self.owners)
    }

    fn map(&self, order: usize, devices: &[usize]) -> BandMap {
        let bands = (0..order).step_by(self.height).map(|top| top..order.min(top + self.height));
        bands.zip(devices.iter().copied()).collect()
    }
}
