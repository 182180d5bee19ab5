//! One block's corrections and verdicts.

use super::precise;
use super::rough::{self, LEAST_SLICED_ERROR};
use super::slab::{Scale, Slab};
use crate::linalg::blas::{self, WithAllOfA};
use crate::linalg::rhs::Rhs;
use crate::linalg::solver::Solver;
use crate::linalg::vectors::{Vectors, weight};
use crate::runtime::Halt;
use rowband_core::internal::accuracy::audit::Audit;
use rowband_core::internal::accuracy::refinement::MOST_STEPS;
use rowband_core::internal::accuracy::scaling::Scaling;
use rowband_core::internal::accuracy::{Quality, Stability, fraction, norm};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::kernels::measure::{Measure, from_magnitude_bits};
use rowband_core::internal::kernels::{convert::Convert, uncertainty::Uncertainty};
use rowband_core::internal::layout::Region;
use std::ops::Range;

/// While the unknowns' units differ by less than this, no term that underflows `f32` can matter to the
/// error bound: it is under 1e-38 of the largest, and the inverse of a block's matrix is under 1e13.
const EVEN_UNITS: f64 = 1e-15;

/// The rcond, times n^2, under which a block is polished. That of a random matrix is about 5, and it is
/// under this once in fifty times.
const POOR_CONDITION: f64 = 0.1;

/// The further steps that a block may always take on factors under `f64`.
const LEAST_PATIENCE: f64 = 6.0;

/// What the devices found of one column.
#[derive(Clone, Copy)]
struct Norms {
    residual: f64,
    normwise: f64,
    /// It is known once the magnitudes are.
    componentwise: f64,
    scaled_x: f64,
    /// The same in the user's units.
    x: f64,
}

fn worst(norms: &[Norms]) -> f64 {
    norm(norms.iter().map(|it| it.normwise))
}

/// Some columns, as rows of matrices on the device that keeps the first band of A.
pub struct Block<'a, 'b> {
    solver: &'a mut Solver<'b>,
    slab: &'a Slab<'a>,
    rhs: &'a Rhs,
    scaling: Scaling<'a>,
    columns: Range<usize>,
    scales: &'a [Scale],
    b: Region,
    x: Region,
    /// The residuals, and below them each |A| |x|.
    results: Region,
    units: Region,
    steps: usize,
}

impl<'a, 'b> Block<'a, 'b> {
    pub fn new(solver: &'a mut Solver<'b>, slab: &'a Slab, columns: Range<usize>) -> Self {
        let Slab { rhs, scaling, .. } = *slab;
        let home = solver.a.bands[0].device();
        let count = columns.len();
        let [b, x, results, units] = [count, count, 2 * count, 1]
            .map(|height| solver.plan.allocate(home, Dtype::F64, height, rhs.order));
        solver.plan.upload_values(self::units(scaling, rhs.order), units);
        slab.read(solver.plan, columns.clone(), b);
        let scales = slab.scales(columns.clone());
        Self { solver, slab, rhs, scaling, columns, scales, b, x, results, units, steps: 0 }
    }

    /// Gives the columns that are not settled, or nothing if one is worse than the `least`.
    pub fn settle(
        &mut self,
        least: Stability,
        rcond: f64,
        audit: &mut Audit,
    ) -> Result<Option<Vec<usize>>, Halt> {
        let norms = self.converge(rcond)?;
        let is_worse = |it: &Norms| self.rhs.standard.stability(it.normwise, 0.0) > least;
        if norms.iter().any(is_worse) { Ok(None) } else { self.judge(&norms, audit).map(Some) }
    }

    /// Does the device work of so many `steps`, and judges nothing.
    pub fn rehearse(&mut self, steps: usize) -> Result<(), Halt> {
        let ones = vec![Some(1.0); self.columns.len()];
        for left in (0..=steps).rev() {
            self.correct(self.residuals(), ones.clone())?;
            match left >= 2 && self.slices_residuals() {
                true => self.measure_residuals(rough::subtract_product)?,
                false => self.measure_residuals(blas::subtract_product)?,
            };
        }
        self.measure_narrow_magnitudes(ones).map(drop)
    }

    /// Puts the answers in the slab, and frees its own memory.
    pub fn finish(self) {
        let Self { solver: Solver { plan, .. }, slab, columns, b, x, results, units, .. } = self;
        slab.write(plan, columns, x);
        [b, x, results, units].into_iter().for_each(|region| plan.free(region));
    }

