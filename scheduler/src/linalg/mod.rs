//! Solves A X = B, and never without checking.
//!
//! `problem` checks the arguments. A `batch` of small systems has one fused kernel. A larger system
//! goes down the `ladder`: each rung has a `placement` of bands on devices, puts the `system` there,
//! makes factors (`factor`, or `robust` on the host), and has `refine` judge them.

mod batch;
mod blocks;
mod estimate;
mod factor;
mod ladder;
mod placement;
mod problem;
mod refine;
mod resident;
mod robust;
mod system;
mod track;
mod workspace;

use crate::job::{Job, Options};
use crate::report::{Error, Outcome, Rung, SolveReport, Status};
use crate::runtime::Context;
use ladder::Ladder;
use problem::{Matrices, Problem};
use rowband_core::internal::accuracy::{Standard, error_bound};
use rowband_core::internal::array::Array;

/// The estimated relative error of x above which an answer comes with a warning.
const WORRYING_ERROR: f64 = 1e-2;

/// How one system was solved, or the worst of several.
#[derive(Clone, Copy, Debug)]
struct Quality {
    rung: Rung,
    steps: usize,
    backward_error: f64,
    rcond: f64,
}

impl Quality {
    /// That of a system with nothing to solve.
    const PERFECT: Self = Self { rung: Rung::F64, steps: 0, backward_error: 0.0, rcond: 1.0 };

    fn worst(self, other: Self) -> Self {
        Self {
            rung: self.rung.max(other.rung),
            steps: self.steps.max(other.steps),
            backward_error: self.backward_error.max(other.backward_error),
            rcond: self.rcond.min(other.rcond),
        }
    }

    fn status(&self, standard: &Standard) -> Status {
        if self.rcond >= standard.roundoff { Status::Ok } else { Status::IllConditioned }
    }

    fn report(self, context: &mut Context, problem: &Problem) {
        let Self { rung, steps, backward_error, rcond } = self;
        let error_bound = error_bound(backward_error, rcond, problem.standard.roundoff);
        let report = &mut context.report;
        report.status = self.status(&problem.standard);
        if report.status == Status::IllConditioned {
            report.warnings.push(format!(
                "the matrix is ill-conditioned (rcond {rcond:.1e}): x may have no correct digit"
            ));
        } else if error_bound > WORRYING_ERROR {
            report.warnings.push(format!(
                "the relative error of x may reach {error_bound:.1e} (rcond {rcond:.1e})"
            ));
        }
        let n = problem.matrices.equations;
        report.solve = Some(SolveReport {
            n,
            factors: rung,
            refinement_steps: steps,
            backward_error,
            rcond,
            error_bound,
            failed: None,
        });
    }
}

pub(crate) fn solve(context: &mut Context, job: &Job) -> Result<Vec<Array>, Error> {
    let ([a, b], true) = (&job.inputs[..], job.parameters.0.is_empty()) else {
        return Err(Error::bad_input("solve takes two inputs, A and B, and no parameters"));
    };
    let problem = Problem::new(Matrices::new(a, b.dtype().is_complex())?, b)?;
    if problem.matrices.is_batch {
        return Ok(vec![batch::solve(context, &problem)?]);
    }
    let (x, quality) = match batch::solve_on_this_thread(context, &problem) {
        Some(solved) => solved?,
        None => Ladder::new(problem.matrices.member(0)).solve(
            context,
            &problem.sides_of(0),
            &problem.standard,
        )?,
    };
    quality.report(context, &problem);
    Ok(vec![problem.answer(&x)?])
}

/// A matrix whose factors stay on the devices until this is dropped.
pub struct Factored {
    matrices: Matrices,
    ladder: Ladder,
    options: Options,
}

impl Factored {
    /// Factors `a`. The outcome has no array, and a report with the condition estimate.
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
        let (x, quality) =
            self.ladder.solve(&mut context, &problem.sides_of(0), &problem.standard)?;
        quality.report(&mut context, &problem);
        Ok(context.finish(vec![problem.answer(&x)?]))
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
