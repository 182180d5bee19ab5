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
    trusts_solves: bool,
    /// Whether the probe's first answer was so good that others may be worth polishing.
    pub is_accurate: bool,
}

impl Condition {
    pub fn conditioning(&self) -> Conditioning<'_> {
        let Self { inverse_norm, ref probe_weights, trusts_solves, .. } = *self;
        Conditioning { inverse_norm, probe_weights, trusts_solves }
    }
}

/// An estimate that is under way.
pub struct Estimate {
    /// The probe's answer before any correction, and how stable that was.
    first: Vec<f64>,
    stability: Stability,
    is_accurate: bool,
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
            is_accurate: probe.is_accurate(),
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

    /// Finishes, unless the refined probe shows that the factors are of no use.
    ///
    /// Factors may miss a small singular value, and still let refinement converge. The estimate then
    /// comes from `refine`, which gives the norm of a refined answer.
    pub fn conclude(
        mut self,
        solver: &mut Solver,
        probe: &Refinement,
        refine: impl FnOnce(&mut Solver, &[f64]) -> Result<Option<f64>, Halt>,
    ) -> Result<Option<Condition>, Halt> {
        let drift = norm(self.first.iter().zip(&*probe.best).map(|(first, best)| first - best));
        let size = norm([norm_of(&self.first), norm_of(probe.best)]);
        let has_converged = probe.stability() == Stability::Componentwise;
        let trusts_solves =
            self.stability != Stability::Unstable || has_converged && drift <= LARGEST_DRIFT * size;
        let inverse_norm = if trusts_solves {
            while !self.is_done {
                self.advance(solver)?;
            }
            Some(self.ascent.norm)
        } else if has_converged && solver.is_worth_saving() {
            let signs = signs_of_largest_row(solver, probe.best)?;
            refine(solver, &signs)?.map(|found| found.max(norm_of(probe.best)))
        } else {
            None
        };
        let Self { probe_weights, is_accurate, .. } = self;
        Ok(inverse_norm.map(|inverse_norm| Condition {
            inverse_norm,
            probe_weights,
            trusts_solves,
            is_accurate,
        }))
    }
}

/// The signs of the row of the inverse that gave the largest entry of an `answer`.
fn signs_of_largest_row(solver: &mut Solver, answer: &[f64]) -> Result<Vec<f64>, Halt> {
    let mut vector = answer.to_vec();
    let mut ascent = Ascent::default();
    if ascent.advance(&mut vector).is_some() {
        solver.solve(&mut vector, true)?;
        ascent.advance(&mut vector);
    }
    Ok(vector)
}
