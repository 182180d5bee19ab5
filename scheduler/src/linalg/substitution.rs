//! Divides vectors by a triangle of a band matrix, on any number of devices.
//!
//! The vectors visit each run of bands that lie together, in turn. While they are away, its device
//! does the far part of its products: that with the columns which the visits in between leave alone.
//! So only the blocks near the diagonal wait for each other.

use super::blas::{self, Factor};
use super::matrix::{Band, BandMatrix, Vectors};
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

impl Division<'_> {
    /// `before` gets what is left of the right-hand sides before each band's turn, and `after` the
    /// answers so far. Unless this is `transposed`, those are read again, and `after` must not change them.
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
        let mut sums = BTreeMap::new();
        let mut last_x = None;
        for (at, run) in runs.iter().enumerate() {
            let [b, x] = vectors.visit(plan, run[0].device())?;
            if let Some(x) = last_x.replace(x) {
                sums.extend(
                    self.work_ahead(plan, &runs[at - 1..], x).map(|it| (x.buffer.device, it)),
                );
            }
            let sum: Option<Region> = sums.remove(&run[0].device());
            let add = |plan: &mut Plan, columns: Range<usize>| {
                sum.inspect(|sum| {
                    plan.run(Convert::sum(sum.columns(columns.clone()), b.columns(columns)))
                });
            };
            if !self.transposed {
                add(plan, 0..b.width);
            }
            for band in *run {
                before(plan, band, b);
                if self.transposed {
                    add(plan, band.rows.clone());
                }
                blas::substitute(plan, band, self.factor, self.transposed, [b, x], self.far(band));
                after(plan, band, x);
            }
            sum.inspect(|&sum| plan.free(sum));
        }
        vectors.swap();
        Ok(())
    }

    /// The columns of a band from its device's nearest other run on, away from the diagonal.
    fn far(&self, band: &Band) -> Range<usize> {
        let order = self.matrix.order();
        let is_own = |other: &&Band| other.device() == band.device();
        let (above, below) =
            self.matrix.bands.split_at(band.rows.start / self.matrix.bands[0].rows.len());
        match self.factor.half {
            Half::Lower => {
                0..above.iter().rev().skip_while(is_own).find(is_own).map_or(0, |it| it.rows.end)
            }
            Half::Upper => {
                let next = below.iter().skip_while(is_own).find(is_own);
                next.map_or(order, |it| order.min(it.rows.start + self.spill))..order
            }
        }
    }

    /// Once the vectors have left the first of the `runs`, with the answers `x` so far: what its device
    /// is to add to the right-hand sides at their next visit.
    fn work_ahead(&self, plan: &mut Plan, runs: &[&[&Band]], x: Region) -> Option<Region> {
        let next = runs[1..].iter().find(|run| run[0].device() == x.buffer.device)?;
        let run = if self.transposed { next } else { &runs[0] };
        let far = Some(self.far(run[0])).filter(|far| !far.is_empty())?;
        let sum = plan.allocate(x.buffer.device, x.dtype, x.height, x.width);
        for band in *run {
            let block = band.entries().columns(far.clone());
            let (to, from, block) = match self.transposed {
                true => (band.rows.clone(), far.clone(), block.transposed()),
                false => (far.clone(), band.rows.clone(), block),
            };
            blas::gemv(plan, Product::subtract(sum.columns(to), x.columns(from), block));
        }
        Some(sum)
    }
}