    fn residuals(&self) -> Region {
        self.results.rows(..self.columns.len())
    }

    fn magnitudes(&self) -> Region {
        self.results.rows(self.columns.len()..)
    }

    /// Corrects each until it has reached the goal or has stopped gaining, and finds the magnitudes
    /// unless it gives up.
    fn converge(&mut self, rcond: f64) -> Result<Vec<Norms>, Halt> {
        let standard = self.rhs.standard;
        self.correct(self.b, self.scales.iter().map(|scale| Some(scale.norm)).collect())?;
        if self.slices_residuals() {
            self.approach()?;
        } else if self.repays_polishing(rcond) {
            self.polish()?;
        }
        let mut norms = self.measure_residuals(blas::subtract_product)?;
        // Where a matrix has structure, the first answer may be better than a correction leaves it.
        let mut is_done = vec![false; norms.len()];
        let steps_before = self.steps;
        if norms.iter().any(|it| it.normwise <= standard.goal) {
            norms = self.measure_magnitudes(&norms)?;
            let is_good = |it: &Norms| {
                it.normwise <= standard.goal && it.componentwise <= standard.componentwise_limit
            };
            is_done = norms.iter().map(is_good).collect();
        }
        while is_done.contains(&false) && self.steps < MOST_STEPS {
            let open =
                norms.iter().zip(&is_done).map(|(it, is_done)| (!is_done).then_some(it.residual));
            self.correct(self.residuals(), open.collect())?;
            self.steps += 1;
            let before =
                std::mem::replace(&mut norms, self.measure_residuals(blas::subtract_product)?);
            if self.is_too_slow(worst(&before), worst(&norms)) {
                return Ok(norms);
            }
            for ((is_done, now), before) in is_done.iter_mut().zip(&norms).zip(before) {
                let gains = now.normwise < before.normwise / 2.0;
                *is_done |= now.normwise <= standard.goal || !gains;
            }
        }
        if self.steps > steps_before { self.measure_magnitudes(&norms) } else { Ok(norms) }
    }

    /// Whether `f64` factors would be there sooner than steps that each gain as the last did. They take
    /// 2/3 n^3 operations and then two steps, and a step takes 4 n^2 for each column.
    fn is_too_slow(&self, before: f64, now: f64) -> bool {
        let Rhs { order, width, standard, .. } = *self.rhs;
        let left = (now / standard.goal).ln() / (before / now).ln();
        self.solver.factors.first_band().dtype == Dtype::F32
            && standard.stability(now, 0.0) == Stability::Unstable
            && left > LEAST_PATIENCE.max(order as f64 / 6.0 / width as f64 + 2.0)
    }

    /// Whether the factors leave the first answers far from the goal, and sliced products are cheap.
    fn slices_residuals(&self) -> bool {
        let Solver { plan, a, factors } = &*self.solver;
        let repays = |device: usize| rough::repays_slicing(&plan.devices()[device], self.x.height);
        factors.first_band().dtype == Dtype::F32 && a.devices().into_iter().all(repays)
    }

    /// Corrects by sliced residuals, for as long as the next one should have digits enough.
    fn approach(&mut self) -> Result<(), Halt> {
        let mut last = 1.0;
        loop {
            let norms = self.measure_residuals(rough::subtract_product)?;
            let worst = worst(&norms);
            let is_far = |it: &Norms| it.normwise > LEAST_SLICED_ERROR;
            let open = norms.iter().map(|it| is_far(it).then_some(it.residual));
            self.correct(self.residuals(), open.collect())?;
            self.steps += 1;
            // The first error is about the square of the rate at which they then fall.
            let contraction = if self.steps == 1 { worst.sqrt() } else { worst / last };
            let goes_on = contraction < 0.5 && contraction * worst > LEAST_SLICED_ERROR;
            if !goes_on || self.is_too_slow(last, worst) {
                return Ok(());
            }
            last = worst;
        }
    }

    /// Whether the matrix loses clearly more digits than a random one, and one correction can restore them.
    fn repays_polishing(&self, rcond: f64) -> bool {
        let is_double = self.solver.factors.first_band().dtype == Dtype::F64;
        is_double && rcond * (self.rhs.order as f64).powi(2) < POOR_CONDITION
    }

