//! Iterative refinement, and the verdict on a set of factors.
//!
//! An answer counts only by its own residual against the `f64` matrix, so no error in the factors
//! can make a wrong one pass. The condition estimate does rest on the factors. It counts only if
//! they also solve a random probe well, which convergence on b cannot show: b may be zero.

use super::placement::MOST_SIDES;
use super::system::Scaling;
use super::track::Track;
use crate::report::Error;
use crate::runtime::Halt;
use rowband_core::internal::accuracy::{Ascent, Standard, scale};
use rowband_core::internal::kernels::product::THIN;

const MOST_STEPS: usize = 40;

/// Approximate solves with an equilibrated matrix. Vectors lie one after another.
pub trait Factors {
    /// Replaces `vector` by about the inverse, or its transpose, times it.
    fn solve(&mut self, vector: &mut [f64], transposed: bool) -> Result<(), Halt>;

    /// Gives notice of the next [`Self::solve`], which may then start early.
    fn announce(&mut self, _vector: &[f64], _transposed: bool) -> Result<(), Halt> {
        Ok(())
    }

    /// Adds the solution for each residual to its answer, and computes the new residuals. It may
    /// advance `estimate`, to keep the devices busy while the host thinks about those.
    fn improve(
        &mut self,
        sides: &[f64],
        answers: &mut [f64],
        residuals: &mut [f64],
        estimate: Option<&mut Estimate>,
    ) -> Result<(), Halt>;
}

/// A condition estimate that is under way.
pub struct Estimate {
    ascent: Ascent,
    vector: Vec<f64>,
    /// Whether the solve that has been announced is transposed.
    announced: Option<bool>,
    is_done: bool,
}

impl Estimate {
    fn new(probe: &Track) -> Self {
        Self {
            ascent: Ascent::default(),
            vector: probe.first.clone(),
            announced: None,
            is_done: false,
        }
    }

    /// Takes the last solve, and announces the next.
    pub fn advance(&mut self, factors: &mut dyn Factors) -> Result<(), Halt> {
        if let Some(transposed) = self.announced.take() {
            factors.solve(&mut self.vector, transposed)?;
        }
        if !self.is_done {
            self.announced = self.ascent.advance(&mut self.vector);
            self.is_done = self.announced.is_none();
        }
        self.announced.map_or(Ok(()), |transposed| factors.announce(&self.vector, transposed))
    }
}

/// Checked answers.
pub struct Solution {
    pub answers: Vec<f64>,
    pub steps: usize,
    pub backward_error: f64,
}

/// Solves for `sides`, and estimates `rcond` if it is not known yet. Gives nothing if these factors
/// are not good enough.
pub fn solve(
    factors: &mut dyn Factors,
    scaling: &Scaling,
    sides: &[f64],
    standard: &Standard,
    rcond: &mut Option<f64>,
) -> Result<Option<Solution>, Halt> {
    let order = scaling.rows.len();
    let mut solution =
        Solution { answers: Vec::with_capacity(sides.len()), steps: 0, backward_error: 0.0 };
    let mut batches = sides.chunks((MOST_SIDES - 1) * order).peekable();
    while batches.peek().is_some() || rcond.is_none() {
        let mut tracks: Vec<_> = batches
            .next()
            .unwrap_or_default()
            .chunks(order)
            .map(|b| Track::new(b, scaling, standard))
            .collect();
        if rcond.is_none() {
            tracks.push(Track::probe(order));
        }
        let mut estimate = None;
        let Some(steps) = converge(factors, &mut tracks, scaling.norm, &mut estimate)? else {
            return Ok(None);
        };
        if let (Some(probe), Some(mut estimate)) = (tracks.pop_if(|track| track.is_probe), estimate)
        {
            if !probe.vouches_for_factors() {
                return Ok(None);
            }
            while !estimate.is_done {
                estimate.advance(factors)?;
            }
            *rcond = Some(1.0 / (scaling.norm * estimate.ascent.inverse_norm));
        }
        solution.steps = solution.steps.max(steps);
        deliver(factors, tracks, scaling, standard, &mut solution)?;
    }
    Ok(Some(solution))
}

