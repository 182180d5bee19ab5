//! Tries ever safer factors until one set gives a checked answer. A device's fault restarts the
//! rung on the devices that are left.

use super::problem::{Matrix, Problem};
use super::site;
use super::solution::{Grade, Solution, inverse_overflows};
use super::system::System;
use crate::job::Precision;
use crate::report::{Code, Error, Rung};
use crate::runtime::{Context, Halt};
use rowband_core::internal::accuracy::Standard;
use std::time::Duration;

/// Plain `f32` is hardly more exact than the split, so it is worth a try only where `f64` is so many
/// times slower. Cards for data centres have a ratio of 1 or 2, and the others of 16 to 64.
const SLOW_F64: f64 = 8.0;

/// A matrix, and the best factors made of it so far.
pub struct Ladder {
    matrix: Matrix,
    /// The fastest rung that has not failed.
    least: Option<Rung>,
    system: Option<System>,
    /// The time that this solve has spent on uploads.
    uploading: Duration,
}

impl Ladder {
    pub fn new(matrix: Matrix) -> Self {
        Self { matrix, least: None, system: None, uploading: Duration::ZERO }
    }

    pub fn bytes(&self) -> usize {
        self.matrix.entries.bytes().len()
            + self.system.as_ref().map_or(0, |system| system.plan.reserved())
    }

    /// Solves for the right-hand sides of one `member` of a problem.
    pub fn solve(
        &mut self,
        context: &mut Context,
        problem: &Problem,
        member: usize,
    ) -> Result<Solution, Error> {
        if self.matrix.order == 0 {
            return Ok(Solution { x: Vec::new(), grade: Grade::PERFECT });
        }
        let rhs = problem.rhs_of(member)?;
        self.system.iter_mut().for_each(|system| context.resume(&mut system.plan));
        let started = context.now();
        let solution = self.descend(context, &rhs, problem.standard);
        context.resident = Some(context.now() - started - std::mem::take(&mut self.uploading));
        self.system.iter_mut().for_each(|system| system.plan.park());
        solution?.checked()
    }

    fn descend(
        &mut self,
        context: &mut Context,
        rhs: &[f64],
        standard: Standard,
    ) -> Result<Solution, Error> {
        // An answer that is stable only in norms is kept in reserve while the next rung is tried.
        let mut reserve: Option<Solution> = None;
        loop {
            context.check_cancel()?;
            let ending = match self.attempt(context, rhs, standard) {
                Ok(Some(solution)) if solution.is_stable() => return Ok(solution),
                Ok(solution) => {
                    reserve = Solution::better(reserve, solution);
                    self.step_down(context)
                }
                Err(Halt::Fault(fault)) => context.survive(fault),
                Err(Halt::Error(error)) => Err(error),
            };
            match ending {
                Ok(()) => {}
                Err(error) if error.code == Code::Cancelled => return Err(error),
                Err(error) => {
                    return reserve.inspect(|it| self.return_to(it.grade.rung)).ok_or(error);
                }
            }
        }
    }

    /// Makes `rung` the one that later solves use.
    fn return_to(&mut self, rung: Rung) {
        self.system.take_if(|system| system.placement.rung != rung);
        self.least = Some(rung);
    }

    /// Solves with the present factors, or with new ones. If it halts, nothing is left on the devices.
    fn attempt(
        &mut self,
        context: &mut Context,
        rhs: &[f64],
        standard: Standard,
    ) -> Result<Option<Solution>, Halt> {
        let least = *self.least.get_or_insert(match context.options.precision {
            Precision::Auto | Precision::Mixed => Rung::SplitF16,
            Precision::F32 => Rung::F32,
            Precision::F64 => Rung::F64,
        });
        let mut system = match self.system.take() {
            Some(system) if system.is_factored() => system,
            old => {
                let order = self.matrix.order;
                let placement = site::place(context, least, order, rhs.len() / order)?;
                System::factor(context, &self.matrix, placement, old, &mut self.uploading)?
            }
        };
        system.placement.choice.report(&mut context.report);
        let solution = system.solve(rhs, standard)?;
        self.system = Some(system);
        Ok(solution)
    }

    fn step_down(&mut self, context: &mut Context) -> Result<(), Error> {
        let system = self.system.as_mut().expect("its factors have just failed");
        let is_slow_in_f64 = |&device: &usize| {
            let info = &context.devices()[device];
            !info.has_f64 || SLOW_F64 * info.rates.double < info.rates.single
        };
        let failed = system.placement.rung;
        let next = match failed {
            Rung::SplitF16 if system.placement.owners.iter().any(is_slow_in_f64) => Rung::F32,
            Rung::SplitF16 | Rung::F32 => Rung::F64,
            Rung::F64 => Rung::Robust,
            // Householder's method is backward stable, unless its answer is too large to hold.
            Rung::Robust => return Err(inverse_overflows()),
        };
        context.note(
            "fell_back",
            format!("{failed} factors were not good enough, so {next} ones were made"),
        );
        system.discard_factors();
        self.least = Some(next);
        Ok(())
    }
}
