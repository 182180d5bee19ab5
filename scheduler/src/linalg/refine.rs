//! Iterative refinement of many right-hand sides at once, with any factors.
//!
//! `accuracy::refinement` steers each of them, and `accuracy::audit` judges them all.

use super::condition::{Condition, Estimate};
use super::gmres::Gmres;
use super::placement::MOST_RHS;
use super::solver::Solver;
use crate::runtime::Halt;
use rayon::prelude::*;
use rowband_core::internal::accuracy::audit::Audit;
use rowband_core::internal::accuracy::refinement::{Polish, Refinement};
use rowband_core::internal::accuracy::scaling::Scaling;
use rowband_core::internal::accuracy::{Quality, Stability, Standard};
use rowband_core::internal::kernels::product::THIN;

/// The most terms, n^2 for each right-hand side, that are always polished: a few milliseconds' work
/// for one core. It is spent on orders up to 256, where elimination in `f64` is hard to match.
const ALWAYS_POLISHED_TERMS: usize = 1 << 21;

/// The most right-hand sides that are ever polished. A precise residual reads A once for every four.
const MOST_POLISHED_RHS: usize = 16;

/// The entries of x that make it worth waking another thread to judge them.
const ENTRIES_FOR_A_THREAD: usize = 1 << 15;

/// Right-hand sides, one after another, and what is asked of their answers.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub rhs: &'a [f64],
    pub scaling: Scaling<'a>,
    pub standard: Standard,
    /// Work stops as soon as one answer ends up worse than this.
    pub least: Stability,
}

/// Gives the answers and their quality, or nothing if the factors are not good enough. The first
/// right-hand sides share their steps with the probe, unless the `condition` is known.
pub fn refine(
    solver: &mut Solver,
    request: Request,
    condition: &mut Option<Condition>,
) -> Result<Option<(Vec<f64>, Quality)>, Halt> {
    let Request { rhs, scaling, standard, least } = request;
    let order = solver.a.order();
    let polish = polish(order, rhs.len() / order);
    let mut x = Vec::with_capacity(rhs.len());
    let mut weights = vec![0.0; order];
    let mut audit = Audit::new(scaling, standard, &mut weights);
    let mut passes = rhs.chunks((MOST_RHS - 1) * order).peekable();
    while passes.peek().is_some() || condition.is_none() {
        let rhs = passes.next().unwrap_or_default();
        let mut workspace = vec![0.0; Refinement::VECTORS * (rhs.len() + order)];
        let mut rooms = workspace.chunks_mut(Refinement::VECTORS * order);
        let mut all: Vec<_> = (rhs.chunks(order).zip(&mut rooms))
            .map(|(b, room)| Refinement::new(|row| b[row], scaling, standard, polish, room))
            .collect();
        all.extend(
            rooms.filter(|_| condition.is_none()).map(|room| Refinement::of_probe(scaling, room)),
        );
        if !converge(solver, &mut all, least, condition)? {
            return Ok(None);
        }
        for refinement in &all[..rhs.len() / order] {
            audit.deliver(refinement, |_, value| x.push(value));
        }
    }
    let conditioning = condition.as_ref().expect("the probe has converged").conditioning();
    let solve = |vector: &mut [f64], transposed| solver.solve(vector, transposed);
    Ok(Some((x, audit.conclude(conditioning, &mut vec![0.0; order], solve)?)))
}

/// Steps until all are done, and says whether they came to anything. If the `condition` is not
/// known, the last is the probe.
fn converge(
    solver: &mut Solver,
    all: &mut [Refinement],
    least: Stability,
    condition: &mut Option<Condition>,
) -> Result<bool, Halt> {
    // With many vectors, the host's share of acceleration would cost more than the steps saved.
    let accelerated = if all.len() <= THIN { all.len() } else { 0 };
    let mut gmres: Vec<_> = std::iter::repeat_with(Gmres::default).take(accelerated).collect();
    let mut estimate = None;
    while !all.iter().all(Refinement::is_done) {
        step(solver, all, estimate.as_mut())?;
        if all.iter().any(|each| each.is_done() && each.stability() > least) {
            return Ok(false);
        }
        if condition.is_none() && estimate.is_none() {
            estimate = all.last().map(Estimate::new);
        }
        for (each, gmres) in all.iter_mut().zip(&mut gmres).filter(|pair| pair.0.is_far_from_goal())
        {
            gmres.accelerate(&mut each.iterate);
        }
    }
    if let Some((estimate, probe)) = estimate.zip(all.last()) {
        *condition = estimate.conclude(solver, probe)?;
    }
    Ok(condition.is_some())
}

/// One step of those that are not done. The estimate's next solve runs while the host judges it.
fn step(
    solver: &mut Solver,
    all: &mut [Refinement],
    estimate: Option<&mut Estimate>,
) -> Result<(), Halt> {
    let mut open: Vec<_> = all.iter_mut().filter(|each| !each.is_done()).collect();
    let stepping = solver.start_step(&open)?;
    if let Some(estimate) = estimate {
        estimate.advance(solver)?;
    }
    solver.finish_step(stepping, &mut open)?;
    let share = ENTRIES_FOR_A_THREAD.div_ceil(solver.a.order());
    open.into_par_iter().with_min_len(share).for_each(Refinement::advance);
    Ok(())
}

fn polish(order: usize, count: usize) -> Polish {
    if order <= 256 && order * order * count <= ALWAYS_POLISHED_TERMS {
        Polish::Always
    } else if count <= MOST_POLISHED_RHS {
        Polish::IfAccurate
    } else {
        Polish::Never
    }
}

/// Does the device work of a typical [`refine`], for simulated devices, which give nothing to judge.
pub fn rehearse(solver: &mut Solver, request: Request) -> Result<(Vec<f64>, Quality), Halt> {
    let order = solver.a.order();
    // Uniform random matrices take about this many corrections.
    let steps = 2 + order.ilog2().saturating_sub(10) as usize;
    let count = request.rhs.len() / order + 1;
    let mut workspace = vec![0.0; Refinement::VECTORS * count.min(MOST_RHS) * order];
    let rooms = workspace.chunks_mut(Refinement::VECTORS * order);
    let mut all: Vec<_> = rooms.map(|room| Refinement::of_probe(request.scaling, room)).collect();
    for first in (0..count).step_by(MOST_RHS) {
        let mut open: Vec<_> = all.iter_mut().take(count - first).collect();
        for _ in 0..=steps {
            let stepping = solver.start_step(&open)?;
            solver.finish_step(stepping, &mut open)?;
        }
    }
    for transposed in [true, false] {
        solver.solve(&mut vec![0.0; order], transposed)?;
    }
    Ok((vec![0.0; request.rhs.len()], Quality { steps, ..Quality::PERFECT }))
}
