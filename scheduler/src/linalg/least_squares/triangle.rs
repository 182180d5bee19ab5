//! What is left of least squares once T = Q R: to fit R x = c or, for a wide A, R' x = c.

use super::problem::Problem;
use super::solved::{Solved, Spread, product, squared_norms};
use crate::linalg::field::threads_for;
use crate::report::{Code, Error};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::ReborrowMut;
use faer::{Mat, MatMut, MatRef};
use std::convert::Infallible;

/// Substitutes if the rank is full, and otherwise leaves out the small singular values.
///
/// If it `corrects`, which needs a tall A, it then adds the pseudo-inverse of R' R times A' (b - A x). That
/// leaves errors in proportion to each entry of A, and not to the norm of its column.
pub fn solve(
    problem: &Problem,
    r: MatRef<f64>,
    c: MatRef<f64>,
    corrects: bool,
) -> Result<Solved, Error> {
    let order = r.nrows();
    let norms = r.col_iter().map(|column| column.norm_l2()).collect();
    let Ok(spread) = Spread::estimate(norms, |vector| {
        divide_twice(r, MatMut::from_column_major_slice_mut(vector, order, 1));
        Ok::<_, Infallible>(())
    });
    let mut values = Vec::new();
    if order > 0 && (problem.lists_singular_values || !spread.is_of_full_rank(problem.rcond)) {
        values = singular_values(r)?;
    }
    // A complex matrix's come in pairs, which count or not together.
    let dropped = values.iter().filter(|&&value| value <= problem.rcond * values[0]).count();
    let rank = order - dropped.next_multiple_of(problem.parts);
    let mut solved = Solved {
        x: c.to_owned(),
        misfits: vec![0.0; c.ncols()],
        defects: None,
        rank,
        spread,
        singular_values: values,
        steps: corrects.into(),
    };
    let threads = threads_for(order * order * c.ncols());
    if rank < order {
        truncate(problem, if problem.is_wide { r.transpose() } else { r }, &mut solved)?;
    } else if problem.is_wide {
        solve_lower_triangular_in_place(r.transpose(), solved.x.as_mut(), threads);
    } else {
        solve_upper_triangular_in_place(r, solved.x.as_mut(), threads);
        if corrects {
            let mut correction = slopes(problem, solved.x.as_ref());
            divide_twice(r, correction.as_mut());
            solved.x += correction;
        }
    }
    Ok(solved)
}

/// Replaces c in `solved` by V (inverse of S) U' c, over the singular values that count.
fn truncate(problem: &Problem, square: MatRef<f64>, solved: &mut Solved) -> Result<(), Error> {
    let rank = solved.rank;
    let svd = square.svd().map_err(unconverged)?;
    let v = svd.V().subcols(0, rank);
    let divide =
        |rows: MatRef<f64>| Mat::from_fn(rank, rows.ncols(), |i, j| rows[(i, j)] / svd.S()[i]);
    let turned = product(svd.U().transpose(), solved.x.as_ref());
    solved.misfits = squared_norms(turned.get(rank.., ..));
    solved.x = product(v, divide(turned.as_ref()).as_ref());
    if solved.steps > 0 {
        let turned = product(v.transpose(), slopes(problem, solved.x.as_ref()).as_ref());
        solved.x += product(v, divide(divide(turned.as_ref()).as_ref()).as_ref());
    }
    // Which values are dropped depends on the columns' units, so all columns count in the same.
    let common = solved.spread.norm() / (square.ncols() as f64).sqrt();
    let least = solved.singular_values[..rank].last().map_or(0.0, |least| least / common);
    solved.spread = Spread { norms: vec![common; square.ncols()], least };
    Ok(())
}

/// A' (B - A X)
fn slopes(problem: &Problem, x: MatRef<f64>) -> Mat<f64> {
    product(problem.a().transpose(), (problem.b() - product(problem.a(), x)).as_ref())
}

/// Multiplies `columns` by the inverse of R' R.
pub fn divide_twice(r: MatRef<f64>, mut columns: MatMut<f64>) {
    let threads = threads_for(r.nrows() * r.nrows() * columns.ncols());
    solve_lower_triangular_in_place(r.transpose(), columns.rb_mut(), threads);
    solve_upper_triangular_in_place(r, columns, threads);
}

/// From the largest down.
pub fn singular_values(r: MatRef<f64>) -> Result<Vec<f64>, Error> {
    r.singular_values().map_err(unconverged)
}

fn unconverged<E>(_: E) -> Error {
    Error::failed(Code::Inaccurate, "the singular values did not converge")
}
