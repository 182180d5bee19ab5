//! The inverse of one large matrix.
//!
//! To refine and judge its columns one by one takes five times the work of finding them. So they are
//! first found by substitution in `f64`, as LAPACK finds them, and the probe judges them together.
//! Wherever that leaves any doubt, A X = I is solved like any other system.

use super::factorisation::Factorisation;
use super::fetch;
use super::ladder::Ladder;
use super::probe::Probed;
use super::problem::{Matrices, Problem, identities};
use super::rhs;
use super::solution::{Grade, Solution, Subject};
use super::system::System;
use super::vectors::Vectors;
use crate::host::HostBuffer;
use crate::job::Precision;
use crate::report::{Error, Rung};
use crate::runtime::{Context, Halt, Pending, Plan};
use rayon::prelude::*;
use rowband_core::internal::accuracy::condition::fill_probe;
use rowband_core::internal::accuracy::scaling::Scaling;
use rowband_core::internal::accuracy::{Quality, Standard, WORRYING_ERROR, fraction, norm_of};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernels::fill::Fill;
use rowband_core::internal::layout::Region;
use std::cell::LazyCell;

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
    let identity = LazyCell::new(|| {
        Problem::new(matrices.clone(), &identities(matrices)?).map(|it| it.rhs_of(0))
    });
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
    Ok(x.view(0, matrices.dtype(), &matrices.shape()))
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
    let units = Units::new(scaling, order);
    let is_simulated = solver.plan.is_simulated();
    if !is_simulated && units.vouch(grade.quality, standard).is_none() {
        return Ok(None);
    }

    // A complex matrix's columns are the even ones of its real form.
    let parts = form.parts();
    let mut probe = vec![0.0; order];
    fill_probe(&mut probe);
    probe.chunks_mut(parts).for_each(|entry| entry[1..].fill(0.0));
    let mut answer = vec![0.0; order];
    let mut x = HostBuffer::new(stored.byte_len()).map_err(Error::from)?;
    let columns = Vec::from_iter(0..equations);
    let factors = solver.factors;
    let start =
        |plan: &mut _, columns: &&[usize], room| start(plan, factors, matrices, columns, room);
    fetch::in_turn(
        solver.plan,
        &Vec::from_iter(columns.chunks(block)),
        start,
        |columns, found| {
            rhs::scatter(&mut x, stored.dtype(), (form, equations), columns, |at, row| {
                found[at * order + row] * units.of_rows[row] * units.of_columns[columns[at] * parts]
            });
            answer.par_chunks_mut(SHARE).enumerate().for_each(|(share, sums)| {
                for (entries, column) in found.chunks(order).zip(*columns) {
                    let terms = sums.iter_mut().zip(&entries[share * SHARE..]);
                    terms.for_each(|(sum, entry)| *sum += probe[column * parts] * entry);
                }
            });
        },
    )?;

    let size = scaling.norm * norm_of(&answer) + norm_of(&probe);
    let normwise = fraction(norm_of(&solver.residual(&answer, &probe)?), size);
    let inverse_norm = 1.0 / (scaling.norm * grade.quality.rcond);
    let quality = Quality::of_factors(normwise, scaling.norm, inverse_norm, standard);
    let quality =
        if is_simulated { Some(Quality::PERFECT) } else { units.vouch(quality, standard) };
    Ok(quality.map(|quality| Solution { x: x.into(), grade: Grade { quality, ..grade } }))
}

/// Starts to find a run of the inverse's `columns`, and to bring them to the host one after another.
fn start(
    plan: &mut Plan,
    factors: &dyn Factorisation,
    matrices: &Matrices,
    columns: &[usize],
    room: Option<HostBuffer>,
) -> Result<Pending, Halt> {
    let parts = matrices.form.parts();
    let band = factors.first_band();
    let mut vectors = Vectors::zeros(plan, band.buffer.device, columns.len(), band);
    // Each vector has its 1 so many parts further on than the one before.
    let rest = vectors.visit(plan, vectors.device)?[0].columns(columns[0] * parts..);
    let slanted = Region { width: columns.len(), pitch: rest.pitch + parts - 1, ..rest };
    plan.run(Fill::ones_on_diagonal(slanted));
    factors.solve(plan, &mut vectors, false)?;
    let found = vectors.visit(plan, vectors.device)?[0].columns(..matrices.order);
    let pending = fetch::start(plan, found, room)?;
    vectors.free(plan);
    Ok(pending)
}

/// Entry (i, j) of the inverse is that of the equilibrated one, times `of_rows[i]` and `of_columns[j]`.
struct Units {
    of_rows: Vec<f64>,
    of_columns: Vec<f64>,
}

impl Units {
    fn new(scaling: Scaling, order: usize) -> Self {
        let mut of_columns = vec![1.0; order];
        let shift = scaling.scale_rhs(&mut of_columns);
        Self {
            of_rows: (0..order).map(|row| scaling.unscale(1.0, row, shift)).collect(),
            of_columns,
        }
    }

    /// The `quality` of the equilibrated inverse as that of the user's, if it leaves no doubt.
    fn vouch(&self, quality: Quality, standard: Standard) -> Option<Quality> {
        let both = [&self.of_rows, &self.of_columns];
        let least: f64 =
            both.iter().map(|it| it.iter().copied().fold(f64::MAX, f64::min)).product();
        let spread = both.iter().map(|it| norm_of(it)).product::<f64>() / least;
        let range = if standard.part == Dtype::F32 { 1e-20..1e20 } else { 1e-200..1e200 };
        let error_bound = quality.error_bound * spread;
        let is_sure = error_bound <= WORRYING_ERROR && quality.rcond > standard.data_error;
        (is_sure && spread <= WIDEST_UNITS && range.contains(&least))
            .then_some(Quality { error_bound, ..quality })
    }
}
