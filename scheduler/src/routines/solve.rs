//! The entries that are solves: the general one, the triangular one and the inverse.

use super::dense::{self, ASSUME, COLUMN_MAJOR, MEMBER_RCOND, PARTIAL, switch};
use super::routine::Routine;
use crate::job::Job;
use crate::linalg::{self, Assume, Structure};
use crate::report::Error;
use crate::runtime::Context;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernel::{Arithmetic, Cost};
use rowband_core::internal::operation::{Parameter, Parameters};

const TRANSPOSED: Parameter =
    Parameter::switch("transposed", "Solve with the transpose of A, unconjugated");
const SHARED: Parameter = Parameter::switch("shared", "Use one B for every member of a batch");
const LOWER: Parameter = Parameter::switch("lower", "Read the lower triangle, and not the upper");
const UNIT_DIAGONAL: Parameter =
    Parameter::switch("unit-diagonal", "Take ones in place of the diagonal");

pub const ROUTINE: Routine = Routine {
    name: Job::SOLVE,
    summary: "Solve A X = B",
    inputs: "A B",
    parameters: &[ASSUME, TRANSPOSED, COLUMN_MAJOR, SHARED, PARTIAL, MEMBER_RCOND],
    has_precision: true,
    schedule_fields: &["weights", "pattern", "tail", "teams", "look_ahead"],
    ranks: &[2, 1],
    reads_triangle: false,
    example: |size, seed| with_vector(dense::uniform_example(size, seed), size, seed),
    // The example's condition number is near 10 n, and each answer is refined to 1e-16 times that.
    tolerance: 1e-9,
    prepare: None,
    cost: |_, job| cost(job, 2.0 / 3.0),
    planner: |_, context, job| {
        solve(context, job, dense::a_and_b(job)?[0], Structure::read(&job.parameters)?)
    },
};

pub const TRIANGULAR: Routine = Routine {
    name: "solve_triangular",
    summary: "Solve A X = B, from one triangle of A",
    parameters: &[LOWER, UNIT_DIAGONAL, TRANSPOSED, COLUMN_MAJOR, SHARED, PARTIAL, MEMBER_RCOND],
    has_precision: false,
    reads_triangle: true,
    example: |size, seed| with_vector(dense::dominant_example(size, seed), size, seed),
    cost: |_, job| cost(job, 0.0),
    planner: |_, context, job| {
        let assume = if switch(job, LOWER)? { Assume::Lower } else { Assume::Upper };
        let structure = Structure { assume, ..Structure::read(&job.parameters)? };
        match dense::a_and_b(job)?[0] {
            a if switch(job, UNIT_DIAGONAL)? => {
                solve(context, job, &linalg::with_unit_diagonal(a)?, structure)
            }
            a => solve(context, job, a, structure),
        }
    },
    ..ROUTINE
};

pub const INVERSE: Routine = Routine {
    name: "inv",
    summary: "Invert A",
    inputs: "A",
    parameters: &[ASSUME, COLUMN_MAJOR, PARTIAL, MEMBER_RCOND],
    ranks: &[2],
    example: dense::uniform_example,
    cost: |_, job| {
        let a = dense::square(job)?;
        Ok(dense::cost(job, Arithmetic::Double, 2.0 * dense::cubes(a), a.byte_len() as f64))
    },
    planner: |_, context, job| {
        let structure = Structure::read(&job.parameters)?;
        Ok(vec![linalg::invert(
            context,
            dense::square(job)?,
            structure,
            dense::batch_options(job)?,
        )?])
    },
    ..ROUTINE
};

fn with_vector(
    (parameters, mut inputs): (Parameters, Vec<Array>),
    size: usize,
    seed: u64,
) -> (Parameters, Vec<Array>) {
    inputs.push(dense::uniform(&[size], !seed));
    (parameters, inputs)
}

fn x_shape(job: &Job) -> Result<Vec<usize>, Error> {
    let [a, b] = dense::a_and_b(job)?;
    linalg::check_shapes(a.shape(), b.shape(), switch(job, SHARED)?)
}

fn solve(
    context: &mut Context,
    job: &Job,
    a: &Array,
    structure: Structure,
) -> Result<Vec<Array>, Error> {
    let x_shape = x_shape(job)?;
    let mut b = job.inputs[1].clone();
    if b.shape() != x_shape {
        context.check_result(b.dtype().bytes_in(&x_shape).unwrap_or(usize::MAX))?;
        b = linalg::spread(&b, &x_shape)?;
    }
    Ok(vec![linalg::solve(context, a, &b, structure, dense::batch_options(job)?)?])
}

/// `factoring` n^3 for each system's factors, and 2 n^2 for each right-hand side.
fn cost(job: &Job, factoring: f64) -> Result<Cost, Error> {
    let [a, b] = dense::a_and_b(job)?;
    let unknowns: f64 = x_shape(job)?.iter().map(|&extent| extent as f64).product();
    let operations = factoring * dense::cubes(a) + 2.0 * a.shape()[1] as f64 * unknowns;
    Ok(dense::cost(job, Arithmetic::Single, operations, 2.0 * unknowns * b.dtype().size() as f64))
}
