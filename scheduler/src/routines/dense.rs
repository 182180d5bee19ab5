//! What the entries of dense linear algebra share: parameters, examples and costs.

use crate::job::Job;
use crate::linalg::{self, BatchOptions};
use crate::report::Error;
use rayon::prelude::*;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernel::{Arithmetic, Cost};
use rowband_core::internal::operation::{Parameter, Parameters};
use rowband_core::internal::random::Random;

pub const ASSUME: Parameter =
    Parameter::value("assume", "auto, general, positive, positive-upper, lower or upper");
pub const COLUMN_MAJOR: Parameter =
    Parameter::switch("column-major", "The entries of each A come column by column");
pub const PARTIAL: Parameter =
    Parameter::switch("partial", "Answer the other members of a batch if one is not finite");
pub const MEMBER_RCOND: Parameter =
    Parameter::switch("member-rcond", "Report the rcond of each member of a batch");

pub fn switch(job: &Job, parameter: Parameter) -> Result<bool, Error> {
    Ok(job.parameters.get(parameter.name)?.unwrap_or_default())
}

pub fn batch_options(job: &Job) -> Result<BatchOptions, Error> {
    Ok(BatchOptions { is_partial: switch(job, PARTIAL)?, lists_rcond: switch(job, MEMBER_RCOND)? })
}

/// The input of a routine that takes only square matrices.
pub fn square(job: &Job) -> Result<&Array, Error> {
    match &job.inputs[..] {
        [a] => linalg::check_square(a.shape()).and(Ok(a)),
        _ => Err(Error::bad_input(format!("{} takes one input, A", job.operation))),
    }
}

pub fn a_and_b(job: &Job) -> Result<[&Array; 2], Error> {
    match &job.inputs[..] {
        [a, b] => Ok([a, b]),
        _ => Err(Error::bad_input(format!("{} takes two inputs, A and B", job.operation))),
    }
}

/// The cost of so many `operations` on real inputs, and of a result of so many `bytes`.
pub fn cost(job: &Job, arithmetic: Arithmetic, operations: f64, bytes: f64) -> Cost {
    let is_complex = job.inputs.iter().any(|input| input.dtype().is_complex());
    Cost {
        arithmetic,
        operations: if is_complex { 4.0 * operations } else { operations },
        bytes: job.inputs[0].byte_len() as f64 + bytes,
    }
}

/// n^3 for each matrix.
pub fn cubes(a: &Array) -> f64 {
    a.shape()[1] as f64 * a.len() as f64
}

/// Entries uniform in [-0.5, 0.5).
pub fn uniform(shape: &[usize], seed: u64) -> Array {
    let random = Random::new(seed);
    let places = (0..shape.iter().product::<usize>()).into_par_iter();
    Array::new(shape, places.map(|place| random.skip(place).centred()).collect())
}

pub fn uniform_example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    (Parameters::default(), vec![uniform(&[size, size], seed)])
}

/// The identity, and noise that it outweighs in each row.
pub fn dominant_example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let random = Random::new(seed);
    let entry =
        |at: usize| f64::from(at / size == at % size) + random.skip(at).centred() / size as f64;
    let entries = (0..size * size).into_par_iter().map(entry).collect();
    (Parameters::default(), vec![Array::new(&[size, size], entries)])
}
