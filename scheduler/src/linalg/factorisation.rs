//! All that the ladder, refinement and the condition estimate know of a matrix's factors.

use super::matrix::{BandMatrix, Vectors};
use super::placement::Placement;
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

/// The diagonal of a square, as a column.
pub fn diagonal_of(square: Region) -> Region {
    Region { width: 1, pitch: square.pitch + 1, ..square }
}

/// Waits for the diagonal of some factors in `f64`. Of a complex matrix it gives the real parts.
pub fn diagonal(plan: &mut Plan, factors: &BandMatrix) -> Result<Vec<f64>, Halt> {
    let entries = fetch(plan, factors.bands.iter().map(|band| diagonal_of(band.diagonal())))?;
    Ok(entries.concat().into_iter().step_by(1 + usize::from(factors.is_complex)).collect())
}

/// Waits for the entries of some regions of `f64`.
pub fn fetch(
    plan: &mut Plan,
    regions: impl IntoIterator<Item = Region>,
) -> Result<Vec<Vec<f64>>, Halt> {
    let pending: Result<Vec<_>, _> = regions.into_iter().map(|it| plan.download(it)).collect();
    pending?.into_iter().map(|it| Ok(plan.receive(it)?.values_mut().to_vec())).collect()
}
