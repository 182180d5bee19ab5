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

/// The numbers that a [`Conditioning`] borrows.
pub struct Condition {
    inverse_norm: f64,
    probe_weights: Vec<f64>,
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
        let drift = norm(self.first.iter().zip(&*probe.best).map(|(first, best)| first - best));
        let size = norm([norm_of(&self.first), norm_of(probe.best)]);
        let was_near =
            probe.stability() == Stability::Componentwise && drift <= LARGEST_DRIFT * size;
        if self.stability == Stability::Unstable && !was_near {
            return Ok(None);
        }
        while !self.is_done {
            self.advance(solver)?;
        }
        Ok(Some(Condition { inverse_norm: self.ascent.norm, probe_weights: self.probe_weights }))
    }
}
