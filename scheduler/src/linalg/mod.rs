//! Solves A X = B, and never without checking.
//!
//! `problem` checks the arguments. A `batch` of small systems has one fused kernel. A larger system
//! goes down the `ladder`: each rung has a `placement` of a band `matrix` on devices, and makes a
//! `factorisation` of it, by `lu` or `qr`. `refine` then gets a `solution` from those factors.

mod batch;
mod blas;
mod condition;
mod cost;
mod equilibration;
mod factorisation;
mod gmres;
mod ladder;
mod lu;
mod matrix;
mod placement;
mod problem;
mod qr;
mod refine;
mod site;
mod small;
mod solution;
mod solver;
mod sweep;
mod system;

use crate::job::Options;
use crate::report::{Error, Outcome};
use crate::runtime::Context;
pub use batch::BatchOptions;
use ladder::Ladder;
pub(crate) use problem::check_shapes;
use problem::{Matrices, Problem};
use rowband_core::internal::array::Array;
use solution::Solution;

/// Solves one system, or a batch.
pub(crate) fn solve(
    context: &mut Context,
    a: &Array,
    b: &Array,
    options: BatchOptions,
) -> Result<Array, Error> {
    let problem = Problem::new(Matrices::new(a, b.dtype().is_complex())?, b)?;
    if problem.matrices.is_batch {
        return batch::solve(context, &problem, options);
    }
    let solution = if small::suits(context, &problem) {
        context.report.reason = "so small a system is solved before a device could start".into();
        small::solve(&problem, 0)?
    } else {
        Ladder::new(problem.matrices.member(0)).solve(context, &problem, 0)?
    };
    deliver(context, &problem, solution)
}

fn deliver(context: &mut Context, problem: &Problem, solution: Solution) -> Result<Array, Error> {
    solution.grade.report(&mut context.report, problem.matrices.equations);
    problem.answer(&solution.x)
}

/// A matrix whose factors stay on the devices until this is dropped.
pub struct Factored {
    matrices: Matrices,
    ladder: Ladder,
    options: Options,
}

impl Factored {
    /// Factors `a`. The outcome has no array, and the report that a typical solve would have.
    pub fn new(context: Context, a: &Array) -> Result<(Self, Outcome), Error> {
        let matrices = Matrices::new(a, false)?;
        if matrices.is_batch {
            return Err(Error::bad_input("only a single matrix can be kept factored, not a batch"));
        }
        let none = Array::from_bytes(a.dtype(), &[matrices.equations, 0], Default::default());
        let mut factored = Self {
            ladder: Ladder::new(matrices.member(0)),
            matrices,
            options: context.options.clone(),
        };
        let outcome = factored.solve(context, &none)?;
        Ok((factored, Outcome { arrays: Vec::new(), ..outcome }))
    }

    /// Solves for `b`, with the same checks as any solve. Factors that do not suffice, or whose
    /// device is lost, are replaced.
    pub fn solve(&mut self, mut context: Context, b: &Array) -> Result<Outcome, Error> {
        let problem = Problem::new(self.matrices.clone(), b)?;
        let solution = self.ladder.solve(&mut context, &problem, 0)?;
        let x = deliver(&mut context, &problem, solution)?;
        Ok(context.finish(vec![x]))
    }

    /// Those of the job that made it, for the context of each later solve.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The bytes that it holds, on the host and on devices.
    pub fn bytes(&self) -> usize {
        self.ladder.bytes()
    }
}
