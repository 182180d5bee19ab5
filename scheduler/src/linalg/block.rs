//! Refines a block of many right-hand sides where A lies. Solves and residuals are products, and
//! only norms come back before the answers do.
//!
//! It takes the common case only. A column that needs more than plain corrections, or whose x is near
//! the ends of its type's range, is left unsettled.

use super::blas;
use super::matrix::{Vectors, weight};
use super::rhs::{Request, Rhs};
use super::solver::Solver;
use crate::host::{HostBuffer, Readback};
use crate::report::Error;
use crate::runtime::Halt;
use rayon::prelude::*;
use rowband_core::internal::accuracy::audit::Audit;
use rowband_core::internal::accuracy::refinement::MOST_STEPS;
use rowband_core::internal::accuracy::scaling::Scaling;
use rowband_core::internal::accuracy::{Quality, Stability, fraction, norm_of};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::kernels::measure::{Measure, from_magnitude_bits};
use rowband_core::internal::kernels::{convert::Convert, uncertainty::Uncertainty};
use rowband_core::internal::layout::Region;
use std::sync::Arc;

/// Settles what it can of the columns, and gives the others. It gives nothing if some answer is
/// worse than the request allows.
pub fn settle(
    solver: &mut Solver,
    request: Request,
    audit: &mut Audit,
    x: &mut HostBuffer,
) -> Result<Option<Vec<usize>>, Halt> {
    let Request { rhs, scaling, least, .. } = request;
    let mut blocks = blocks(request);
    // The first block is the largest, so that the later ones fit in the memory of earlier ones.
    let mut gather = |spare| {
        blocks.next().map(|columns| Scaled::gather(rhs, scaling, columns, spare)).transpose()
    };
    let mut open = Vec::new();
    let mut next = gather(None)?;
    let mut answered: Option<Scaled> = None;
    while let Some(scaled) = next {
        // The host turns the last block and the next while the devices work on this one. It waits for
        // the upload, whose copying would otherwise queue behind that work.
        let block = Block::upload(solver, rhs, scaling, scaled)?;
        let (settled, gathered) = std::thread::scope(|scope| {
            let host =
                scope.spawn(|| gather(answered.take().map(|it| it.scatter(rhs, scaling, x))));
            (block.settle(least, audit), host.join())
        });
        let Some((answers, unsettled)) = settled? else { return Ok(None) };
        next = gathered.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        answered = Some(answers);
        open.extend(unsettled);
    }
    if let Some(answers) = answered {
        answers.scatter(rhs, scaling, x);
    }
    Ok(Some(open))
}

/// Does the device work of a [`settle`] of so many `steps`, for simulated devices.
pub fn rehearse(solver: &mut Solver, request: Request, steps: usize) -> Result<(), Halt> {
    let Request { rhs, scaling, .. } = request;
    for columns in blocks(request) {
        let vectors = HostBuffer::new(columns.len() * rhs.order * size_of::<f64>());
        let scales = vec![(0, 1.0); columns.len()];
        let scaled = Scaled { columns, scales, vectors: vectors.map_err(Error::from)? };
        let mut block = Block::upload(solver, rhs, scaling, scaled)?;
        for _ in 0..=steps {
            block.correct(block.residuals(), vec![Some(1.0); columns.len()])?;
            block.measure_residuals()?;
        }
        block.measure_magnitudes()?;
        block.finish(true)?;
    }
    Ok(())
}

/// The columns, in blocks of nearly one size.
fn blocks(Request { rhs, columns, block, .. }: Request<'_>) -> impl Iterator<Item = &[usize]> {
    columns.chunks(rhs.width.div_ceil(rhs.width.div_ceil(block)))
}

/// Whether the sizes of the unknowns are near enough for norms in the user's units.
pub fn suits(scaling: Scaling, order: usize) -> bool {
    units(scaling, order).iter().all(|&unit| unit > 1e-150)
}

/// Some columns of the equilibrated B or X, one after another on the host.
struct Scaled<'a> {
    columns: &'a [usize],
    /// Each scaled b's shift and norm.
    scales: Vec<(i32, f64)>,
    vectors: HostBuffer,
}

