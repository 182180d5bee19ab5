//! Factors as LAPACK leaves them, for the C library: of the matrix as it is, and in its place.
//!
//! LAPACK's columns are rows here. So its P A = L U is A Q = L U with a unit U, its lower Cholesky
//! factor is an upper one, and it solves X A = B. Nothing is scaled, since that would change the
//! pivots. Factors cannot be refined, so they are made in `f64`, and the host checks them with a `probe`.

mod pivoted;
mod positive;
mod probe;
mod stored;
mod transfer;

use super::factorisation::Factorisation;
use super::placement::Placement;
use super::site::{self, Shape};
use crate::host::HostBuffer;
use crate::report::{Error, Method, Rung};
use crate::runtime::{Context, Halt, Plan};
use faer::c64;
use probe::{Entry, Probe};
use rowband_core::internal::array::Array;
use rowband_core::internal::kernels::pivot_round::STRIP;
pub(crate) use stored::Stored;

/// What LAPACK's drivers give back.
#[derive(Default)]
pub(crate) struct Answer {
    /// The factors, the swaps counted from 1, and X if there is a B and `info` is 0.
    pub arrays: Vec<Array>,
    /// The first pivot that is zero, or for Cholesky's method not positive, counted from 1.
    pub info: usize,
}

/// Factors `a`, and solves for `b`. A device's fault starts it again on those that are left.
pub(crate) fn factor(
    context: &mut Context,
    a: &Stored,
    b: Option<&Stored>,
) -> Result<Answer, Error> {
    let attempt = match (a.is_packed, a.parts()) {
        (false, 1) => pivoted::attempt::<f64>,
        (false, _) => pivoted::attempt::<c64>,
        (true, 1) => positive::attempt::<f64>,
        (true, _) => positive::attempt::<c64>,
    };
    context.check_result(a.size() + b.map_or(0, Stored::size))?;
    loop {
        context.check_cancel()?;
        match attempt(context, a, b) {
            Ok(answer) => return Ok(answer),
            Err(Halt::Fault(fault)) => context.survive(fault)?,
            Err(Halt::Error(error)) => return Err(error),
        }
    }
}

/// The factors of the rows of a matrix that have pivots, on the devices.
struct Factored<F, S> {
    plan: Plan,
    placement: Placement,
    factors: F,
    probe: Probe<S>,
}

impl<F: Factorisation, S: Entry> Factored<F, S> {
    /// Starts on the factors. Meanwhile the host probes `a`, and maps the pages of `output`.
    fn new(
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
        let placement = Placement { order: height, padded: height, ..square };
        placement.choice.report(&mut context.report);

        let mut plan = context.plan();
        plan.reserve(&placement.bytes)?;
        let t = std::time::Instant::now();
        let matrix = transfer::upload(&mut plan, a, placement.map_of_a(), width)?;
        plan.drain()?;
        log::debug!("PHASE upload {:?}", t.elapsed());
        let mut probe = None;
        let factors = rayon::in_place_scope(|scope| {
            scope.spawn(|_| {
                probe = Some(Probe::new(a));
                log::debug!("PHASE probe {:?}", t.elapsed());
                transfer::touch(output);
                log::debug!("PHASE touch {:?}", t.elapsed());
            });
            let factors = F::factor(&mut plan, &matrix, &placement)?;
            matrix.free(&mut plan);
            plan.drain().inspect(|_| log::debug!("PHASE factor {:?}", t.elapsed())).and(Ok(factors))
        })?;
        Ok(Self { plan, placement, factors, probe: probe.expect("the scope has ended") })
    }

    /// The checked X of X A = `b`.
    fn solve(&mut self, b: &Stored) -> Result<Array, Halt> {
        let Self { plan, placement, factors, probe } = self;
        // Nothing will refine X, so it needs plain substitution.
        factors.stabilise(plan);
        let mut output = HostBuffer::new(b.size()).map_err(Error::from)?;
        let mut targets = b.rows_of(&mut output);
        for rows in transfer::runs(0..b.height, placement.block) {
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
