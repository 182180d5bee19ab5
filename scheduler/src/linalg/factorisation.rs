//! All that the ladder, refinement and the condition estimate know of a matrix's factors.

use super::matrix::BandMatrix;
use super::placement::Placement;
use super::vectors::Vectors;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::accuracy::determinant::Determinant;
use rowband_core::internal::kernels::cholesky::Breakdown;
use rowband_core::internal::layout::Region;

/// What elimination met on the way.
#[derive(Clone, Copy, PartialEq)]
pub enum Pivots {
    Sound,
    Zero,
    NotPositive(Breakdown),
}

/// Factors of an equilibrated matrix. They may be inexact, or even wrong: answers are judged by
/// their residuals.
pub trait Factorisation: Send {
    /// Starts to factor `a`, which is left as it is.
    fn factor(plan: &mut Plan, a: &BandMatrix, placement: &Placement) -> Result<Self, Halt>
    where
        Self: Sized;

    /// Waits until solves can be recorded.
    fn finish(&mut self, _plan: &mut Plan) -> Result<Pivots, Halt> {
        Ok(Pivots::Sound)
    }

    /// Vectors must have its type and width, and best start on its device.
    fn first_band(&self) -> Region;

    /// Records that `vectors` are replaced by the inverse of A, or of its transpose, times them.
    fn solve(&self, plan: &mut Plan, vectors: &mut Vectors, transposed: bool) -> Result<(), Halt>;

    /// That of the matrix that the factors are of, which is complex if A is.
    fn determinant(&self, plan: &mut Plan) -> Result<Determinant, Halt>;

    /// The upper triangular R, if the factors are R' R.
    fn root(&self) -> Option<&BandMatrix> {
        None
    }

    /// Makes later solves slower and more stable, and says whether it could.
    fn stabilise(&mut self, _plan: &mut Plan) -> bool {
        false
    }

    /// Gives back its memory on the devices.
    fn free(self: Box<Self>, _plan: &mut Plan) {}
}
