//! The inverse of one large matrix.
//!
//! To refine and judge its columns one by one takes five times the work of finding them. So they are
//! first found by substitution in `f64`, as LAPACK finds them, and the probe judges them together.
//! Wherever that leaves any doubt, A X = I is solved like any other system.

use super::ladder::Ladder;
use super::matrix::Vectors;
use super::probe::Probed;
use super::problem::{Matrices, Problem, identities};
use super::rhs;
use super::solution::{Grade, Solution, Subject};
use super::solver::Solver;
use super::system::System;
use crate::host::{HostBuffer, Readback};
use crate::job::Precision;
use crate::report::{Error, Rung};
use crate::runtime::{Context, Halt, Pending};
use rayon::prelude::*;
use rowband_core::internal::accuracy::condition::fill_probe;
use rowband_core::internal::accuracy::{Quality, WORRYING_ERROR, fraction, norm_of};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::layout::Region;
use std::cell::LazyCell;
use std::ops::Range;
use std::sync::Arc;

/// The largest order at which refinement takes too little time to be worth saving.
const REFINED_ORDER: usize = 512;

/// The most that the units of the equations, times those of the unknowns, may differ by. The probe is of
/// the equilibrated matrix, and would not see an error that such units magnify.
const WIDEST_UNITS: f64 = 1024.0;

/// The fewest blocks of columns. The devices idle while the host turns the last.
const LEAST_BLOCKS: usize = 3;

/// The entries of the probe's answer that one thread sums.
const SHARE: usize = 512;

/// Whether these are one large matrix, and no factors under `f64` were asked for.
pub fn suits(context: &Context, matrices: &Matrices) -> bool {
    let is_open = matches!(context.options.precision, Precision::Auto | Precision::F64);
    !matrices.is_batch && matrices.order > REFINED_ORDER && is_open
}

pub fn invert(context: &mut Context, matrices: &Matrices) -> Result<Array, Error> {
    let standard = matrices.member(0).standard();
    let identity =
        LazyCell::new(|| Problem::new(matrices.clone(), &identities(matrices)?)?.rhs_of(0));
    let work = |system: &mut System| {
        let Some(grade) = system.examine(standard)? else { return Ok(None) };
        match substitute(system, matrices, grade)? {
            None => system.solve(identity.as_ref().map_err(Error::clone)?),
            found => Ok(found),
        }
    };
    let mut ladder = Ladder::new(matrices.member(0));
    ladder.floor = Rung::F64;
    let Solution { x, grade } = ladder.run(context, matrices.equations, &work)?.checked()?;
    grade.report(&mut context.report, Subject::Inverse, matrices.equations);
    Ok(x.into_array(matrices.dtype(), &matrices.shape()))
}

/// The inverse from factors of this `grade`, with no refinement, if it is beyond doubt.
fn substitute(
    system: &mut System,
    matrices: &Matrices,
    grade: Grade,
) -> Result<Option<Solution>, Halt> {
    let Matrices { order, equations, form, ref stored, .. } = *matrices;
    let standard = matrices.member(0).standard();
    let block = system.placement.block.min(equations.div_ceil(LEAST_BLOCKS));
    system.stabilise();
    let (mut solver, scaling) = system.solver();
    // Entry (i, j) is that of the equilibrated inverse, times of_rows[i] and of_columns[j].
    let mut of_columns = vec![1.0; order];
    let shift = scaling.scale_rhs(&mut of_columns);
    let of_rows = Vec::from_iter((0..order).map(|row| scaling.unscale(1.0, row, shift)));
    let [rows, columns] = [&of_rows, &of_columns].map(|units| extremes(units));
    let [least, most] = [rows.start * columns.start, rows.end * columns.end];
    let range = if stored.dtype() == Dtype::F32 { 1e-20..1e20 } else { 1e-200..1e200 };
    let is_sure = |quality: Quality| {
        let has_plain_units = range.contains(&least) && most <= WIDEST_UNITS * least;
        let is_quiet = quality.error_bound * most / least <= WORRYING_ERROR;
        has_plain_units && is_quiet && quality.rcond > standard.data_error
    };
    if !is_sure(grade.quality) && !solver.plan.is_simulated() {
        return Ok(None);
    }

    let mut b = vec![0.0; order];
    fill_probe(&mut b);
    // A complex matrix's columns are the even ones of its real form.
    b.iter_mut().skip(1).step_by(2).filter(|_| form.is_complex).for_each(|entry| *entry = 0.0);
    let mut answer = vec![0.0; order];
    let mut x = HostBuffer::new(stored.byte_len()).map_err(Error::from)?;
    let blocks = (0..equations).step_by(block).map(|first| first..equations.min(first + block));
    let blocks = Vec::from_iter(blocks);
    // The host turns one block while the devices solve for the next.
    let mut next = Some(start(&mut solver, &blocks[0], form.parts(), None)?);
    let mut spare = None;
    for (index, columns) in blocks.iter().enumerate() {
        let following =
            blocks.get(index + 1).map(|it| start(&mut solver, it, form.parts(), spare.take()));
        let pending = std::mem::replace(&mut next, following.transpose()?);
        let found = spare.insert(solver.plan.receive(pending.expect("it was started"))?);
        let found = &*found.values_mut::<f64>();
        let places = Vec::from_iter(columns.clone());
        rhs::scatter(&mut x, stored.dtype(), (form, equations), &places, |at, row| {
            found[at * order + row] * of_rows[row] * of_columns[places[at] * form.parts()]
        });
        answer.par_chunks_mut(SHARE).enumerate().for_each(|(share, sums)| {
            for (column, place) in found.chunks(order).zip(&places) {
                let terms = sums.iter_mut().zip(&column[share * SHARE..]);
                terms.for_each(|(sum, entry)| *sum += b[place * form.parts()] * entry);
            }
        });
    }

    let size = scaling.norm * norm_of(&answer) + norm_of(&b);
    let normwise = fraction(norm_of(&solver.residual(&answer, &b)?), size);
    let inverse_norm = 1.0 / (scaling.norm * grade.quality.rcond);
    let quality = Quality::of_factors(normwise, scaling.norm, inverse_norm, standard);
    let quality = if solver.plan.is_simulated() { Quality::PERFECT } else { quality };
    let bounded = Quality { error_bound: quality.error_bound * most / least, ..quality };
    let solution = Solution { x, grade: Grade { quality: bounded, ..grade } };
    Ok((is_sure(quality) || solver.plan.is_simulated()).then_some(solution))
}

/// Starts to find some `columns` of the inverse, and to bring them to the host one after another.
fn start(
    solver: &mut Solver,
    columns: &Range<usize>,
    parts: usize,
    room: Option<HostBuffer>,
) -> Result<Pending, Halt> {
    let Solver { plan, a, factors } = solver;
    let band = factors.first_band();
    let mut vectors = Vectors::zeros(plan, band.buffer.device, columns.len(), band);
    let units = vectors.visit(plan, vectors.device)?[0].columns(columns.start * parts..);
    plan.upload_values(
        vec![1.0; columns.len()],
        Region { width: 1, pitch: units.pitch + parts, ..units },
    );
    factors.solve(plan, &mut vectors, false)?;
    let found = vectors.visit(plan, vectors.device)?[0].columns(..a.order());
    let pending = match room {
        Some(room) => plan.download_to(found, Arc::new(Readback::from(room))),
        None => plan.download(found)?,
    };
    vectors.free(plan);
    Ok(pending)
}

fn extremes(units: &[f64]) -> Range<f64> {
    units.iter().copied().fold(f64::INFINITY, f64::min)..norm_of(units)
}
