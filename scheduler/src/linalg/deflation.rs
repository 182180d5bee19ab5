//! Lets refinement converge where `f32` factors have missed one small singular value.
//!
//! A solve magnifies its own rounding along that singular vector, and differently each time, so
//! acceleration cannot learn it. Here the host takes that part of each residual, and solves get the rest.

use super::gmres::{dot, subtract};
use super::solver::Solver;
use crate::runtime::Halt;
use rowband_core::internal::accuracy::refinement::Iterate;

pub struct Deflation {
    /// The direction that solves magnify: about the left singular vector.
    left: Vec<f64>,
    /// An answer, in which the right singular vector outweighs the rest.
    x: Vec<f64>,
    /// A times that.
    image: Vec<f64>,
}

impl Deflation {
    /// From an answer that is slow to converge.
    pub fn new(solver: &mut Solver, slow: &Iterate) -> Result<Self, Halt> {
        let mut left = slow.x.to_vec();
        solver.solve(&mut left, true)?;
        let mut image = slow.b.to_vec();
        subtract(&mut image, 1.0, slow.residual);
        Ok(Self { left, x: slow.x.to_vec(), image })
    }

    /// Moves an answer so that its residual has nothing left in that direction.
    pub fn apply(&self, Iterate { x, residual, .. }: &mut Iterate) {
        let along = dot(&self.left, residual) / dot(&self.left, &self.image);
        if along.is_finite() {
            subtract(x, -along, &self.x);
            subtract(residual, along, &self.image);
        }
    }
}
