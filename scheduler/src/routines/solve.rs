//! The entry of the linear solver.

use super::routine::Routine;
use crate::job::Job;
use crate::linalg::{self, BatchOptions};
use crate::report::Error;
use rayon::prelude::*;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernel::{Arithmetic, Cost};
use rowband_core::internal::operation::{Parameter, Parameters};
use rowband_core::internal::random::Random;

pub const ROUTINE: Routine = Routine {
    name: Job::SOLVE,
    summary: "Solve A X = B",
    inputs: "A B",
    parameters: &[
        Parameter::switch("partial", "Answer the other members of a batch if one is not finite"),
        Parameter::switch("member-rcond", "Report the rcond of each member of a batch"),
    ],
    has_precision: true,
    ranks: &[2, 1],
    example,
    // The example's condition number is near 10 n, and each answer is refined to 1e-16 times that.
    tolerance: 1e-9,
    prepare: None,
    cost,
    planner: |_, context, job| {
        let (a, b, options) = arguments(job)?;
        Ok(vec![linalg::solve(context, a, b, options)?])
    },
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

fn arguments(job: &Job) -> Result<(&Array, &Array, BatchOptions), Error> {
    let [a, b] = &job.inputs[..] else {
        return Err(Error::bad_input("solve takes two inputs, A and B"));
    };
    let switch = |name| job.parameters.get(name).map(Option::unwrap_or_default);
    Ok((
        a,
        b,
        BatchOptions { is_partial: switch("partial")?, lists_rcond: switch("member-rcond")? },
    ))
}

/// 2/3 n^3 for each system's factors, and 2 n^2 for each right-hand side.
fn cost(_: &Routine, job: &Job) -> Result<Cost, Error> {
    let (a, b, _) = arguments(job)?;
    let order = linalg::check_shapes(a.shape(), b.shape())?.order as f64;
    let real = 2.0 * order * (a.len() as f64 / 3.0 + b.len() as f64);
    let is_complex = a.dtype().is_complex() || b.dtype().is_complex();
    Ok(Cost {
        arithmetic: Arithmetic::Single,
        operations: if is_complex { 4.0 * real } else { real },
        bytes: (a.bytes().len() + 2 * b.bytes().len()) as f64,
    })
}