/// Does the device work of a typical [`solve`], for simulated devices, which give nothing to judge.
pub fn rehearse(factors: &mut dyn Factors, order: usize, sides: usize) -> Result<Solution, Halt> {
    // Uniform random matrices take about this many corrections.
    let steps = 2 + order.ilog2().saturating_sub(10) as usize;
    let vectors = vec![0.0; sides + order];
    for batch in vectors.chunks(MOST_SIDES * order) {
        for _ in 0..=steps {
            factors.improve(batch, &mut batch.to_vec(), &mut batch.to_vec(), None)?;
        }
    }
    for transposed in [true, false] {
        factors.solve(&mut vec![0.0; order], transposed)?;
    }
    Ok(Solution { answers: vec![0.0; sides], steps, backward_error: 0.0 })
}

/// Refines until every track is settled, and gives the count of corrections, or gives up. A probe's
/// first answer starts `estimate`.
fn converge(
    factors: &mut dyn Factors,
    tracks: &mut [Track],
    matrix_norm: f64,
    estimate: &mut Option<Estimate>,
) -> Result<Option<usize>, Halt> {
    // With many vectors, the host's share of acceleration would cost more than the steps saved.
    let accelerates = tracks.len() <= THIN;
    for step in 0..MOST_STEPS {
        let mut open: Vec<_> = tracks.iter_mut().filter(|track| !track.is_settled).collect();
        let join = |vector: fn(&Track) -> &Vec<f64>| {
            open.iter().map(|track| &vector(track)[..]).collect::<Vec<_>>().concat()
        };
        let (sides, mut answers, mut residuals) =
            (join(|t| &t.side), join(|t| &t.answer), join(|t| &t.residual));
        factors.improve(&sides, &mut answers, &mut residuals, estimate.as_mut())?;
        let order = sides.len() / open.len();
        for ((track, answer), residual) in
            open.iter_mut().zip(answers.chunks(order)).zip(residuals.chunks(order))
        {
            track.advance(answer, residual, matrix_norm, accelerates);
            if track.is_probe && step == 0 {
                *estimate = Some(Estimate::new(track));
            }
        }
        if open.iter().any(|track| track.is_settled && track.error > track.limit) {
            break;
        } else if open.iter().all(|track| track.is_settled) {
            return Ok(Some(step));
        }
    }
    Ok(None)
}

/// Scales the answers back. If that or the answer's type rounds them, they are checked once more.
fn deliver(
    factors: &mut dyn Factors,
    tracks: Vec<Track>,
    scaling: &Scaling,
    standard: &Standard,
    solution: &mut Solution,
) -> Result<(), Halt> {
    let mut rounded = Vec::new();
    for track in &tracks {
        for (&x, column) in track.best.iter().zip(&scaling.columns) {
            let delivered = standard.deliver(x, track.shift - column);
            solution.answers.push(delivered);
            rounded.push(scale(delivered, column - track.shift));
        }
    }
    let mut errors: Vec<_> = tracks.iter().map(|track| track.error).collect();
    if !tracks.iter().flat_map(|track| &track.best).eq(&rounded) {
        let sides: Vec<_> = tracks.iter().flat_map(|track| &track.side).copied().collect();
        let (order, mut residuals) = (scaling.rows.len(), vec![0.0; sides.len()]);
        factors.improve(&sides, &mut rounded, &mut residuals, None)?;
        let measured = tracks.iter().zip(rounded.chunks(order).zip(residuals.chunks(order)));
        errors = measured
            .map(|(track, (answer, residual))| track.measure(answer, residual, scaling.norm))
            .collect();
    }
    solution.backward_error = errors.into_iter().fold(solution.backward_error, f64::max);
    if solution.backward_error <= standard.limit { Ok(()) } else { Err(out_of_range().into()) }
}

pub fn out_of_range() -> Error {
    Error::failed("out_of_range", "the answer overflows or underflows its type")
}
