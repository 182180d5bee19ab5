//! Small systems, solved whole on the calling thread.

use super::given::Given;
use super::problem::Problem;
use super::rhs::Rhs;
use super::solution::{Grade, Solution};
use crate::job::{Precision, Strategy};
use crate::report::{Error, Method, Rung};
use crate::runtime::Context;
use rowband_core::internal::small::{Factored, lu::Pivoting, workspace_len};

/// The largest order, and the most right-hand sides, for which no device is worth waking: such a
/// solve takes about as long as two round trips to a GPU.
pub const TINY: usize = 64;

/// What the report says of that choice.
pub const REASON: &str = "so small a system is solved before a device could start";

/// Whether a lone system is tiny, and nothing else was asked for.
pub fn suits(context: &Context, problem: &Problem) -> bool {
    (1..=TINY).contains(&problem.matrices.order) && problem.width <= TINY && is_allowed(context)
}

/// Whether the job's options leave the host free to do the work itself.
pub fn is_allowed(context: &Context) -> bool {
    context.usable.contains(&context.host())
        && !context.is_simulated()
        && matches!(context.options.precision, Precision::Auto | Precision::F64)
        && (context.options.strategy_or(Strategy::Sfr) == Strategy::Auto
            || context.usable.len() == 1)
}

/// How unblocked elimination does a method.
pub fn pivoting(method: Method) -> Pivoting {
    match method {
        Method::Triangular => Pivoting::None,
        Method::Cholesky => Pivoting::Positive,
        Method::Lu | Method::Qr => Pivoting::Partial,
    }
}

/// Tries the matrix's first method, then partial pivoting, and then complete pivoting.
pub fn solve(problem: &Problem, member: usize) -> Result<Solution, Error> {
    let matrix = problem.matrices.member(member);
    let rhs = problem.rhs_of(member);
    rhs.check()?;
    let method = matrix.first_method()?;
    let is_stable =
        |solution: &Option<Solution>| solution.as_ref().is_some_and(Solution::is_stable);
    let mut best = attempt(&matrix, &rhs, method, pivoting(method))?;
    if method != Method::Lu && !is_stable(&best) {
        matrix.confirm_positive()?;
        best = Solution::better(best, attempt(&matrix, &rhs, Method::Lu, Pivoting::Partial)?);
    }
    if best.is_some() && !is_stable(&best) {
        best = Solution::better(best, attempt(&matrix, &rhs, Method::Lu, Pivoting::Complete)?);
    }
    best.ok_or_else(|| matrix.defect())?.checked()
}

/// Gives nothing if the matrix has no such factors.
fn attempt(
    matrix: &Given,
    rhs: &Rhs,
    method: Method,
    pivoting: Pivoting,
) -> Result<Option<Solution>, Error> {
    let order = matrix.order;
    let mut workspace = vec![0.0; workspace_len(order)];
    let entry = |row, column| matrix.get(row, column);
    let Ok(factored) =
        Factored::new(order, matrix.form.is_complex, entry, pivoting, &mut workspace)
    else {
        return Ok(None);
    };
    let rung = if factored.is_robust { Rung::Robust } else { Rung::F64 };
    let columns = Vec::from_iter(0..rhs.width);
    let mut b = vec![0.0; rhs.width * order];
    rhs.gather(&columns, &mut b);
    let mut answers = vec![0.0; b.len()];
    let quality = factored.solve(
        rhs.width,
        rhs.standard,
        |row, column| b[column * order + row],
        |row, column, value| answers[column * order + row] = value,
    );
    let mut x = rhs.zeros()?;
    rhs.scatter(&mut x, &columns, |column, row| answers[column * order + row]);
    Ok(Some(Solution { x: x.into(), grade: Grade { method, rung, quality } }))
}
