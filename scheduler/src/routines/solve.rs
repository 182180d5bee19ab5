//! The entry of the linear solver.

use super::routine::Routine;
use crate::job::Job;
use crate::linalg;
use crate::report::Error;
use rayon::prelude::*;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernel::{Arithmetic, Cost};
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::random::Random;

pub const ROUTINE: Routine = Routine {
    name: Job::SOLVE,
    summary: "Solve A X = B",
    inputs: "A B",
    parameters: &[],
    has_precision: true,
    ranks: &[2, 1],
    example,
    // The example's condition number is near 10 n, and each answer is refined to 1e-16 times that.
    tolerance: 1e-9,
    prepare: None,
    cost,
    planner: |_, context, job| linalg::solve(context, job),
};

/// A system of order `size`, with entries uniform in [-0.5, 0.5).
fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let uniform = |shape: &[usize], seed| {
        let random = Random::new(seed);
        let places = (0..shape.iter().product::<usize>()).into_par_iter();
        Array::new(shape, places.map(|place| random.skip(place).centred()).collect())
    };
    (Parameters::default(), vec![uniform(&[size, size], seed), uniform(&[size], !seed)])
}

/// 2/3 n^3 for each system's factors, and 2 n^2 for each right-hand side.
fn cost(_: &Routine, job: &Job) -> Result<Cost, Error> {
    let [a, b] = &job.inputs[..] else {
        return Err(Error::bad_input("solve takes two inputs, A and B"));
    };
    let order = order(a.shape(), b.shape())? as f64;
    let real = 2.0 * order * (a.len() as f64 / 3.0 + b.len() as f64);
    let is_complex = a.dtype().is_complex() || b.dtype().is_complex();
    Ok(Cost {
        arithmetic: Arithmetic::Single,
        operations: if is_complex { 4.0 * real } else { real },
        bytes: (a.bytes().len() + 2 * b.bytes().len()) as f64,
    })
}

/// The order of the systems, if A is square and B has a row for each of its rows.
fn order(a: &[usize], b: &[usize]) -> Result<usize, Error> {
    let (&[order, columns] | &[_, order, columns]) = a else { return Err(misfit(a, b)) };
    match b.strip_prefix(&a[..a.len() - 1]) {
        Some([] | [_]) if order == columns => Ok(order),
        _ => Err(misfit(a, b)),
    }
}

fn misfit(a: &[usize], b: &[usize]) -> Error {
    Error::bad_input(format!(
        "A has shape {a:?} and B {b:?}, but A must be n x n and B n or n x k, each after any count of systems"
    )).in_inputs(&[0, 1])
}

#[cfg(test)]
mod tests {
    #[test]
    fn shapes_that_fit_give_the_order() {
        let order = |a: &[usize], b: &[usize]| super::order(a, b).ok();
        assert_eq!(order(&[3, 3], &[3]), Some(3));
        assert_eq!(order(&[3, 3], &[3, 0]), Some(3));
        assert_eq!(order(&[5, 3, 3], &[5, 3, 2]), Some(3));
        assert_eq!(order(&[3, 4], &[3]), None);
        assert_eq!(order(&[3, 3], &[4]), None);
        assert_eq!(order(&[5, 3, 3], &[3]), None);
        assert_eq!(order(&[3, 3], &[3, 1, 1]), None);
        assert_eq!(order(&[3], &[3]), None);
    }
}
