//! Sends the bands of A, and scales each as it arrives, so that factoring need not wait for the last.
//!
//! A row's scale is known from the row alone, but a column's only from all rows. So this serves a
//! symmetric matrix, whose scales come from its diagonal, and one whose columns need none.

use super::given::Given;
use super::tables::Tables;
use crate::runtime::Plan;
use rowband_core::internal::accuracy::norm_of;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernels::equilibrate::{BIAS, Pass};
use rowband_core::internal::layout::Region;
use std::collections::BTreeSet;
use std::ops::RangeBounds;
use std::sync::Arc;

/// A column needs no scale if one of its entries is this part of the largest in that row. Full
/// equilibration would then move it by three bits at most.
const NEAR_LARGEST: f64 = 0.125;

/// The rows in a sample that is searched for such entries. A normally distributed one is that large
/// more often than not, so that 40 rows miss a column once in 1e12 times.
const SAMPLED_ROWS: usize = 40;

/// The bands of a plain matrix that are to go on the transfer lanes: for each, the turn of the sweep at
/// which it sets out, its entries and its place.
#[derive(Default)]
pub struct Convoy(Vec<(usize, Array, Region)>);

impl Convoy {
    /// The `bands` of `given` come from the top down, each with its turn.
    pub fn new(given: &Given, bands: impl Iterator<Item = (usize, Region)>) -> Self {
        let mut top = 0;
        let load = |(turn, place): (usize, Region)| {
            top += place.height;
            (turn, given.stored.rows(top - place.height..top, given.order), place)
        };
        Self(bands.map(load).collect())
    }

    /// Starts to upload those of some `turns`.
    pub fn send(&self, plan: &mut Plan, turns: impl RangeBounds<usize>) {
        for (index, (_, entries, place)) in
            self.0.iter().enumerate().filter(|it| turns.contains(&it.1.0))
        {
            plan.begin(None, Some(index));
            plan.upload_beside(Arc::new(entries.clone()), *place);
        }
    }
}

/// An equilibration that is under way.
pub struct Arrival {
    pub convoy: Convoy,
    pub tables: Tables,
    is_symmetric: bool,
}

impl Arrival {
    /// Whether the bands of `given` have far to come, and are of use just as they arrive.
    pub fn can_take(given: &Given) -> bool {
        !given.stored.is_resident() && given.is_plain()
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
    pub fn new(
        plan: &mut Plan,
        convoy: Convoy,
        devices: &BTreeSet<usize>,
        order: usize,
        symmetric: Option<Vec<u32>>,
    ) -> Self {
        let tables = Tables::new(plan, devices, order);
        match &symmetric {
            Some(chosen) => tables.set(plan, 4, chosen),
            // In place of a second survey: columns first is hopeless, and rows first leaves them even.
            None => {
                tables.set(plan, 2, &[2 * BIAS, BIAS].map(|it| vec![it as u32; order]).concat())
            }
        }
        Self { convoy, tables, is_symmetric: symmetric.is_some() }
    }

    /// Scales some bands, each given with its first row.
    pub fn scale(&self, plan: &mut Plan, bands: &[(Region, usize)]) {
        self.tables.run(plan, Pass::Survey, bands);
        if !self.is_symmetric {
            self.tables.run(plan, Pass::Choose, bands);
        }
        self.tables.run(plan, Pass::Scale, bands);
    }
}
