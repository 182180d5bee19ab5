//! The condition estimate, made beside refinement.
//!
//! It rests on the factors, so it counts only if they solve the random probe well. Convergence on b
//! cannot show that: b may be zero.

use super::solver::{Solver, Solving};
use crate::runtime::Halt;
use rowband_core::internal::accuracy::condition::{Ascent, Conditioning, weigh_probe};
use rowband_core::internal::accuracy::refinement::Refinement;
use rowband_core::internal::accuracy::{Stability, norm, norm_of};

/// How far the probe's first answer may be from its last, relative to the larger. The factors'
/// inverse is then within a factor of 1 / (1 - 0.7), about 3, of the true one.
const LARGEST_DRIFT: f64 = 0.7;

/// The same once the first answer is stretched to fit the last. One singular value then outweighs the
/// others, and the factors have its direction right.
const LARGEST_TILT: f64 = 0.1;

/// The numbers that a [`Conditioning`] borrows.
pub struct Condition {
    inverse_norm: f64,
    probe_weights: Vec<f64>,
    /// What solves with the factors must be multiplied by, to be as large as those with the matrix.
    pub stretch: f64,
}

impl Condition {
    pub fn conditioning(&self) -> Conditioning<'_> {
        Conditioning { inverse_norm: self.inverse_norm, probe_weights: &self.probe_weights }
    }
}

/// An estimate that is under way.
pub struct Estimate {
    /// The probe's answer before any correction, and how stable that was.
    first: Vec<f64>,
    stability: Stability,
    probe_weights: Vec<f64>,
    ascent: Ascent,
    vector: Vec<f64>,
    solving: Option<Solving>,
    is_done: bool,
}

impl Estimate {
    /// Starts from a probe that has made one step.
    pub fn new(probe: &Refinement) -> Self {
        let first = probe.iterate.x.to_vec();
        let mut probe_weights = probe.iterate.magnitudes.to_vec();
        weigh_probe(&mut probe_weights, &first);
        Self {
            vector: first.clone(),
            first,
            stability: probe.stability(),
            probe_weights,
            ascent: Ascent::default(),
            solving: None,
            is_done: false,
        }
    }

    /// Takes the last solve, and starts the next.
    pub fn advance(&mut self, solver: &mut Solver) -> Result<(), Halt> {
        if let Some(solving) = self.solving.take() {
            solver.finish_solve(solving, &mut self.vector)?;
        }
        if !self.is_done {
            match self.ascent.advance(&mut self.vector) {
                Some(transposed) => {
                    self.solving = Some(solver.start_solve(&self.vector, transposed)?)
                }
                None => self.is_done = true,
            }
        }
        Ok(())
    }

    /// Finishes, unless the refined probe shows that the factors' inverse is not like the matrix's.
    pub fn conclude(
        mut self,
        solver: &mut Solver,
        probe: &Refinement,
    ) -> Result<Option<Condition>, Halt> {
        let is_trusted = self.stability != Stability::Unstable;
        let has_converged = probe.stability() == Stability::Componentwise;
        let stretch = has_converged.then(|| stretch(&self.first, probe.best)).flatten();
        let Some(stretch) = is_trusted.then_some(1.0).or(stretch) else { return Ok(None) };
        while !self.is_done {
            self.advance(solver)?;
        }
        Ok(Some(Condition {
            inverse_norm: self.ascent.norm * stretch,
            probe_weights: self.probe_weights,
            stretch: stretch.max(1.0),
        }))
    }
}

/// How many times the matrix's inverse is as large as the factors', if the probe's `first` and `last`
/// answers show that.
fn stretch(first: &[f64], last: &[f64]) -> Option<f64> {
    let distance =
        |factor: f64| norm(first.iter().zip(last).map(|(first, last)| factor * first - last));
    if distance(1.0) <= LARGEST_DRIFT * norm([norm_of(first), norm_of(last)]) {
        return Some(1.0);
    }
    let factor = norm_of(last) / norm_of(first);
    [factor, -factor]
        .iter()
        .any(|&it| distance(it) <= LARGEST_TILT * norm_of(last))
        .then_some(factor)
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_an_answer_that_points_the_right_way_is_stretched() {
        let last = [8.0, -4.0, 0.1];
        assert_eq!(super::stretch(&[6.0, -1.0, 1.0], &last), Some(1.0));
        assert_eq!(super::stretch(&[-1.0, 0.5, 0.05], &last), Some(8.0));
        assert_eq!(super::stretch(&[1.0, 0.5, 0.05], &last), None);
        assert_eq!(super::stretch(&[0.0; 3], &last), None);
    }
}
