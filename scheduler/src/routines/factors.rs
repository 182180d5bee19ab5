//! The entries whose results are read from a matrix's factors.

use super::dense::{self, ASSUME, COLUMN_MAJOR, MEMBER_RCOND, PARTIAL};
use super::routine::Routine;
use super::solve;
use crate::job::Job;
use crate::linalg::{self, Assume, Figure, Structure};
use crate::report::Error;
use crate::runtime::Context;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernel::Arithmetic;
use rowband_core::internal::operation::{Parameter, Parameters};

const UPPER: Parameter =
    Parameter::switch("upper", "Read the upper triangle, and give the conjugate transpose of L");

pub const SLOGDET: Routine = Routine {
    name: "slogdet",
    summary: "Give the sign of the determinant of A, and the logarithm of its size",
    parameters: &[ASSUME, COLUMN_MAJOR, PARTIAL, MEMBER_RCOND],
    has_precision: false,
    cost: |_, job| {
        let operations = 2.0 / 3.0 * dense::cubes(dense::square(job)?);
        Ok(dense::cost(job, Arithmetic::Double, operations, 0.0))
    },
    planner: |_, context, job| determinant(context, job, Figure::Logarithm),
    ..solve::INVERSE
};

pub const DET: Routine = Routine {
    name: "det",
    summary: "Give the determinant of A",
    // That of a large uniform matrix overflows.
    example: |size, seed| {
        (Parameters::default().with("assume", "general"), dense::dominant_example(size, seed).1)
    },
    planner: |_, context, job| determinant(context, job, Figure::Value),
    ..SLOGDET
};

pub const CHOLESKY: Routine = Routine {
    name: "cholesky",
    summary: "Give the lower triangular L that, times its conjugate transpose, makes A",
    parameters: &[UPPER, COLUMN_MAJOR, PARTIAL, MEMBER_RCOND],
    reads_triangle: true,
    example: dense::dominant_example,
    cost: |_, job| {
        let a = dense::square(job)?;
        Ok(dense::cost(job, Arithmetic::Double, dense::cubes(a) / 3.0, a.byte_len() as f64))
    },
    planner: |_, context, job| {
        let is_upper = dense::switch(job, UPPER)?;
        let assume = if is_upper { Assume::PositiveUpper } else { Assume::Positive };
        let structure = Structure { assume, ..Structure::read(&job.parameters)? };
        let options = dense::batch_options(job)?;
        Ok(vec![linalg::cholesky(context, dense::square(job)?, structure, options)?])
    },
    ..SLOGDET
};

fn determinant(context: &mut Context, job: &Job, figure: Figure) -> Result<Vec<Array>, Error> {
    let structure = Structure::read(&job.parameters)?;
    let options = dense::batch_options(job)?;
    Ok(vec![linalg::determinant(context, dense::square(job)?, structure, options, figure)?])
}
