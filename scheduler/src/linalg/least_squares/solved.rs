//! An answer of least squares, what its method learnt of A, and its check.

use super::problem::Problem;
use crate::linalg::field::threads_for;
use faer::linalg::matmul::matmul;
use faer::{Accum, Mat, MatRef};
use rowband_core::internal::accuracy::condition::{fill_probe, weighted_inverse_norm};
use rowband_core::internal::accuracy::{Quality, ROUNDOFF, Stability, fraction};

/// The factor by which an estimate of the least singular value may be too large. That of its square
/// is normally within 3.
const ESTIMATE_MARGIN: f64 = 4.0;

/// The least change in A and b that an answer is taken to be exact for. A' r does not show all of it.
const LEAST_ERROR: f64 = 8.0 * ROUNDOFF;

/// How near the columns of T are to depending on each other.
pub struct Spread {
    /// The norm of each.
    pub norms: Vec<f64>,
    /// The least singular value that counts, once each column is divided by its norm.
    pub least: f64,
}

impl Spread {
    /// An estimate, which tends to be low. `divide` applies the inverse of T' T.
    pub fn estimate<E>(
        norms: Vec<f64>,
        mut divide: impl FnMut(&mut [f64]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let units = |value, at: usize| value * norms[at];
        let scratch = &mut vec![0.0; norms.len()];
        let inverse =
            weighted_inverse_norm(units, &norms, scratch, &mut |vector, _| divide(vector))?;
        Ok(Self { norms, least: inverse.sqrt().recip() })
    }

    /// The Frobenius norm of T.
    pub fn norm(&self) -> f64 {
        self.norms.iter().map(|norm| norm * norm).sum::<f64>().sqrt()
    }

    /// Whether every singular value of T is surely over `rcond` times the largest.
    pub fn is_of_full_rank(&self, rcond: f64) -> bool {
        let shortest = self.norms.iter().copied().fold(f64::INFINITY, f64::min);
        self.least * shortest > ESTIMATE_MARGIN * rcond * self.norm()
    }
}

/// All is of the scaled real problem.
pub struct Solved {
    pub x: Mat<f64>,
    /// The squared norm of each residual.
    pub misfits: Vec<f64>,
    /// Each A' r or, where A x = b can be met, each r, if the devices still had A to make them from.
    pub defects: Option<Mat<f64>>,
    pub rank: usize,
    pub spread: Spread,
    /// Empty unless they were asked for, or were needed for the rank.
    pub singular_values: Vec<f64>,
    pub steps: usize,
}

impl Solved {
    /// The same with further squares in each residual.
    pub fn missing(mut self, squares: Vec<f64>) -> Self {
        self.misfits.iter_mut().zip(squares).for_each(|(misfit, square)| *misfit += square);
        self
    }

    /// Its quality, unless its backward error is too large.
    ///
    /// With each column of A in units of its norm, a change of e in A and b changes x by about
    /// e (‖b‖ + ‖A‖ ‖x‖ + ‖A‖ ‖r‖ / s) / s, where s is the least singular value.
    pub fn check(&self, problem: &Problem) -> Option<Quality> {
        if self.rank == 0 {
            return Some(Quality { rcond: 0.0, ..Quality::PERFECT });
        }
        let Spread { ref norms, least } = self.spread;
        let norm = (norms.len() as f64).sqrt();
        let common = self.spread.norm() / norm;
        let unit = |unknown: usize| if problem.is_wide { common } else { norms[unknown] };
        let units = Vec::from_iter((0..self.x.nrows()).map(unit));
        let shortest = units.iter().copied().fold(f64::INFINITY, f64::min);

        let mut sizes = Vec::new();
        let mut sensitivity: f64 = 0.0;
        for ((x, b), misfit) in self.x.col_iter().zip(problem.b().col_iter()).zip(&self.misfits) {
            let scaled_x: f64 = x.iter().zip(&units).map(|(x, unit)| (x * unit).powi(2)).sum();
            let size = b.norm_l2() + norm * scaled_x.sqrt();
            let change = (size + norm * misfit.sqrt() / least) / least / shortest;
            // An x that is nearly zero is judged beside the least that could fit b.
            let x_norm = x.norm_l2().max(b.norm_l2() / self.spread.norm());
            sensitivity = sensitivity.max(fraction(change, x_norm));
            sizes.push(size);
        }
        let dropped = self.singular_values.get(self.rank).map_or(0.0, |it| it / self.spread.norm());
        let normwise = (self.backward_error(problem, &sizes, &units) - dropped).max(0.0);
        let is_sound = self.x.is_all_finite()
            && problem.standard.stability(normwise, 0.0) < Stability::Unstable;
        is_sound.then(|| Quality {
            steps: self.steps,
            normwise,
            rcond: (least / norm).min(1.0),
            error_bound: problem.standard.error_bound(normwise.max(LEAST_ERROR) * sensitivity, 0.0),
            ..Quality::PERFECT
        })
    }

    /// The norm of the defects, beside the `sizes` of the terms. One random sum stands for them all.
    fn backward_error(&self, problem: &Problem, sizes: &[f64], units: &[f64]) -> f64 {
        let mut signs = vec![0.0; sizes.len()];
        fill_probe(&mut signs);
        let weight =
            |side: usize, _| if sizes[side] > 0.0 { signs[side] / sizes[side] } else { 0.0 };
        let weights = Mat::from_fn(sizes.len(), 1, weight);
        let sum = |all: MatRef<f64>| product(all, weights.as_ref());
        let can_be_met = self.rank == problem.b().nrows();
        let defect = self.defects.as_ref().map(|all| sum(all.as_ref())).unwrap_or_else(|| {
            let residual = sum(problem.b()) - product(problem.a(), sum(self.x.as_ref()).as_ref());
            if can_be_met { residual } else { product(problem.a().transpose(), residual.as_ref()) }
        });
        let error = if can_be_met {
            defect.norm_l2()
        } else {
            let squares =
                defect.col(0).iter().zip(units).map(|(slope, unit)| (slope / unit).powi(2));
            (squares.sum::<f64>() / self.spread.norms.len() as f64).sqrt()
        };
        fraction(error, (sizes.len() as f64).sqrt())
    }
}

pub fn product(left: MatRef<f64>, right: MatRef<f64>) -> Mat<f64> {
    let mut result = Mat::zeros(left.nrows(), right.ncols());
    // To read an entry from memory takes as long as about 16 operations.
    let threads = threads_for(left.nrows() * left.ncols() * (16 + 2 * right.ncols()));
    matmul(&mut result, Accum::Replace, left, right, 1.0, threads);
    result
}

/// That of each column.
pub fn squared_norms(matrix: MatRef<f64>) -> Vec<f64> {
    matrix.col_iter().map(|column| column.squared_norm_l2()).collect()
}
