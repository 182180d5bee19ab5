//! Divides vectors by a triangle of a band matrix, on any number of devices.
//!
//! A run is some bands that lie together, and the runs take turns. Only the blocks near the diagonal
//! wait for each other: a device does the far part of its products between its turns.

use super::blas::{self, Factor};
use super::matrix::{Band, BandMatrix};
use super::vectors::Vectors;
use crate::report::Error;
use crate::runtime::Plan;
use rowband_core::internal::form::Half;
use rowband_core::internal::kernels::{convert::Convert, product::Product};
use rowband_core::internal::layout::Region;
use std::collections::BTreeMap;
use std::ops::Range;

/// X = X / T, where T is a `factor` of `matrix` or the transpose of that.
pub fn divide(
    plan: &mut Plan,
    vectors: &mut Vectors,
    matrix: &BandMatrix,
    factor: Factor,
    transposed: bool,
) -> Result<(), Error> {
    let nothing = |_: &mut Plan, _: &Band, _| ();
    Division { matrix, factor, transposed, spill: 0 }.run(plan, vectors, nothing, nothing)
}

/// The same with more to do at each band.
pub struct Division<'a> {
    pub matrix: &'a BandMatrix,
    pub factor: Factor,
    pub transposed: bool,
    /// The most columns after a band's own that this further work may move.
    pub spill: usize,
}

/// Bands on one device, in the order of their turns.
type Run<'a> = &'a [&'a Band];

impl Division<'_> {
    /// `before` gets the right-hand sides, and `after` the answers so far. If this is `transposed`, `before`
    /// may change only its band's columns. If not, it gets what is left at that band's turn, and `after`
    /// must change nothing.
    pub fn run(
        &self,
        plan: &mut Plan,
        vectors: &mut Vectors,
        before: impl Fn(&mut Plan, &Band, Region),
        after: impl Fn(&mut Plan, &Band, Region),
    ) -> Result<(), Error> {
        let mut bands = Vec::from_iter(&self.matrix.bands);
        if self.factor.half.transposed_if(self.transposed) == Half::Lower {
            bands.reverse();
        }
        let runs = Vec::from_iter(bands.chunk_by(|a, b| a.device() == b.device()));
        match self.transposed {
            true => self.by_inner_products(plan, vectors, &runs, before, after)?,
            false => self.by_outer_products(plan, vectors, &runs, before, after)?,
        }
        vectors.swap();
        Ok(())
    }

    /// Each band makes its answers from the earlier ones, so a run sends its own to all devices. They
    /// subtract what they have from their next runs, when those are 2, 4, 8 or more turns away.
    fn by_inner_products(
        &self,
        plan: &mut Plan,
        vectors: &mut Vectors,
        runs: &[Run],
        before: impl Fn(&mut Plan, &Band, Region),
        after: impl Fn(&mut Plan, &Band, Region),
    ) -> Result<(), Error> {
        let places = vectors.share(plan, self.matrix.devices())?;
        self.matrix.bands.iter().for_each(|band| before(plan, band, places[&band.device()][0]));
        let mut subtracted = vec![0; runs.len()];
        for (at, run) in runs.iter().enumerate() {
            let device = run[0].device();
            let [b, x] = places[&device];
            for band in *run {
                blas::substitute(plan, band, self.factor, true, [b, x], subtracted[at]);
                after(plan, band, x);
            }
            let changed = self.reach_of(run);
            let settled = self.count_from(run[run.len() - 1]);
            let others = places.iter().filter(|place| *place.0 != device);
            let targets = Vec::from_iter(others.map(|(_, [_, x])| x.columns(changed.clone())));
            plan.send(x.columns(changed), &targets)?;
            for (&other, &place) in &places {
                let distance = runs[at + 1..].iter().position(|next| next[0].device() == other);
                let is_due = |&it: &usize| it > 1 && (other == device || it.is_power_of_two());
                if let Some(next) = distance.map(|it| it + 1).filter(is_due).map(|it| at + it) {
                    let counts = std::mem::replace(&mut subtracted[next], settled)..settled;
                    subtract_known(plan, runs[next], place, self.far_columns(counts));
                }
            }
        }
        Ok(())
    }

    /// The answers that a run's turn may change.
    fn reach_of(&self, run: Run) -> Range<usize> {
        let [first, last] = [run[0], run[run.len() - 1]].map(|band| &band.rows);
        match self.factor.half {
            Half::Lower => first.start..last.end,
            Half::Upper => last.start..self.matrix.order().min(first.end + self.spill),
        }
    }

    /// Each band subtracts its share from the later right-hand sides, so the vectors visit the runs. Once
    /// they have left, its device makes the share of those that lie beyond its next turn, and adds it then.
    fn by_outer_products(
        &self,
        plan: &mut Plan,
        vectors: &mut Vectors,
        runs: &[Run],
        before: impl Fn(&mut Plan, &Band, Region),
        after: impl Fn(&mut Plan, &Band, Region),
    ) -> Result<(), Error> {
        let mut shares = BTreeMap::new();
        for (at, run) in runs.iter().enumerate() {
            let device = run[0].device();
            let [b, x] = vectors.visit(plan, device)?;
            if let Some(share) = shares.remove(&device) {
                plan.run(Convert::sum(share, b));
                plan.free(share);
            }
            let next = runs[at + 1..].iter().find(|next| next[0].device() == device);
            let far = next.map_or(0, |next| self.count_from(next[0]));
            for band in *run {
                before(plan, band, b);
                blas::substitute(plan, band, self.factor, false, [b, x], far);
                after(plan, band, x);
            }
            if far > 0 {
                vectors.visit(plan, runs[at + 1][0].device())?;
                let share = plan.allocate(device, x.dtype, x.height, x.width);
                for band in *run {
                    let [sum, block] =
                        [share, band.entries()].map(|it| it.columns(self.far_columns(0..far)));
                    blas::gemv(plan, Product::subtract(sum, x.columns(band.rows.clone()), block));
                }
                shares.insert(device, share);
            }
        }
        Ok(())
    }

    /// The columns from a band's own to the far edge, less those that the bands above it may move.
    fn count_from(&self, band: &Band) -> usize {
        match self.factor.half {
            Half::Lower => band.rows.end,
            Half::Upper => self.matrix.order().saturating_sub(band.rows.start + self.spill),
        }
    }

    /// Some columns, counted from the triangle's far edge towards the diagonal.
    fn far_columns(&self, counts: Range<usize>) -> Range<usize> {
        let order = self.matrix.order();
        match self.factor.half {
            Half::Lower => counts,
            Half::Upper => order - counts.end..order - counts.start,
        }
    }
}

/// Takes the share of the answers in some `columns` from a run's right-hand sides.
fn subtract_known(plan: &mut Plan, run: Run, [b, x]: [Region; 2], columns: Range<usize>) {
    for band in run.iter().filter(|_| !columns.is_empty()) {
        let [known, block] = [x, band.entries()].map(|it| it.columns(columns.clone()));
        blas::gemv(
            plan,
            Product::subtract(b.columns(band.rows.clone()), known, block.transposed()),
        );
    }
}
