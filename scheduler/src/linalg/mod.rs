//! Solves A X = B, and never without checking.
//!
//! `problem` checks the arguments, and has each matrix as it was `given`, and its `rhs`. A `batch`
//! mostly has one `fused` kernel. A lone system goes down the `ladder`: each rung has a `placement` of
//! a band `matrix` on devices, and makes a `factorisation` of it, by `lu`, `cholesky` or `qr`.
//! `refine` then gets a `solution` from those factors.

mod batch;
mod blas;
mod block;
mod cholesky;
mod condition;
mod cost;
mod equilibration;
mod factorisation;
mod fused;
mod given;
mod gmres;
mod ladder;
mod lu;
mod matrix;
mod packing;
mod placement;
mod problem;
mod qr;
mod refine;
mod rhs;
mod site;
mod small;
mod solution;
mod solver;
mod structure;
mod sweep;
mod system;
mod triangular;

use crate::job::Options;
use crate::report::{Error, Outcome};
use crate::runtime::Context;
pub use batch::BatchOptions;
use ladder::Ladder;
use problem::{Matrices, Problem};
pub(crate) use problem::{check_shapes, spread};
pub use problem::{row_sums, split_augmented};
use rowband_core::internal::array::Array;
use solution::Solution;
pub use structure::{Assume, Structure};

/// Solves one system, or a batch.
pub(crate) fn solve(
    context: &mut Context,
    a: &Array,
    b: &Array,
    structure: Structure,
    options: BatchOptions,
) -> Result<Array, Error> {
    let problem = Problem::new(Matrices::new(a, structure)?, b)?;
    if problem.matrices.is_batch {
        return batch::solve(context, &problem, options);
    }
    let solution = if small::suits(context, &problem) {
        context.report.reason = "so small a system is solved before a device could start".into();
        small::solve(&problem, 0)?
    } else {
        Ladder::new(problem.matrices.member(0)).solve(context, &problem, 0)?
    };
    Ok(deliver(context, &problem, solution))
}

fn deliver(context: &mut Context, problem: &Problem, solution: Solution) -> Array {
    solution.grade.report(&mut context.report, problem.matrices.equations);
    problem.deliver(solution.x)
}

/// A matrix whose factors stay on the devices until this is dropped.
pub struct Factored {
    matrices: Matrices,
    ladder: Ladder,
    options: Options,
}

impl Factored {
    /// Factors `a`. The outcome has no array, and the report that a typical solve would have.
    pub fn new(
        context: Context,
        a: &Array,
        structure: Structure,
    ) -> Result<(Self, Outcome), Error> {
        let matrices = Matrices::new(a, structure)?;
        if matrices.is_batch {
            return Err(Error::bad_input("only a single matrix can be kept factored, not a batch"));
        }
        let none = Array::from_bytes(a.dtype(), &[matrices.equations, 0], Default::default());
        let mut factored = Self {
            ladder: Ladder::kept(matrices.member(0)),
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
        let x = deliver(&mut context, &problem, solution);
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
