//! Iterative refinement, with any factors.
//!
//! Many right-hand sides go in blocks that stay on the devices. Few, and those that a block leaves
//! open, are each steered by `accuracy::refinement` on the host. `accuracy::audit` judges them all.

use super::block::{self, Remainder};
use super::condition::{Condition, Estimate};
use super::deflation::Deflation;
use super::gmres::Gmres;
use super::rhs::{ENTRIES_FOR_A_THREAD, Request, Rhs};
use super::solver::Solver;
use crate::host::HostBuffer;
use crate::runtime::Halt;
use rayon::prelude::*;
use rowband_core::internal::accuracy::audit::Audit;
use rowband_core::internal::accuracy::refinement::{Polish, Refinement};
use rowband_core::internal::accuracy::{Quality, Stability, Standard, norm_of, scaling::Scaling};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernels::product::THIN;

/// The most right-hand sides that the host steers at once. Each takes seven vectors of its memory.
const MOST_STEERED: usize = 512;

/// The entries of X up to which the host's steering costs less than a block's further steps. At twice
/// that, beside an H100, it takes 3.7 ms a step, and the device 1.3.
const LIGHT_ENTRIES: usize = 1 << 16;

/// The host's seconds for each row in a step, and in setting out, as measured beside an H100.
const JUDGING: f64 = 60e-9;

/// The orders from which a uniform random matrix usually takes one more correction with `f32` factors.
const HARDER_ORDERS: [usize; 6] = [1024, 4096, 16384, 32768, 65536, 131072];

/// The rcond under which a matrix may be singular, which only `f64` factors can settle. It is a
/// thousand roundoffs, since `f32` factors may miss so small a singular value by as much.
pub const NEAR_SINGULAR: f64 = 1e-13;

/// Gives X and its quality, or nothing if the factors are not good enough.
pub fn refine(
    solver: &mut Solver,
    request: Request,
    condition: &mut Option<Condition>,
) -> Result<Option<(Array, Quality)>, Halt> {
    let Request { rhs, scaling, .. } = request;
    let mut x = rhs.zeros()?;
    let mut weights = vec![0.0; rhs.order];
    let audit = &mut Audit::new(scaling, rhs.standard, &mut weights);
    let left = in_blocks(solver, request, condition, audit, &mut x)?;
    let Some(Remainder { open, landed }) = left else { return Ok(None) };
    if rhs.is_checked_late() && !open.is_empty() {
        rhs.check()?;
    }
    if !steer(solver, Request { columns: &open, ..request }, condition, audit, &mut x)? {
        return Ok(None);
    }
    let conditioning = condition.as_ref().expect("the probe has converged").conditioning();
    let solve = |vector: &mut [f64], transposed| solver.solve(vector, transposed);
    let quality = audit.conclude(conditioning, &mut vec![0.0; rhs.order], solve)?;
    Ok(Some((landed.unwrap_or_else(|| x.into()), quality)))
}

/// Settles the columns that suit blocks. It gives nothing if the factors fail.
fn in_blocks(
    solver: &mut Solver,
    request: Request,
    condition: &mut Option<Condition>,
    audit: &mut Audit,
    x: &mut HostBuffer,
) -> Result<Option<Remainder>, Halt> {
    let Request { rhs, columns, scaling, .. } = request;
    let all_open = || Ok(Some(Remainder { open: columns.to_vec(), landed: None }));
    let polish = Polish::affordable(rhs.order, rhs.width);
    let is_light = rhs.width <= 2 * THIN || rhs.order * rhs.width <= LIGHT_ENTRIES;
    let is_steered = polish == Polish::Always || polish == Polish::IfAccurate && is_light;
    if is_steered || columns.is_empty() || !block::suits(scaling, rhs.order) {
        return all_open();
    }
    if !steer(solver, Request { columns: &[], ..request }, condition, audit, x)? {
        return Ok(None);
    }
    let condition = condition.as_ref().expect("the probe has converged");
    let rcond = condition.conditioning().rcond(scaling);
    // Near a singular matrix, an answer's last correction says more than its residual.
    if rcond < NEAR_SINGULAR || polish == Polish::IfAccurate && condition.is_accurate {
        return all_open();
    }
    block::settle(solver, request, rcond, audit, x)
}

