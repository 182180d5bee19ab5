//! The entry of least squares.

use super::dense::{self, COLUMN_MAJOR, switch};
use super::routine::Routine;
use super::solve;
use crate::job::Job;
use crate::linalg::{self, FitOptions};
use crate::report::Error;
use rowband_core::internal::kernel::Arithmetic;
use rowband_core::internal::operation::{Parameter, Parameters};

const RCOND: Parameter = Parameter::value(
    "rcond",
    "Singular values up to this fraction of the largest count as zero [default: 2^-52 max(m, n)]",
);
const SINGULAR_VALUES: Parameter =
    Parameter::switch("singular-values", "Report the singular values of A");

pub const ROUTINE: Routine = Routine {
    name: "lstsq",
    summary: "Give the X of least norm among those that bring A X nearest to B",
    parameters: &[RCOND, SINGULAR_VALUES, COLUMN_MAJOR],
    has_precision: false,
    schedule_fields: &["weights", "pattern", "tail"],
    example: |size, seed| {
        let inputs =
            vec![dense::uniform(&[2 * size, size], seed), dense::uniform(&[2 * size], !seed)];
        (Parameters::default(), inputs)
    },
    // Those of Householder's method.
    cost: |_, job| {
        let [a, b] = dense::a_and_b(job)?;
        options(job)?;
        let [rows, columns, sides] = linalg::check_fit(a.shape(), b.shape())?;
        let operations = a.len() as f64 * (2.0 * rows.min(columns) as f64 + 4.0 * sides as f64);
        Ok(dense::cost(job, Arithmetic::Double, operations, b.byte_len() as f64))
    },
    planner: |_, context, job| {
        let [a, b] = dense::a_and_b(job)?;
        Ok(linalg::fit(context, a, b, options(job)?)?.into())
    },
    ..solve::ROUTINE
};

fn options(job: &Job) -> Result<FitOptions, Error> {
    let rcond = job.parameters.get(RCOND.name)?;
    if rcond.is_some_and(f64::is_nan) {
        return Err(Error::bad_input("--rcond must be a number"));
    }
    Ok(FitOptions {
        rcond,
        lists_singular_values: switch(job, SINGULAR_VALUES)?,
        is_column_major: switch(job, COLUMN_MAJOR)?,
    })
}
