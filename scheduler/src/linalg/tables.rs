//! What equilibration keeps on each device that has bands of the matrix.

use crate::runtime::Plan;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::kernels::equilibrate::{Equilibrate, Pass, TABLE_ROWS};
use rowband_core::internal::layout::Region;
use std::collections::BTreeSet;

/// A device leaves zeros in the places of the others' rows.
pub struct Tables {
    pub exponents: Vec<Region>,
    pub row_sums: Vec<Region>,
}

impl Tables {
    pub fn new(plan: &mut Plan, devices: &BTreeSet<usize>, order: usize) -> Self {
        let mut on_each = |dtype, height| {
            devices.iter().map(|&device| plan.allocate(device, dtype, height, order)).collect()
        };
        Self { exponents: on_each(Dtype::U32, TABLE_ROWS), row_sums: on_each(Dtype::F64, 1) }
    }

    /// Gives every device these `exponents`, for whole rows of its table from the `first` on.
    pub fn set(&self, plan: &mut Plan, first: usize, exponents: &[u32]) {
        for table in &self.exponents {
            let rows = first..first + exponents.len() / table.width;
            plan.upload_values(exponents.to_vec(), table.rows(rows));
        }
    }

    /// Makes a pass over some bands, each given with its first row. A device chooses only once.
    pub fn run(&self, plan: &mut Plan, pass: Pass, bands: &[(Region, usize)]) {
        for (&exponents, row_sums) in self.exponents.iter().zip(&self.row_sums) {
            let own = bands.iter().filter(|it| it.0.buffer.device == exponents.buffer.device);
            for &(band, top) in own.take(if pass == Pass::Choose { 1 } else { usize::MAX }) {
                let row_sums = row_sums.columns(top..top + band.height);
                plan.run(Equilibrate { pass, band, top, exponents, row_sums });
            }
        }
    }
}