    /// Corrects once by a precise residual.
    fn polish(&mut self) -> Result<(), Halt> {
        let norms = self.measure()?;
        let residuals = self.residuals();
        let Solver { plan, a, .. } = self.solver;
        let Region { buffer, height, width, .. } = self.x;
        let offsets = plan.allocate(buffer.device, Dtype::F64, 1, height);
        let parts = plan.allocate(buffer.device, Dtype::F64, 2 * height, width);
        let offset = |it: &Norms| precise::offset(it.scaled_x, width);
        plan.upload_values(norms.iter().map(offset).collect(), offsets);
        plan.run(Convert::high_part(offsets, self.x, parts.rows(..height)));
        plan.run(Convert::low_part(offsets, self.x, parts.rows(height..)));
        plan.run(Convert::copy(self.b, residuals));
        blas::everywhere(plan, a, parts, residuals, precise::subtract_product)?;
        [offsets, parts].into_iter().for_each(|region| plan.free(region));
        self.steps += 1;
        self.correct(residuals, vec![Some(1.0); height])
    }

    /// x += (inverse of A) `residuals`, for the columns whose residuals' `norms` are given.
    fn correct(&mut self, residuals: Region, norms: Vec<Option<f64>>) -> Result<(), Halt> {
        let band = self.solver.factors.first_band();
        let weights = self.upload_weights(norms, band.dtype);
        let Solver { plan, factors, .. } = self.solver;
        let Region { height, width, buffer, .. } = residuals;
        let mut vectors = Vectors::zeros(plan, buffer.device, height, band);
        let narrowed = vectors.visit(plan, buffer.device)?[0].columns(..width);
        plan.run(Convert::scale(weights.rows(..1), residuals, narrowed));
        factors.solve(plan, &mut vectors, false)?;
        let corrections = vectors.visit(plan, buffer.device)?[0].columns(..width);
        plan.run(Convert::add(weights.rows(1..), corrections, self.x));
        vectors.free(plan);
        plan.free(weights);
        Ok(())
    }

    /// A row of the factors that fit vectors of these `norms` into `dtype`, and a row of those that
    /// restore them. Both are zero where there is no norm.
    fn upload_weights(&mut self, norms: Vec<Option<f64>>, dtype: Dtype) -> Region {
        let weights = norms.iter().map(|norm| norm.map(|norm| weight(norm, dtype)));
        let reciprocals = weights.clone().map(|weight| weight.map(f64::recip));
        let both = reciprocals.chain(weights).map(Option::unwrap_or_default).collect();
        let weights = self.solver.plan.allocate(self.x.buffer.device, Dtype::F64, 2, norms.len());
        self.solver.plan.upload_values(both, weights);
        weights
    }

    /// In `f32`, unless that leaves some column's componentwise error in doubt.
    fn measure_magnitudes(&mut self, norms: &[Norms]) -> Result<Vec<Norms>, Halt> {
        let Rhs { order, standard, .. } = *self.rhs;
        if units(self.scaling, order).iter().all(|&unit| unit > EVEN_UNITS) {
            let x_norms = norms.iter().map(|it| Some(it.scaled_x)).collect();
            let narrow = self.measure_narrow_magnitudes(x_norms)?;
            let most_rounding = 1.0 + (order + 2) as f64 * Dtype::F32.roundoff();
            if narrow
                .iter()
                .all(|it| most_rounding * it.componentwise <= standard.componentwise_limit)
            {
                return Ok(narrow);
            }
        }
        blas::everywhere(
            self.solver.plan,
            self.solver.a,
            self.x,
            self.magnitudes(),
            blas::magnitudes,
        )?;
        self.measure()
    }

    fn measure_narrow_magnitudes(&mut self, x_norms: Vec<Option<f64>>) -> Result<Vec<Norms>, Halt> {
        let weights = self.upload_weights(x_norms, Dtype::F32);
        let magnitudes = self.magnitudes();
        let Solver { plan, a, .. } = self.solver;
        let Region { buffer, height, width, .. } = self.x;
        let [x, sums] = [(); 2].map(|()| plan.allocate(buffer.device, Dtype::F32, height, width));
        plan.run(Convert::scale(weights.rows(..1), self.x, x));
        blas::everywhere(plan, a, x, sums, rough::magnitudes)?;
        plan.run(Convert::scale(weights.rows(1..), sums, magnitudes));
        [weights, x, sums].into_iter().for_each(|region| plan.free(region));
        self.measure()
    }

