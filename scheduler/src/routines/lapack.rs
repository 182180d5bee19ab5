//! The entry behind the C library. It is internal, and may change in any release.

use super::routine::Routine;
use crate::job::Job;
use crate::linalg::lapack::{self, Stored};
use crate::report::Error;
use crate::runtime::Context;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::kernel::{Arithmetic, Cost};
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::random::Random;

pub const ROUTINE: Routine = Routine {
    name: "lapack",
    summary: "Internal, for the C library: LU or Cholesky factors as LAPACK stores them",
    inputs: "A [B]",
    parameters: &[],
    has_precision: false,
    schedule_fields: &["weights", "pattern", "tail", "look_ahead"],
    ranks: &[2, 1],
    reads_triangle: false,
    example,
    tolerance: 1e-12,
    prepare: None,
    cost,
    planner,
};

/// Each row has one entry that outweighs the rest, so that all devices choose the same pivots.
fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let mut random = Random::new(seed);
    let mut a = Vec::from_iter((0..size * size).map(|_| random.centred()));
    (0..size).for_each(|row| a[row * size + (row + size / 2) % size] += size as f64);
    let b = (0..size).map(|_| random.centred()).collect();
    (Parameters::default(), vec![Array::new(&[size, size], a), Array::new(&[size], b)])
}

fn arguments(job: &Job) -> Result<(Stored, Option<Stored>), Error> {
    let ([a] | [a, _]) = &job.inputs[..] else {
        return Err(Error::bad_input("lapack takes A, and perhaps B"));
    };
    let is_real = matches!(a.dtype().part(), Dtype::F32 | Dtype::F64);
    let stored = if a.shape().len() == 1 { Stored::packed(a) } else { Stored::dense(a) };
    let stored = stored.filter(|_| is_real && !a.is_empty()).ok_or_else(|| {
        let why =
            "A must be a matrix or a packed triangle of floating-point numbers, and not empty";
        Error::bad_input(why).in_inputs(&[0])
    })?;
    let suited = |b: &Array| {
        let suits = |rows: &Stored| [rows.width, stored.height] == [stored.width; 2];
        Stored::dense(b).filter(|rows| b.dtype() == a.dtype() && suits(rows)).ok_or_else(|| {
            let why = "with a B, A must be square, and B must have its type and its width";
            Error::bad_input(why).in_inputs(&[0, 1])
        })
    };
    let b = job.inputs.get(1).map(suited).transpose()?;
    Ok((stored, b))
}

fn planner(_: &Routine, context: &mut Context, job: &Job) -> Result<Vec<Array>, Error> {
    let (a, b) = arguments(job)?;
    let answer = lapack::factor(context, &a, b.as_ref())?;
    context.report.fields.insert("info".into(), answer.info.to_string());
    Ok(answer.arrays)
}

/// About 2/3 of each entry of A and twice each of B, for each pivot.
fn cost(_: &Routine, job: &Job) -> Result<Cost, Error> {
    let (a, b) = arguments(job)?;
    let entries = job.inputs.iter().zip([2.0 / 3.0, 2.0]).map(|(it, each)| it.len() as f64 * each);
    Ok(Cost {
        arithmetic: Arithmetic::Double,
        operations: entries.sum::<f64>() * (a.height.min(a.width) * a.parts().pow(2)) as f64,
        bytes: 2.0 * (a.size() + b.map_or(0, |b| b.size())) as f64,
    })
}
