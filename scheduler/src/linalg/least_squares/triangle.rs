//! What is left of least squares once T = Q R: to fit R x = c or, for a wide A, R' x = c.

use super::problem::Problem;
use super::solved::{Solved, Spread, product, squared_norms};
use crate::linalg::field::threads_for;
use crate::report::{Code, Error};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::ReborrowMut;
use faer::{Mat, MatMut, MatRef, Par};
use std::convert::Infallible;

/// Substitutes if the rank is full, and otherwise leaves out the small singular values.
pub fn solve(problem: &Problem, r: MatRef<f64>, c: MatRef<f64>) -> Result<Solved, Error> {
    let order = r.nrows();
    let norms = r.col_iter().map(|column| column.norm_l2()).collect();
    let Ok(spread) = Spread::estimate(norms, |vector| {
        let mut vector = MatMut::from_column_major_slice_mut(vector, order, 1);
        solve_lower_triangular_in_place(r.transpose(), vector.rb_mut(), Par::Seq);
        solve_upper_triangular_in_place(r, vector, Par::Seq);
        Ok::<_, Infallible>(())
    });
    let mut singular_values = Vec::new();
    if order > 0 && (problem.lists_singular_values || !spread.is_of_full_rank(problem.rcond)) {
        singular_values = self::singular_values(r)?;
    }
    let square = if problem.is_wide { r.transpose() } else { r };
    // A complex matrix's come in pairs, which count or not together.
    let kept = singular_values.iter().filter(|&&value| value > problem.rcond * singular_values[0]);
    let rank = kept.count() / problem.parts * problem.parts;
    if rank < singular_values.len() {
        return truncate(square, c, rank, singular_values, spread.norm());
    }
    let mut x = c.to_owned();
    let threads = threads_for(order * order * c.ncols());
    match problem.is_wide {
        true => solve_lower_triangular_in_place(square, x.as_mut(), threads),
        false => solve_upper_triangular_in_place(square, x.as_mut(), threads),
    }
    Ok(Solved {
        x,
        misfits: vec![0.0; c.ncols()],
        defects: None,
        rank: order,
        spread,
        singular_values,
        steps: 0,
    })
}

/// x = V (inverse of S) U' c, over the first `rank` singular values.
fn truncate(
    square: MatRef<f64>,
    c: MatRef<f64>,
    rank: usize,
    singular_values: Vec<f64>,
    norm: f64,
) -> Result<Solved, Error> {
    let svd = square.svd().map_err(unconverged)?;
    let turned = product(svd.U().transpose(), c);
    let weights = Mat::from_fn(rank, c.ncols(), |row, side| turned[(row, side)] / svd.S()[row]);
    // Which values are dropped depends on the columns' units, so all columns count in the same.
    let common = norm / (square.ncols() as f64).sqrt();
    let least = singular_values[..rank].last().map_or(0.0, |least| least / common);
    Ok(Solved {
        x: product(svd.V().subcols(0, rank), weights.as_ref()),
        misfits: squared_norms(turned.get(rank.., ..)),
        defects: None,
        rank,
        spread: Spread { norms: vec![common; square.ncols()], least },
        singular_values,
        steps: 0,
    })
}

/// From the largest down.
pub fn singular_values(r: MatRef<f64>) -> Result<Vec<f64>, Error> {
    r.singular_values().map_err(unconverged)
}

fn unconverged<E>(_: E) -> Error {
    Error::failed(Code::Inaccurate, "the singular values did not converge")
}
