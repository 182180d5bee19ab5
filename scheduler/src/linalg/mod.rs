//! Dense linear algebra, which gives no answer without checking it.
//!
//! `problem` checks the arguments, and has each matrix as it was `given`, and its `rhs`. A `batch`
//! mostly has one `fused` kernel. A lone system goes down the `ladder`: each rung has a `placement` of
//! a band `matrix` on devices, and makes a `factorisation` of it, by `lu`, `cholesky` or `qr`.
//! `refine` then gets a `solution` from those factors, which may be `kept`.
//!
//! A `determinant`, a Cholesky `root` or a large `inverse` is read from factors that the `probe` has vouched for.
//! `least_squares` has its own two methods.

mod alternation;
mod arrival;
mod batch;
mod blas;
mod block;
mod cholesky;
mod condition;
mod cost;
mod dealing;
mod deflation;
mod determinant;
mod equilibration;
mod factorisation;
mod fetch;
mod field;
mod fused;
mod given;
mod gmres;
mod householder;
mod intake;
mod inverse;
mod joining;
mod kept;
mod ladder;
pub(crate) mod lapack;
mod least_squares;
mod lu;
mod matrix;
mod pace;
mod packing;
mod placement;
mod probe;
mod problem;
mod qr;
mod refine;
mod residence;
mod rhs;
mod root;
mod site;
mod small;
mod solution;
mod solver;
mod stack;
mod structure;
mod substitution;
mod sweep;
mod system;
mod tables;
mod transpose;
mod triangular;
mod vectors;

use crate::report::Error;
use crate::runtime::Context;
pub(crate) use determinant::{Figure, determinant};
pub use kept::Factored;
use ladder::Ladder;
pub(crate) use least_squares::{FitOptions, check_fit, fit};
use problem::{Matrices, Problem};
pub(crate) use problem::{check_shapes, check_square, spread, with_unit_diagonal};
pub use problem::{row_sums, split_augmented};
pub(crate) use root::cholesky;
use rowband_core::internal::array::Array;
use solution::Subject;
pub use stack::BatchOptions;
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
        context.report.reason = small::REASON.into();
        small::solve(&problem, 0)?
    } else {
        Ladder::new(problem.matrices.member(0)).solve(context, &problem, 0, false)?
    };
    solution.grade.report(&mut context.report, Subject::Solution, problem.matrices.equations);
    Ok(problem.deliver(&solution.x))
}

/// Inverts one matrix, or a stack.
pub(crate) fn invert(
    context: &mut Context,
    a: &Array,
    structure: Structure,
    options: BatchOptions,
) -> Result<Array, Error> {
    let matrices = Matrices::new(a, structure)?;
    context.check_result(matrices.stored.byte_len())?;
    if inverse::suits(context, &matrices) {
        return inverse::invert(context, &matrices);
    }
    solve(context, a, &problem::identities(&matrices)?, structure, options)
}