impl<'a> Scaled<'a> {
    fn gather(
        rhs: &Rhs,
        scaling: Scaling,
        columns: &'a [usize],
        spare: Option<HostBuffer>,
    ) -> Result<Self, Error> {
        let length = columns.len() * rhs.order;
        let mut vectors = spare.map_or_else(|| HostBuffer::new(length * size_of::<f64>()), Ok)?;
        let values = &mut vectors.values_mut()[..length];
        rhs.gather(columns, values);
        let scale = |b: &mut [f64]| (scaling.scale_rhs(b), norm_of(b));
        let scales = values.par_chunks_mut(rhs.order).map(scale).collect();
        Ok(Self { columns, scales, vectors })
    }

    /// Gives its memory back.
    fn scatter(mut self, rhs: &Rhs, scaling: Scaling, x: &mut HostBuffer) -> HostBuffer {
        let answers = &*self.vectors.values_mut::<f64>();
        rhs.scatter(x, self.columns, |at, row| {
            scaling.unscale(answers[at * rhs.order + row], row, self.scales[at].0)
        });
        self.vectors
    }
}

/// What the devices found of one column.
#[derive(Clone, Copy)]
struct Norms {
    residual: f64,
    normwise: f64,
    /// It is known once the magnitudes are.
    componentwise: f64,
    /// That of the scaled x, in the user's units.
    x: f64,
}

/// Some columns, as rows of matrices on the device that keeps the first band of A.
struct Block<'a, 'b, 'c> {
    solver: &'a mut Solver<'b>,
    rhs: &'a Rhs,
    scaling: Scaling<'a>,
    columns: &'c [usize],
    scales: Vec<(i32, f64)>,
    /// Where B came from, and X goes.
    on_host: Arc<Readback>,
    b: Region,
    x: Region,
    /// The residuals, and below them each |A| |x|.
    results: Region,
    units: Region,
    steps: usize,
}

impl<'a, 'b, 'c> Block<'a, 'b, 'c> {
    fn upload(
        solver: &'a mut Solver<'b>,
        rhs: &'a Rhs,
        scaling: Scaling<'a>,
        Scaled { columns, scales, vectors }: Scaled<'c>,
    ) -> Result<Self, Halt> {
        let home = solver.a.bands[0].device();
        let count = columns.len();
        let [b, x, results, units] = [count, count, 2 * count, 1]
            .map(|height| solver.plan.allocate(home, Dtype::F64, height, rhs.order));
        let on_host = Arc::new(Readback::from(vectors));
        solver.plan.upload_from(on_host.clone(), b);
        solver.plan.upload_values(self::units(scaling, rhs.order), units);
        solver.plan.drain()?;
        Ok(Self { solver, rhs, scaling, columns, scales, on_host, b, x, results, units, steps: 0 })
    }

    /// Gives the answers, and the columns that are not settled.
    fn settle(
        mut self,
        least: Stability,
        audit: &mut Audit,
    ) -> Result<Option<(Scaled<'c>, Vec<usize>)>, Halt> {
        let norms = self.converge()?;
        let is_worse = |it: &Norms| self.rhs.standard.stability(it.normwise, 0.0) > least;
        let open = if norms.iter().any(is_worse) { None } else { Some(self.judge(&norms, audit)?) };
        Ok(self.finish(open.is_some())?.zip(open))
    }

