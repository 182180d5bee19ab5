//! Cholesky's method by row bands: A = R' R, from the upper triangle, with no pivoting.

use super::blas::{self, Factor, distinct, middle, syrk, trsm};
use super::factorisation::{Factorisation, Pivots};
use super::fetch::diagonal;
use super::matrix::{Band, BandMatrix, Upper};
use super::packing::Packing;
use super::placement::Placement;
use super::residence::Residence;
use super::substitution::divide;
use super::sweep::{Progress, Steps, sweep};
use super::vectors::Vectors;
use crate::runtime::{Halt, Pending, Plan};
use rowband_core::internal::accuracy::determinant::Determinant;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::form::Half;
use rowband_core::internal::kernels::cholesky::{self as kernel, Breakdown, SIDE};
use rowband_core::internal::kernels::complex::Expand;
use rowband_core::internal::layout::Region;
use std::collections::{BTreeMap, VecDeque};

const R: Factor = Factor { half: Half::Upper, is_unit: false };

pub struct Cholesky {
    factors: BandMatrix,
    progress: Progress,
    watch: Watch,
}

impl Factorisation for Cholesky {
    fn factor(plan: &mut Plan, a: &BandMatrix, placement: &Placement) -> Result<Self, Halt> {
        let residence = Residence::new(plan, a, placement);
        let packing = |device| {
            Some((device, Packing::new(plan, device, &residence.working, placement.rung)?))
        };
        let packings = placement.team().into_iter().filter_map(packing).collect();
        let mut workspace =
            Workspace { packings, is_complex: a.is_complex, watch: Watch::default() };
        let (mut factors, progress) = sweep(plan, placement, residence, &mut workspace)?;
        if workspace.watch.found.is_none() {
            blas::invert_diagonals(plan, &mut factors, &[R]);
        }
        workspace.packings.into_values().for_each(|packing| packing.free(plan));
        Ok(Self { factors, progress, watch: workspace.watch })
    }

    fn finish(&mut self, plan: &mut Plan) -> Result<Pivots, Halt> {
        std::mem::take(&mut self.progress).follow(plan)?;
        Ok(self.watch.first_breakdown(plan, 0)?.map_or(Pivots::Sound, Pivots::NotPositive))
    }

    fn first_band(&self) -> Region {
        self.factors.bands[0].store
    }

    /// As rows, x = b / R / R', for A and its transpose alike.
    fn solve(&self, plan: &mut Plan, vectors: &mut Vectors, _: bool) -> Result<(), Halt> {
        divide(plan, vectors, &self.factors, R, false)?;
        Ok(divide(plan, vectors, &self.factors, R, true)?)
    }

    fn determinant(&self, plan: &mut Plan) -> Result<Determinant, Halt> {
        Ok(Determinant::of(diagonal(plan, &self.factors)?.repeat(2)))
    }

    fn root(&self) -> Option<&BandMatrix> {
        Some(&self.factors)
    }

    fn stabilise(&mut self, plan: &mut Plan) -> bool {
        self.factors.free_inverses(plan)
    }

    fn free(self: Box<Self>, plan: &mut Plan) {
        self.factors.free(plan);
    }
}

/// Each band's word on its pivots, on its way to the host.
#[derive(Default)]
struct Watch {
    words: VecDeque<Pending>,
    found: Option<Breakdown>,
}

impl Watch {
    /// Waits for all words but the `latest` few.
    fn first_breakdown(
        &mut self,
        plan: &mut Plan,
        latest: usize,
    ) -> Result<Option<Breakdown>, Halt> {
        for word in self.words.drain(..self.words.len().saturating_sub(latest)) {
            self.found = self.found.or(Breakdown::of(plan.receive(word)?.values_mut()[0]));
        }
        Ok(self.found)
    }
}

struct Workspace {
    /// By device.
    packings: BTreeMap<usize, Packing>,
    is_complex: bool,
    watch: Watch,
}

impl Workspace {
    /// Factors some rows, given from their diagonal on, by halves.
    fn factor_rows(&self, plan: &mut Plan, rows: Region, breakdown: Region) {
        if rows.height == SIDE {
            // R11' R11 = A11;  R12' = A12' / R11
            let square = rows.columns(..SIDE);
            plan.run(kernel::Cholesky { square: distinct(square, self.is_complex), breakdown });
            if self.is_complex {
                return plan.run(Expand { strip: rows, diagonal: 0, phases: None });
            }
            let rest = Some(rows.columns(SIDE..).transposed()).filter(|rest| !rest.is_empty());
            return trsm(plan, rest.map(|rest| (rest, R.of(square))));
        }
        let cut = middle(rows.height);
        let top = rows.rows(..cut);
        let bottom = rows.rows(cut..).columns(cut..);
        self.factor_rows(plan, top, breakdown);
        // A22 -= R12' R12
        let packing = self.packings.get(&rows.buffer.device);
        let packing = packing.filter(|it| it.pays(distinct(bottom, self.is_complex).height, cut));
        syrk(plan, &[bottom], top.columns(cut..), self.is_complex, packing);
        self.factor_rows(plan, bottom, breakdown);
    }
}

impl Steps for Workspace {
    fn factor(&mut self, plan: &mut Plan, band: &Band) -> Result<(), Halt> {
        let word = plan.allocate(band.device(), Dtype::U32, 1, 1);
        self.factor_rows(plan, band.entries().columns(band.rows.start..), word);
        self.watch.words.push_back(plan.download(word)?);
        plan.free(word);
        Ok(())
    }

    /// The latest band is not waited for, so that the devices always have work.
    fn has_failed(&mut self, plan: &mut Plan) -> Result<bool, Halt> {
        Ok(self.watch.first_breakdown(plan, 1)?.is_some())
    }

    /// A22 -= R12' R12
    fn update(&mut self, plan: &mut Plan, factored: &Upper, below: &[&Band]) -> Result<(), Halt> {
        let blocks: Vec<_> =
            below.iter().map(|band| band.entries().columns(band.rows.start..)).collect();
        let factor = factored.entries_from(below[0].rows.start);
        syrk(plan, &blocks, factor, self.is_complex, self.packings.get(&below[0].device()));
        Ok(())
    }
}
