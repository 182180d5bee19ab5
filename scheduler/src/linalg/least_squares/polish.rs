//! Refines a small fit of full rank, with products in twice the precision.

use super::problem::Problem;
use super::solved::Solved;
use super::triangle::divide_twice;
use faer::{Mat, MatRef};
use rowband_core::internal::accuracy::dot::residual;

/// The most entries of A, times the right-hand sides. They take about 2 ms.
const MOST_TERMS: usize = 1 << 17;

/// Each multiplies the error by about the condition number times a roundoff.
const STEPS: usize = 3;

/// With T = Q R, x gains the inverse of R' R times A' (b - A x). For a wide A it gains A' times the
/// inverse of R' R times (b - A x), and starts at zero, so that it stays in the span of A's rows.
/// Where that fails, as it may for a condition near 1e16, `solved` is left as it was.
pub fn polish(problem: &Problem, r: MatRef<f64>, solved: &mut Solved) {
    let (long, short) = problem.shape;
    let sides = solved.x.ncols();
    if solved.rank < short || !(1..=MOST_TERMS).contains(&(long * short).saturating_mul(sides)) {
        return;
    }
    let columns = problem.a().to_owned();
    let rows = columns.transpose().to_owned();
    let zeros = Mat::zeros(solved.x.nrows(), sides);
    let by_transpose = |vectors: &Mat<f64>| -less_product(zeros.as_ref(), &columns, vectors);
    let mut x = if problem.is_wide { zeros.clone() } else { solved.x.clone() };
    for _ in 0..STEPS {
        let residuals = less_product(problem.b(), &rows, &x);
        let mut short = if problem.is_wide { residuals } else { by_transpose(&residuals) };
        divide_twice(r, short.as_mut());
        x += if problem.is_wide { by_transpose(&short) } else { short };
    }
    let plain = std::mem::replace(&mut solved.x, x);
    match solved.check(problem) {
        Some(_) => solved.steps += STEPS,
        None => solved.x = plain,
    }
}

/// B - M' X, as if in twice the precision.
fn less_product(b: MatRef<f64>, m: &Mat<f64>, x: &Mat<f64>) -> Mat<f64> {
    Mat::from_fn(b.nrows(), b.ncols(), |row, side| {
        residual(b[(row, side)], m.col_as_slice(row), x.col_as_slice(side), true).0
    })
}