    /// Frees its memory on the device, and gives the answers if they `are_wanted`.
    fn finish(self, are_wanted: bool) -> Result<Option<Scaled<'c>>, Halt> {
        let Self { solver: Solver { plan, .. }, columns, scales, b, x, results, units, .. } = self;
        let answers = are_wanted.then(|| plan.download_to(x, self.on_host));
        [b, x, results, units].into_iter().for_each(|region| plan.free(region));
        let vectors = answers.map(|answers| plan.receive(answers)).transpose()?;
        Ok(vectors.map(|vectors| Scaled { columns, scales, vectors }))
    }

    fn residuals(&self) -> Region {
        self.results.rows(..self.columns.len())
    }

    /// Corrects each until it has reached the goal or has stopped gaining, and finds the magnitudes.
    fn converge(&mut self) -> Result<Vec<Norms>, Halt> {
        let standard = self.rhs.standard;
        self.correct(self.b, self.scales.iter().map(|scale| Some(scale.1)).collect())?;
        let mut norms = self.measure_residuals()?;
        // Where a matrix has structure, the first answer may be better than a correction leaves it.
        let mut is_done = vec![false; norms.len()];
        if norms.iter().any(|it| it.normwise <= standard.goal) {
            norms = self.measure_magnitudes()?;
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
            let before = std::mem::replace(&mut norms, self.measure_residuals()?);
            for ((is_done, now), before) in is_done.iter_mut().zip(&norms).zip(before) {
                let gains = now.normwise < before.normwise / 2.0;
                *is_done |= now.normwise <= standard.goal || !gains;
            }
        }
        if self.steps > 0 { self.measure_magnitudes() } else { Ok(norms) }
    }

    /// x += (inverse of A) `residuals`, for the columns whose residuals' `norms` are given.
    fn correct(&mut self, residuals: Region, norms: Vec<Option<f64>>) -> Result<(), Halt> {
        let Solver { plan, factors, .. } = self.solver;
        let Region { height, width, buffer, .. } = residuals;
        let band = factors.first_band();
        let weights = norms.iter().map(|norm| norm.map(|norm| weight(norm, band.dtype)));
        let reciprocals = weights.clone().map(|weight| weight.map(f64::recip));
        let both = reciprocals.chain(weights).map(Option::unwrap_or_default).collect();
        let weights = plan.allocate(buffer.device, Dtype::F64, 2, height);
        plan.upload_values(both, weights);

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

    fn measure_magnitudes(&mut self) -> Result<Vec<Norms>, Halt> {
        let magnitudes = self.results.rows(self.columns.len()..);
        blas::everywhere(self.solver.plan, self.solver.a, self.x, magnitudes, blas::magnitudes)?;
        self.measure()
    }

    fn measure_residuals(&mut self) -> Result<Vec<Norms>, Halt> {
        let residuals = self.residuals();
        let Solver { plan, a, .. } = self.solver;
        plan.run(Convert::copy(self.b, residuals));
        blas::everywhere(plan, a, self.x, residuals, blas::subtract_product)?;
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
        let of_column = |(bits, &(_, b)): (&[u32; 4], &(i32, f64))| {
            let [residual, scaled_x, x, componentwise] = bits.map(from_magnitude_bits);
            let size = scaling.norm * scaled_x + b;
            let normwise = if size.is_finite() { fraction(residual, size) } else { f64::INFINITY };
            Norms { residual, normwise, componentwise, x }
        };
        Ok(bits.values_mut().iter().zip(&self.scales).map(of_column).collect())
    }

    /// Whether an answer is stable, and so far within its type's range that delivery only rounds it.
    fn is_settled(&self, norms: &Norms, (shift, b_norm): (i32, f64)) -> bool {
        let range = if self.rhs.standard.part == Dtype::F32 { 1e-30..1e38 } else { 1e-280..1e308 };
        let is_in_range = range.contains(&self.scaling.unscale_norm(norms.x, shift));
        let stability = self.rhs.standard.stability(norms.normwise, norms.componentwise);
        let is_zero = b_norm == 0.0 && norms.residual == 0.0;
        stability == Stability::Componentwise && (is_zero || is_in_range && norms.x > 1e-280)
    }

    /// Puts the settled columns in the `audit`, and gives the others.
    fn judge(&mut self, norms: &[Norms], audit: &mut Audit) -> Result<Vec<usize>, Halt> {
        let Self { rhs, scaling, columns, steps, .. } = *self;
        let (settled, open): (Vec<_>, Vec<_>) =
            (0..columns.len()).partition(|&at| self.is_settled(&norms[at], self.scales[at]));
        self.admit_weights(audit, norms, &settled)?;

        let mut rounded = norms.to_vec();
        if rhs.standard.part == Dtype::F32 {
            self.solver.plan.run(Convert::round(self.x));
            rounded = self.measure_residuals()?;
        }
        for &at in &settled {
            let Norms { normwise, componentwise, .. } = rounded[at];
            let quality = Quality { steps, normwise, componentwise, ..Quality::PERFECT };
            let x_norm = scaling.unscale_norm(norms[at].x, self.scales[at].0);
            audit.admit(quality, norms[at].componentwise, x_norm);
        }
        Ok(open.into_iter().map(|at| columns[at]).collect())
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

fn units(scaling: Scaling, order: usize) -> Vec<f64> {
    (0..order).map(|column| scaling.in_user_units(1.0, column)).collect()
}
