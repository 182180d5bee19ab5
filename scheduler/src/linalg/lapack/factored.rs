//! What both methods do alike: place a matrix, factor it, and solve with the factors.

use super::probe::{Entry, Probe};
use super::stored::{Stored, runs};
use super::transfer;
use crate::host::HostBuffer;
use crate::linalg::factorisation::Factorisation;
use crate::linalg::placement::Placement;
use crate::linalg::site::{self, Shape};
use crate::report::{Error, Method, Rung};
use crate::runtime::{Context, Halt, Plan};
use rowband_core::internal::array::Array;
use rowband_core::internal::kernels::pivot_round::STRIP;

/// What LAPACK's drivers give back.
#[derive(Default)]
pub struct Answer {
    /// The factors, the swaps counted from 1, and X if there is a B and `info` is 0.
    pub arrays: Vec<Array>,
    /// The first pivot that is zero, or for Cholesky's method not positive, counted from 1.
    pub info: usize,
}

/// The factors of the rows of a matrix that have pivots, on the devices.
pub struct Factored<F, S> {
    pub plan: Plan,
    pub placement: Placement,
    pub factors: F,
    pub probe: Probe<S>,
}

impl<F: Factorisation, S: Entry> Factored<F, S> {
    /// Makes the factors. Meanwhile the host probes `a`, and maps the pages of `output`.
    pub fn new(
        context: &mut Context,
        a: &Stored,
        rhs_count: usize,
        output: &mut HostBuffer,
    ) -> Result<Self, Halt> {
        let pivots = a.height.min(a.width) * S::PARTS;
        let height = pivots.next_multiple_of(STRIP);
        let width = a.width * S::PARTS + height - pivots;
        // A square of the same area needs the same memory, and has at least as many bands.
        let shape = Shape { order: (height * width).isqrt(), rhs_count, is_complex: S::PARTS == 2 };
        let method = if a.is_packed { Method::Cholesky } else { Method::Lu };
        let square = site::place(context, (method, Rung::F64), shape, false)?;
        // Callers expect each pivot to be about the largest that there was.
        let placement = Placement { has_window: false, ..top_of(square, height) };
        placement.choice.report(&mut context.report);

        let mut plan = context.plan();
        plan.reserve(&placement.bytes)?;
        let matrix = transfer::upload(&mut plan, a, placement.map_of_a(), width)?;
        plan.drain()?;
        let mut probe = None;
        let factors = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                probe = Some(Probe::new(a));
                transfer::touch(output);
            });
            let factors = F::factor(&mut plan, &matrix, &placement)?;
            matrix.free(&mut plan);
            plan.drain().and(Ok(factors))
        })?;
        Ok(Self { plan, placement, factors, probe: probe.expect("the scope has ended") })
    }

    /// The checked X of X A = `b`.
    pub fn solve(&mut self, b: &Stored) -> Result<Array, Halt> {
        let Self { plan, placement, factors, probe } = self;
        // Nothing will refine X, so it needs plain substitution.
        factors.stabilise(plan);
        let mut output = HostBuffer::new(b.size()).map_err(Error::from)?;
        let mut targets = b.rows_of(&mut output);
        for rows in runs(0..b.height, placement.block) {
            let mut vectors =
                transfer::upload_vectors(plan, b, rows.clone(), factors.first_band())?;
            factors.solve(plan, &mut vectors, true)?;
            let [x, _] = vectors.visit(plan, vectors.device)?;
            transfer::download(plan, [(rows.start, x)], |piece: transfer::Piece<S>| {
                piece.deliver(b, &mut targets, |row, x| probe.accepts_solution(x, b, row))
            })?;
            vectors.free(plan);
        }
        Ok(b.like(output))
    }
}

/// The placement of the first `rows` alone.
fn top_of(mut placement: Placement, rows: usize) -> Placement {
    let count = rows.div_ceil(placement.height);
    placement.owners.truncate(count);
    placement.panels.retain(|panel| panel.start < count);
    placement.panels.iter_mut().for_each(|panel| panel.end = panel.end.min(count));
    Placement { order: rows, padded: rows, ..placement }
}