    fn measure_residuals(&mut self, product: WithAllOfA) -> Result<Vec<Norms>, Halt> {
        let residuals = self.residuals();
        let Solver { plan, a, .. } = self.solver;
        plan.run(Convert::copy(self.b, residuals));
        blas::everywhere(plan, a, self.x, residuals, product)?;
        self.measure()
    }

    fn measure(&mut self) -> Result<Vec<Norms>, Halt> {
        let Self { x, b, results, units, scaling, .. } = *self;
        let plan = &mut *self.solver.plan;
        let norms = plan.allocate(x.buffer.device, Dtype::U32, x.height, 4);
        plan.run(Measure { x, b, results, units, negligible: scaling.negligible(0.0), norms });
        let pending = plan.download(norms)?;
        plan.free(norms);
        let mut bits = plan.receive(pending)?;
        let of_column = |(bits, b): (&[u32; 4], &Scale)| {
            let [residual, scaled_x, x, componentwise] = bits.map(from_magnitude_bits);
            let size = scaling.norm * scaled_x + b.norm;
            let normwise = if size.is_finite() { fraction(residual, size) } else { f64::INFINITY };
            Norms { residual, normwise, componentwise, scaled_x, x }
        };
        Ok(bits.values_mut().iter().zip(self.scales).map(of_column).collect())
    }

    /// Whether an answer is stable, and so far within its type's range that delivery only rounds it.
    fn is_settled(&self, norms: &Norms, b: Scale) -> bool {
        let range = if self.rhs.standard.part == Dtype::F32 { 1e-30..1e38 } else { 1e-280..1e308 };
        let is_in_range = range.contains(&self.scaling.unscale_norm(norms.x, b.shift));
        let stability = self.rhs.standard.stability(norms.normwise, norms.componentwise);
        let is_zero = b.norm == 0.0 && norms.residual == 0.0;
        stability == Stability::Componentwise && (is_zero || is_in_range && norms.x > 1e-280)
    }

    /// Puts the settled columns in the `audit`, and gives the others.
    fn judge(&mut self, norms: &[Norms], audit: &mut Audit) -> Result<Vec<usize>, Halt> {
        let Self { rhs, scaling, steps, .. } = *self;
        let (settled, open): (Vec<_>, Vec<_>) =
            (0..norms.len()).partition(|&at| self.is_settled(&norms[at], self.scales[at]));
        self.admit_weights(audit, norms, &settled)?;

        let mut rounded = norms.to_vec();
        if rhs.standard.part == Dtype::F32 {
            self.solver.plan.run(Convert::round(self.x));
            rounded = self.measure_residuals(blas::subtract_product)?;
        }
        for &at in &settled {
            let Norms { normwise, componentwise, .. } = rounded[at];
            let quality = Quality { steps, normwise, componentwise, ..Quality::PERFECT };
            let x_norm = scaling.unscale_norm(norms[at].x, self.scales[at].shift);
            audit.admit(quality, norms[at].componentwise, x_norm);
        }
        Ok(open.into_iter().map(|at| self.columns.start + at).collect())
    }

    /// Gives the audit the largest uncertainty in each row, relative to x, among the `settled`.
    fn admit_weights(
        &mut self,
        audit: &mut Audit,
        norms: &[Norms],
        settled: &[usize],
    ) -> Result<(), Halt> {
        let Self { b, results, .. } = *self;
        let plan = &mut *self.solver.plan;
        let mut reciprocals = vec![0.0; b.height];
        for &at in settled.iter().filter(|&&at| norms[at].x > 0.0) {
            reciprocals[at] = norms[at].x.recip();
        }
        let weights = plan.allocate(b.buffer.device, Dtype::F64, 1, b.height);
        let largest = plan.allocate(b.buffer.device, Dtype::U32, 1, b.width);
        plan.upload_values(reciprocals, weights);
        plan.run(Uncertainty { b, results, weights, largest });
        let pending = plan.download(largest)?;
        [weights, largest].into_iter().for_each(|region| plan.free(region));
        let mut bits = plan.receive(pending)?;
        audit.admit_weights(bits.values_mut().iter().copied().map(from_magnitude_bits));
        Ok(())
    }
}

/// The factor that gives each entry of a scaled x the user's units.
pub fn units(scaling: Scaling, order: usize) -> Vec<f64> {
    (0..order).map(|column| scaling.in_user_units(1.0, column)).collect()
}
