//! Scales each band of A as it arrives, so that factoring need not wait for the last.
//!
//! A row's scale is known from the row alone, but a column's only from all rows. So this serves a
//! symmetric matrix, whose scales come from its diagonal, and one whose columns need none.

use super::given::Given;
use crate::runtime::Plan;
use rowband_core::internal::accuracy::norm_of;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::form::Form;
use rowband_core::internal::kernels::equilibrate::{BIAS, Equilibrate, Pass, TABLE_ROWS};
use rowband_core::internal::layout::Region;

/// A column needs no scale if one of its entries is this part of the largest in that row. Full
/// equilibration would then move it by three bits at most.
const NEAR_LARGEST: f64 = 0.125;

/// The rows in a sample that is searched for such entries. A normally distributed one is that large
/// more often than not, so that 40 rows miss a column once in 1e12 times.
const SAMPLED_ROWS: usize = 40;

/// The tables of an equilibration that is under way on one device.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub exponents: Region,
    pub row_sums: Region,
    is_symmetric: bool,
}

impl Arrival {
    /// Whether the bands of `given` have far to come, and are of use just as they arrive.
    pub fn can_take(given: &Given) -> bool {
        !given.stored.is_resident()
            && given.stored.dtype() == Dtype::F64
            && given.form == Form::default()
    }

    /// Whether the first rows, which are the first to arrive, or else evenly spaced ones prove that no
    /// column needs a scale.
    pub fn has_even_columns(given: &Given) -> bool {
        let order = given.order;
        let mut open = Vec::from_iter(0..order);
        let spaced = (0..SAMPLED_ROWS).map(|sample| sample * order / SAMPLED_ROWS);
        for index in (0..SAMPLED_ROWS.min(order)).chain(spaced) {
            let row = given.stored.rows(index..index + 1, order);
            let row = row.values::<f64>();
            let least = NEAR_LARGEST * norm_of(row);
            open.retain(|&column| !(least.is_normal() && row[column].abs() >= least));
            if open.is_empty() {
                return true;
            }
        }
        false
    }

    /// `symmetric` has the stored exponents of the rows and of the columns, if they are known.
    pub fn new(plan: &mut Plan, device: usize, order: usize, symmetric: Option<Vec<u32>>) -> Self {
        let exponents = plan.allocate(device, Dtype::U32, TABLE_ROWS, order);
        let row_sums = plan.allocate(device, Dtype::F64, 1, order);
        let is_symmetric = symmetric.is_some();
        match symmetric {
            Some(chosen) => plan.upload_values(chosen, exponents.rows(4..)),
            // In place of a second survey: columns first is hopeless, and rows first leaves them even.
            None => {
                let surveyed = [2 * BIAS, BIAS].map(|stored| vec![stored as u32; order]).concat();
                plan.upload_values(surveyed, exponents.rows(2..4));
            }
        }
        Self { exponents, row_sums, is_symmetric }
    }

    /// Scales some bands, each given with its first row.
    pub fn scale(&self, plan: &mut Plan, bands: &[(Region, usize)]) {
        let choosing = if self.is_symmetric { 0 } else { 1 };
        for (pass, count) in
            [(Pass::Survey, bands.len()), (Pass::Choose, choosing), (Pass::Scale, bands.len())]
        {
            for &(band, top) in &bands[..count] {
                let row_sums = self.row_sums.columns(top..top + band.height);
                plan.run(Equilibrate { pass, band, top, exponents: self.exponents, row_sums });
            }
        }
    }
}
