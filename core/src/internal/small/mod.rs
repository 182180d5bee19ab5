//! A whole checked solve of one small system, on the caller's memory.
//!
//! If entries grow under partial pivoting, elimination starts again with complete pivoting.

pub mod lu;

use super::accuracy::audit::Audit;
use super::accuracy::condition::{Ascent, Conditioning, fill_probe, weigh_probe};
use super::accuracy::refinement::{Iterate, Polish, Refinement};
use super::accuracy::scaling::{Defect, Scaling};
use super::accuracy::{Quality, Standard, dot, take};
use core::convert::Infallible;
use lu::{Lu, Pivoting};

/// The `f64`s of workspace that a system of `order` equations needs: A, its factors, two vectors'
/// worth of exponents, one of swaps, two of weights, and a refinement.
pub const fn workspace_len(order: usize) -> usize {
    2 * order * order + (5 + Refinement::VECTORS) * order
}

/// An equilibrated matrix and its factors.
pub struct Factored<'a> {
    matrix: &'a [f64],
    scaling: Scaling<'a>,
    factors: Lu<'a>,
    workspace: &'a mut [f64],
    /// Whether it took complete pivoting.
    pub is_robust: bool,
}

impl<'a> Factored<'a> {
    /// Factors the matrix with this `entry` at each row and column. The order is at least 1.
    pub fn new(
        order: usize,
        entry: impl Fn(usize, usize) -> f64,
        pivoting: Pivoting,
        mut workspace: &'a mut [f64],
    ) -> Result<Self, Defect> {
        let [matrix, factors] = take(&mut workspace, order * order);
        let [exponents] = take(&mut workspace, 2 * order);
        let [swaps] = take(&mut workspace, order);
        let (row_swaps, column_swaps) = bytemuck::cast_slice_mut(swaps).split_at_mut(order);

        for (row, slots) in matrix.chunks_mut(order).enumerate() {
            slots.iter_mut().zip(0..).for_each(|(slot, column)| *slot = entry(row, column));
        }
        let scaling = Scaling::equilibrate(matrix, bytemuck::cast_slice_mut(exponents))?;
        let mut factors = Lu { entries: factors, row_swaps, column_swaps };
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
        let order = factors.row_swaps.len();
        let [weights, probe_weights] = take(&mut workspace, order);
        let mut audit = Audit::new(scaling, standard, weights);
        for column in 0..count {
            let b = |row| b(row, column);
            let mut refinement = Refinement::new(b, scaling, standard, Polish::Always, workspace);
            while !refinement.is_done() {
                step(matrix, &factors, &mut refinement.iterate);
                refinement.advance();
            }
            audit.deliver(&refinement, |row, x| store(row, column, x));
        }
        let scratch = &mut workspace[..order];
        let conditioning = probe(matrix, &factors, scratch, probe_weights);
        let Ok(quality) = audit.conclude(conditioning, scratch, |vector, transposed| {
            factors.solve(vector, transposed);
            Ok::<_, Infallible>(())
        });
        quality
    }
}

fn step(matrix: &[f64], factors: &Lu, Iterate { b, x, residual, magnitudes }: &mut Iterate) {
    factors.solve(residual, false);
    x.iter_mut().zip(&**residual).for_each(|(x, correction)| *x += correction);
    for (at, row) in matrix.chunks(x.len()).enumerate() {
        (residual[at], magnitudes[at]) = dot::precise_residual(b[at], row, x);
    }
}

fn probe<'a>(
    matrix: &[f64],
    factors: &Lu,
    x: &mut [f64],
    weights: &'a mut [f64],
) -> Conditioning<'a> {
    fill_probe(x);
    factors.solve(x, false);
    for (magnitude, row) in weights.iter_mut().zip(matrix.chunks(x.len())) {
        *magnitude = dot::residual(0.0, row, x).1;
    }
    weigh_probe(weights, x);
    let mut ascent = Ascent::default();
    while let Some(transposed) = ascent.advance(x) {
        factors.solve(x, transposed);
    }
    Conditioning { inverse_norm: ascent.norm, probe_weights: weights }
}
