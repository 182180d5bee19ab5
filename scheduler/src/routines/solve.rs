//! The entry of the linear solver.

use super::routine::Routine;
use crate::job::Job;
use crate::linalg::{self, BatchOptions, Structure};
use crate::report::Error;
use crate::runtime::Context;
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
        Parameter::value("assume", "auto, general, positive, positive-upper, lower or upper"),
        Parameter::switch("transposed", "Solve with the transpose of A, unconjugated"),
        Parameter::switch("column-major", "The entries of each A come column by column"),
        Parameter::switch("shared", "Use one B for every member of a batch"),
        Parameter::switch("partial", "Answer the other members of a batch if one is not finite"),
        Parameter::switch("member-rcond", "Report the rcond of each member of a batch"),
    ],
    has_precision: true,
    schedule_fields: &["weights", "pattern", "tail", "teams", "look_ahead"],
    ranks: &[2, 1],
    example,
    // The example's condition number is near 10 n, and each answer is refined to 1e-16 times that.
    tolerance: 1e-9,
    prepare: None,
    cost,
    planner,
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

fn switch(job: &Job, name: &str) -> Result<bool, Error> {
    Ok(job.parameters.get(name)?.unwrap_or_default())
}

struct Arguments<'a> {
    a: &'a Array,
    b: &'a Array,
    x_shape: Vec<usize>,
    structure: Structure,
    options: BatchOptions,
}

fn arguments(job: &Job) -> Result<Arguments<'_>, Error> {
    let [a, b] = &job.inputs[..] else {
        return Err(Error::bad_input("solve takes two inputs, A and B"));
    };
    let options = BatchOptions {
        is_partial: switch(job, "partial")?,
        lists_rcond: switch(job, "member-rcond")?,
    };
    let x_shape = linalg::check_shapes(a.shape(), b.shape(), switch(job, "shared")?)?;
    Ok(Arguments { a, b, x_shape, structure: Structure::read(&job.parameters)?, options })
}

fn planner(_: &Routine, context: &mut Context, job: &Job) -> Result<Vec<Array>, Error> {
    let Arguments { a, b, x_shape, structure, options } = arguments(job)?;
    let mut b = b.clone();
    if b.shape() != x_shape {
        context.check_result(b.dtype().bytes_in(&x_shape).unwrap_or(usize::MAX))?;
        b = linalg::spread(&b, &x_shape)?;
    }
    Ok(vec![linalg::solve(context, a, &b, structure, options)?])
}

/// 2/3 n^3 for each system's factors, and 2 n^2 for each right-hand side.
fn cost(_: &Routine, job: &Job) -> Result<Cost, Error> {
    let Arguments { a, b, x_shape, .. } = arguments(job)?;
    let order = a.shape()[1] as f64;
    let unknowns: f64 = x_shape.iter().map(|&extent| extent as f64).product();
    let real = 2.0 * order * (a.len() as f64 / 3.0 + unknowns);
    Ok(Cost {
        arithmetic: Arithmetic::Single,
        operations: if a.dtype().is_complex() || b.dtype().is_complex() {
            4.0 * real
        } else {
            real
        },
        bytes: a.byte_len() as f64 + 2.0 * unknowns * b.dtype().size() as f64,
    })
}
