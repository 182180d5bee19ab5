//! A triangular matrix, which is its own factor.

use super::blas::Factor;
use super::factorisation::Factorisation;
use super::fetch::diagonal;
use super::matrix::BandMatrix;
use super::placement::Placement;
use super::substitution::divide;
use super::vectors::Vectors;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::accuracy::determinant::Determinant;
use rowband_core::internal::layout::Region;

pub struct Triangular {
    /// A, padded as substitution needs.
    copy: BandMatrix,
    factor: Factor,
}

impl Factorisation for Triangular {
    fn factor(plan: &mut Plan, a: &BandMatrix, placement: &Placement) -> Result<Self, Halt> {
        let half = a.triangle.expect("it was said to be triangular");
        let copy = a.copy(plan, placement.rung.dtype(), placement.map_of_factors())?;
        Ok(Self { copy, factor: Factor { half, is_unit: false } })
    }

    fn first_band(&self) -> Region {
        self.copy.bands[0].store
    }

    /// As rows, A x = b is x = b / A'.
    fn solve(&self, plan: &mut Plan, vectors: &mut Vectors, transposed: bool) -> Result<(), Halt> {
        Ok(divide(plan, vectors, &self.copy, self.factor, !transposed)?)
    }

    fn determinant(&self, plan: &mut Plan) -> Result<Determinant, Halt> {
        Ok(Determinant::of(diagonal(plan, &self.copy)?))
    }

    fn free(self: Box<Self>, plan: &mut Plan) {
        self.copy.free(plan);
    }
}
