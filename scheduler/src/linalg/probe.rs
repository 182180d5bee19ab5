//! The check of factors that are themselves the answer, and so cannot be refined.
//!
//! They solve a fixed random system once. Its residual, against the matrix itself, is their error
//! applied to a random vector.

use super::blas;
use super::fetch::fetch;
use super::solver::Solver;
use crate::runtime::Halt;
use rowband_core::internal::accuracy::condition::{Ascent, fill_probe};
use rowband_core::internal::accuracy::{Quality, Standard, fraction, norm_of};
use rowband_core::internal::array::Dtype;

/// An equilibrated matrix with its factors.
pub trait Probed {
    type Error;

    /// Replaces `vector` by the factors' inverse, or its transpose, times it.
    fn divide(&mut self, vector: &mut [f64], transposed: bool) -> Result<(), Self::Error>;

    /// b - A x
    fn residual(&mut self, x: &[f64], b: &[f64]) -> Result<Vec<f64>, Self::Error>;
}

/// Judges the factors of a matrix of this `order` and `norm`.
pub fn examine<P: Probed>(
    probed: &mut P,
    order: usize,
    norm: f64,
    standard: Standard,
) -> Result<Quality, P::Error> {
    let mut b = vec![0.0; order];
    fill_probe(&mut b);
    let mut x = b.clone();
    probed.divide(&mut x, false)?;
    let normwise = fraction(norm_of(&probed.residual(&x, &b)?), norm * norm_of(&x) + norm_of(&b));
    let mut ascent = Ascent::default();
    while let Some(transposed) = ascent.advance(&mut x) {
        probed.divide(&mut x, transposed)?;
    }
    Ok(Quality::of_factors(normwise, norm, ascent.norm, standard))
}

impl Probed for Solver<'_> {
    type Error = Halt;

    fn divide(&mut self, vector: &mut [f64], transposed: bool) -> Result<(), Halt> {
        self.solve(vector, transposed)
    }

    fn residual(&mut self, x: &[f64], b: &[f64]) -> Result<Vec<f64>, Halt> {
        let both = self.plan.allocate(self.a.bands[0].device(), Dtype::F64, 2, x.len());
        self.plan.upload_values([x, b].concat(), both);
        let residual = both.rows(1..);
        blas::everywhere(self.plan, self.a, both.rows(..1), residual, blas::subtract_product)?;
        let found = fetch(self.plan, [residual])?.concat();
        self.plan.free(both);
        Ok(found)
    }
}
