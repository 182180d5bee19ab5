//! Small systems, solved whole on the calling thread.

use super::problem::Problem;
use super::solution::{Grade, Solution};
use crate::job::{Precision, Strategy};
use crate::report::{Error, Rung};
use crate::runtime::Context;
use rowband_core::internal::small::{Factored, workspace_len};

/// The largest order, and the most right-hand sides, for which no device is worth waking: such a
/// solve takes about as long as two round trips to a GPU.
const TINY: usize = 64;

/// Whether a lone system is tiny, and nothing else was asked for.
pub fn suits(context: &Context, problem: &Problem) -> bool {
    (1..=TINY).contains(&problem.matrices.order)
        && problem.width <= TINY
        && context.usable.contains(&context.host())
        && !context.is_simulated()
        && matches!(context.options.precision, Precision::Auto | Precision::F64)
        && (context.options.strategy == Strategy::Auto || context.usable.len() == 1)
}

pub fn solve(problem: &Problem, member: usize) -> Result<Solution, Error> {
    let matrix = problem.matrices.member(member);
    let order = matrix.order;
    let b = problem.rhs_of(member)?;
    let mut workspace = vec![0.0; workspace_len(order)];
    let factored = Factored::new(order, matrix.entries.to_f64().into_iter(), &mut workspace)
        .map_err(|_| matrix.defect())?;
    let rung = if factored.is_robust { Rung::Robust } else { Rung::F64 };
    let mut x = vec![0.0; b.len()];
    let quality = factored.solve(
        problem.width,
        problem.standard,
        |row, column| b[column * order + row],
        |row, column, value| x[column * order + row] = value,
    );
    Solution { x, grade: Grade { rung, quality } }.checked()
}
