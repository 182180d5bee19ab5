//! The kernel of batches, for members too small to fill a vector register by themselves.

use super::lanes::Lanes;
use super::members::{Errors, Members};
use crate::devices::heap::Claim;
use pulp::{Simd, WithSimd};
use rowband_core::internal::accuracy::{ROUNDOFF, fraction, norm};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::element::Real;
use rowband_core::internal::form::Place;
use rowband_core::internal::kernels::batch::SolveBatch;
use rowband_core::internal::layout::{Memory, View};
use rowband_core::internal::with_real;
use std::ops::Range;

/// The most equations for which an inverse, with three times the work of the reference code's factors, is
/// still the faster. With AVX2 it takes an eighth of their time at 2, half at 16, and 0.85 at 40.
const MOST_EQUATIONS: usize = 40;

pub fn suits(batch: &SolveBatch) -> bool {
    batch.order / batch.form.parts() <= MOST_EQUATIONS
}

pub fn solve(claim: Claim, shares: usize) {
    let batch: &SolveBatch = claim.kernel_as();
    claim.run_parts(shares, |memory, members| {
        pulp::Arch::new().dispatch(Share { batch, memory, members })
    });
}

/// One thread's members.
struct Share<'a> {
    batch: &'a SolveBatch,
    memory: &'a dyn Memory,
    members: Range<usize>,
}

impl WithSimd for Share<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        with_real!(self.batch.rhs.dtype, T => match self.batch.form.is_complex {
            true => self.solve::<S, T, 2>(simd),
            false => self.solve::<S, T, 1>(simd),
        })
    }
}

impl Share<'_> {
    #[inline(always)]
    fn solve<S: Simd, T: Real, const PARTS: usize>(&self, simd: S) {
        let SolveBatch { order, form, pivoting, matrices, rhs, verdicts, .. } = *self.batch;
        let [matrices, rhs] = [matrices, rhs].map(|region| self.memory.view::<T>(region));
        let verdicts = self.memory.view::<f32>(verdicts);
        let side = order / PARTS;
        // Each part of each entry, by rows, lies in an even column of the real matrix.
        let place = |at| form.locate(at / order * PARTS + at % PARTS, at % order / PARTS * PARTS);
        let places: Vec<Option<Place>> = (0..side * order).map(place).collect();
        let mut all = Members::<S, PARTS>::new(simd, side);
        let mut worst = vec![[0.0; 3]; Lanes::<S>::COUNT];
        // Lanes that are left over at the end do again what they did before, and are not read.
        for first in self.members.clone().step_by(Lanes::<S>::COUNT) {
            let members = first..self.members.end.min(first + Lanes::<S>::COUNT);
            for (lane, member) in members.clone().enumerate() {
                let stored = matrices.row_cells(member);
                let read = |it: Place| it.entry(stored[it.row * order + it.column].get().into());
                for (real, place) in all.matrix.as_flattened_mut().iter_mut().zip(&places) {
                    *real.at(lane) = place.map_or(0.0, read);
                }
            }
            all.factor(pivoting);
            worst.fill([0.0; 3]);
            for column in 0..self.batch.rhs.width / order {
                self.solve_column(&mut all, (rhs, members.clone(), column), &mut worst);
            }
            for (lane, member) in members.enumerate() {
                let [normwise, componentwise, error] = worst[lane];
                let condition = all.condition.get(lane);
                let is_settled = normwise < 1.0 && condition < self.batch.condition_limit();
                let figures = [normwise, componentwise, error, 1.0 / condition];
                let verdict = if is_settled { figures } else { [1.0; 4] };
                verdicts.set_row(member, verdict.into_iter().map(f32::of));
            }
        }
    }

    /// Replaces a column of each member's B by that of X, and counts it among the member's `worst`
    /// figures. The first of those becomes 1 if the answer is not good enough.
    #[inline(always)]
    fn solve_column<S: Simd, T: Real, const PARTS: usize>(
        &self,
        all: &mut Members<S, PARTS>,
        (rhs, members, column): (View<T>, Range<usize>, usize),
        worst: &mut [[f64; 3]],
    ) {
        let SolveBatch { order, standard, .. } = *self.batch;
        let width = self.batch.rhs.width / order;
        let index = |row: usize| (row / PARTS * width + column) * PARTS + row % PARTS;
        for (lane, member) in members.clone().enumerate() {
            let stored = rhs.row_cells(member);
            for (row, real) in all.given.as_flattened_mut().iter_mut().enumerate() {
                *real.at(lane) = stored[index(row)].get().into();
            }
        }
        let Errors { mut normwise, mut componentwise, size } = all.solve();
        for (lane, member) in members.clone().enumerate() {
            let stored = rhs.row_cells(member);
            let mut x_norm = 0.0;
            for (row, x) in all.x.as_flattened_mut().iter_mut().enumerate() {
                let scale = all.column_scales[row / PARTS].get(lane);
                let delivered = T::of(x.get(lane) * scale);
                stored[index(row)].set(delivered);
                x_norm = norm([x_norm, delivered.into()]);
                if T::DTYPE == Dtype::F32 {
                    *x.at(lane) = delivered.into() / scale;
                }
            }
            let condition = fraction(all.sensitivity.get(lane) * size.get(lane), x_norm);
            let is_good = normwise.get(lane) < standard.normwise_limit
                && componentwise.get(lane) < standard.componentwise_limit
                && condition < self.batch.condition_limit();
            let [verdict, _, error] = &mut worst[lane];
            *verdict = if is_good { *verdict } else { 1.0 };
            *error = error.max(condition * (componentwise.get(lane) + ROUNDOFF));
        }
        if T::DTYPE == Dtype::F32 {
            Errors { normwise, componentwise, .. } = all.measure();
        }
        for (lane, [verdict, most, _]) in worst.iter_mut().enumerate() {
            // Mere rounding to `f32` stays under two of its roundoffs, unless x has left its range.
            let is_in_range = componentwise.get(lane) < 2.0 * Dtype::F32.roundoff();
            *verdict = verdict.max(if is_in_range { normwise.get(lane) } else { 1.0 });
            *most = most.max(componentwise.get(lane));
        }
    }
}