/// Refines columns from the host, and says whether they came to anything. The first share their
/// steps with the probe, unless the `condition` is known.
fn steer(
    solver: &mut Solver,
    Request { rhs, columns, scaling, block, least, .. }: Request,
    condition: &mut Option<Condition>,
    audit: &mut Audit,
    x: &mut HostBuffer,
) -> Result<bool, Halt> {
    let Rhs { order, width, standard, .. } = *rhs;
    let polish = Polish::affordable(order, width);
    let mut passes = columns.chunks(block.min(MOST_STEERED) - 1).peekable();
    while passes.peek().is_some() || condition.is_none() {
        let columns = passes.next().unwrap_or_default();
        let mut vectors = vec![0.0; columns.len() * order];
        rhs.gather(columns, &mut vectors);
        let mut workspace = vec![0.0; Refinement::VECTORS * (vectors.len() + order)];
        let (rooms, spare) = workspace.split_at_mut(Refinement::VECTORS * vectors.len());
        let rooms = rooms.par_chunks_mut(Refinement::VECTORS * order);
        let mut all: Vec<_> = (vectors.par_chunks(order).zip(rooms))
            .with_min_len(ENTRIES_FOR_A_THREAD / order)
            .map(|(b, room)| Refinement::new(|row| b[row], scaling, standard, polish, room))
            .collect();
        let mut estimate = None;
        if condition.is_none() {
            all.push(Refinement::of_probe(scaling, spare));
            step(solver, &mut all, None)?;
            estimate = all.last().map(Estimate::new);
        }
        if !converge(solver, &mut all, least, estimate.as_mut())? {
            return Ok(false);
        }
        if let Some((estimate, probe)) = estimate.zip(all.last()) {
            *condition =
                estimate.conclude(solver, probe, |solver, b| answer_norm(solver, scaling, b))?;
        }
        if condition.is_none() {
            log::debug!("the factors are not like the matrix");
            return Ok(false);
        }
        for (refinement, answer) in all.iter_mut().zip(vectors.chunks_mut(order)) {
            answer.copy_from_slice(audit.deliver(refinement));
        }
        rhs.scatter(x, columns, |at, row| vectors[at * order + row]);
    }
    Ok(true)
}

/// The norm of the answer to a scaled `b`, if refinement finds it.
fn answer_norm(solver: &mut Solver, scaling: Scaling, b: &[f64]) -> Result<Option<f64>, Halt> {
    let mut workspace = b.repeat(Refinement::VECTORS);
    let mut alone =
        [Refinement::start(scaling, Standard::new(b.len(), Dtype::F64), &mut workspace)];
    let has_converged = converge(solver, &mut alone, Stability::Componentwise, None)?;
    Ok(has_converged.then(|| norm_of(alone[0].best)))
}

/// Steps until all are done, and says whether none has ended worse than the `least`.
fn converge(
    solver: &mut Solver,
    all: &mut [Refinement],
    least: Stability,
    mut estimate: Option<&mut Estimate>,
) -> Result<bool, Halt> {
    // With many vectors, the host's share of acceleration would cost more than the steps saved.
    let accelerated = if all.len() <= THIN { all.len() } else { 0 };
    let mut gmres: Vec<_> = std::iter::repeat_with(Gmres::default).take(accelerated).collect();
    let mut deflation = None;
    while !all.iter().any(|each| each.is_done() && each.stability() > least) {
        if all.iter().all(Refinement::is_done) {
            return Ok(true);
        }
        if deflation.is_none()
            && solver.is_worth_saving()
            && let Some(slow) = all.iter().find(|each| each.is_slow())
        {
            deflation = Some(Deflation::new(solver, &slow.iterate)?);
        }
        all.par_iter_mut().zip(&mut gmres).with_min_len(solver.share()).for_each(
            |(each, gmres)| {
                if each.is_far_from_goal() {
                    gmres.accelerate(&mut each.iterate);
                } else if each.is_short_of_goal() {
                    gmres.project(&mut each.iterate);
                }
            },
        );
        if let Some(deflation) = &deflation {
            let open = all.iter_mut().filter(|each| each.is_short_of_goal());
            open.for_each(|each| deflation.apply(&mut each.iterate));
        }
        step(solver, all, estimate.as_deref_mut())?;
    }
    log::debug!("refinement has stalled");
    Ok(false)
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
    open.into_par_iter().with_min_len(solver.share()).for_each(Refinement::advance);
    Ok(())
}

/// Does the device work of a typical [`refine`], for simulated devices, which give nothing to judge.
pub fn rehearse(solver: &mut Solver, request: Request) -> Result<(Array, Quality), Halt> {
    let order = solver.a.order();
    let is_exact = solver.factors.first_band().dtype == Dtype::F64;
    let steps = if is_exact { 1 } else { 2 + HARDER_ORDERS.partition_point(|&it| it <= order) };
    let is_block = Polish::affordable(order, request.rhs.width) == Polish::Never;
    let count = 1 + if is_block { 0 } else { request.columns.len() };
    let mut workspace = vec![0.0; Refinement::VECTORS * count.min(MOST_STEERED) * order];
    let rooms = workspace.chunks_mut(Refinement::VECTORS * order);
    let mut all: Vec<_> = rooms.map(|room| Refinement::of_probe(request.scaling, room)).collect();
    let vector = &mut vec![0.0; order];
    // The condition estimate's solves run while the host judges the second step and the third.
    let mut estimate = [None, Some(true), Some(false)].into_iter();
    for first in (0..count).step_by(MOST_STEERED) {
        solver.plan.spend(JUDGING * order as f64);
        let mut open: Vec<_> = all.iter_mut().take(count - first).collect();
        for _ in 0..=steps {
            let stepping = solver.start_step(&open)?;
            let solving =
                estimate.next().flatten().map(|transposed| solver.start_solve(vector, transposed));
            solver.finish_step(stepping, &mut open)?;
            solver.plan.spend(JUDGING * order as f64);
            solving.map(|solving| solver.finish_solve(solving?, vector)).transpose()?;
        }
    }
    estimate.flatten().try_for_each(|transposed| solver.solve(vector, transposed))?;
    if is_block {
        block::rehearse(solver, request, steps)?;
    }
    Ok((request.rhs.zeros()?.into(), Quality { steps, ..Quality::PERFECT }))
}
