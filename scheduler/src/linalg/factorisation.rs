//! All that the ladder, refinement and the condition estimate know of a matrix's factors.

use super::matrix::{BandMatrix, Vectors};
use super::placement::Placement;
use crate::report::Error;
use crate::runtime::{Halt, Plan};

/// Factors of an equilibrated matrix. They may be inexact, or even wrong: answers are judged by
/// their residuals.
pub trait Factorisation: Send {
    /// Starts to factor `a`, which is left as it is.
    fn factor(plan: &mut Plan, a: &BandMatrix, placement: &Placement) -> Result<Self, Halt>
    where
        Self: Sized;

    /// Waits until solves can be recorded, and says whether a pivot was zero.
    fn finish(&mut self, _plan: &mut Plan) -> Result<bool, Halt> {
        Ok(false)
    }

    /// Records the solves with A, or with its transpose, for some right-hand sides.
    fn solve(&self, plan: &mut Plan, rhs: &[&[f64]], transposed: bool) -> Result<Vectors, Error>;

    /// Makes later solves slower and more stable, and says whether it could.
    fn stabilise(&mut self, _plan: &mut Plan) -> bool {
        false
    }

    /// Gives back its memory on the devices.
    fn free(self: Box<Self>, _plan: &mut Plan) {}
}
