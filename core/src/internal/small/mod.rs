//! A whole checked solve of one small system, on the caller's memory.
//!
//! If entries grow under partial pivoting, elimination starts again with complete pivoting.

pub mod lu;

use super::accuracy::audit::Audit;
use super::accuracy::condition::{Ascent, Conditioning, fill_probe, weigh_probe};
use super::accuracy::determinant::Determinant;
use super::accuracy::refinement::{Iterate, Polish, Refinement};
use super::accuracy::scaling::{Defect, Scaling};
use super::accuracy::{Quality, Standard, dot, fraction, norm_of, take};
use super::simd::vectorised;
use core::convert::Infallible;
use lu::{Factors, Pivoting};

/// The `f64`s of workspace that a system of `order` equations needs: A, its factors, two vectors'
/// worth of exponents, one of swaps, two of weights, and a refinement.
pub const fn workspace_len(order: usize) -> usize {
    2 * order * order + (5 + Refinement::VECTORS) * order
}

/// An equilibrated matrix and its factors, both column-major.
pub struct Factored<'a> {
    matrix: &'a [f64],
    scaling: Scaling<'a>,
    factors: Factors<'a>,
    workspace: &'a mut [f64],
    /// Whether it took complete pivoting.
    pub is_robust: bool,
}

impl<'a> Factored<'a> {
    /// Factors the matrix with this `entry` at each row and column. The order is at least 1. If it
    /// `is_complex`, those are of its real [form](super::form).
    pub fn new(
        order: usize,
        is_complex: bool,
        entry: impl Fn(usize, usize) -> f64,
        pivoting: Pivoting,
        mut workspace: &'a mut [f64],
    ) -> Result<Self, Defect> {
        let [matrix, factors] = take(&mut workspace, order * order);
        let [exponents] = take(&mut workspace, 2 * order);
        let [swaps] = take(&mut workspace, order);

        for (column, slots) in matrix.chunks_mut(order).enumerate() {
            slots.iter_mut().zip(0..).for_each(|(slot, row)| *slot = entry(row, column));
        }
        let exponents = bytemuck::cast_slice_mut(exponents);
        let scaling = Scaling::equilibrate(matrix, exponents, &mut workspace[..order])?;
        let mut factors = Factors::new(factors, bytemuck::cast_slice_mut(swaps), is_complex);
        let has_grown = !factors.factor(matrix, pivoting)?;
        if has_grown {
            factors.factor(matrix, Pivoting::Complete)?;
        }
        let is_robust = has_grown || pivoting == Pivoting::Complete;
        Ok(Self { matrix, scaling, factors, workspace, is_robust })
    }

    /// Solves for `count` right-hand sides. `b` gives the entry at a row and column of B, and
    /// `store` takes that of X. A column of X is stored only after that of B has been read.
    pub fn solve(
        self,
        count: usize,
        standard: Standard,
        b: impl Fn(usize, usize) -> f64,
        mut store: impl FnMut(usize, usize, f64),
    ) -> Quality {
        let Self { matrix, scaling, factors, mut workspace, .. } = self;
        let order = matrix.len().isqrt();
        let [weights, probe_weights] = take(&mut workspace, order);
        let mut audit = Audit::new(scaling, standard, weights);
        for column in 0..count {
            let b = |row| b(row, column);
            let mut refinement = Refinement::new(b, scaling, standard, Polish::Always, workspace);
            while !refinement.is_done() {
                step(matrix, &factors, &mut refinement.iterate, probe_weights);
                refinement.advance();
            }
            audit
                .deliver(&mut refinement)
                .iter()
                .zip(0..)
                .for_each(|(&x, row)| store(row, column, x));
        }
        let scratch = &mut workspace[..order];
        let conditioning = probe(matrix, &factors, scratch, probe_weights);
        let Ok(quality) = audit.conclude(conditioning, scratch, |vector, transposed| {
            factors.solve(vector, transposed);
            Ok::<_, Infallible>(())
        });
        quality
    }

    /// Gives the determinant, and how well the factors solve the probe.
    pub fn determinant(self, standard: Standard) -> (Determinant, Quality) {
        let Self { matrix, scaling, factors, mut workspace, .. } = self;
        let [b, x, residual, magnitudes, scratch] = take(&mut workspace, matrix.len().isqrt());
        fill_probe(b);
        x.fill(0.0);
        residual.copy_from_slice(b);
        step(matrix, &factors, &mut Iterate { b, x, residual, magnitudes }, scratch);
        let normwise = fraction(norm_of(residual), scaling.norm * norm_of(x) + norm_of(b));
        let mut ascent = Ascent::default();
        while let Some(transposed) = ascent.advance(x) {
            factors.solve(x, transposed);
        }
        let quality = Quality::of_factors(normwise, scaling.norm, ascent.norm, standard);
        (factors.determinant(scaling.determinant_exponent()), quality)
    }
}

fn step(matrix: &[f64], factors: &Factors, iterate: &mut Iterate, scratch: &mut [f64]) {
    let Iterate { b, x, residual, magnitudes } = iterate;
    factors.solve(residual, false);
    x.iter_mut().zip(&**residual).for_each(|(x, correction)| *x += correction);
    residual.copy_from_slice(b);
    vectorised!(dot::precise_residuals(matrix, x, residual, magnitudes, scratch));
}

fn probe<'a>(
    matrix: &[f64],
    factors: &Factors,
    x: &mut [f64],
    weights: &'a mut [f64],
) -> Conditioning<'a> {
    fill_probe(x);
    factors.solve(x, false);
    weights.fill(0.0);
    vectorised!(for (column, x) in matrix.chunks(x.len()).zip(&*x) {
        weights.iter_mut().zip(column).for_each(|(magnitude, a)| *magnitude += (a * x).abs());
    });
    weigh_probe(weights, x);
    let mut ascent = Ascent::default();
    while let Some(transposed) = ascent.advance(x) {
        factors.solve(x, transposed);
    }
    Conditioning { inverse_norm: ascent.norm, probe_weights: weights, trusts_solves: true }
}
