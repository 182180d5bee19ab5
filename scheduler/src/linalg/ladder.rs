//! Tries ever safer factors until one set gives a checked answer. A device's fault restarts the
//! rung on the devices that are left.

use super::factorisation::Pivots;
use super::given::Given;
use super::problem::Problem;
use super::site::{self, Shape};
use super::solution::{Grade, Solution, inverse_overflows};
use super::system::System;
use crate::job::Precision;
use crate::report::{Code, Error, Method, Rung};
use crate::runtime::{Context, Halt};
use crate::split::Landing;
use rowband_core::internal::kernels::cholesky::Breakdown;
use std::time::Duration;

/// Plain `f32` is hardly more exact than the split, so it is worth a try only where `f64` is so many
/// times slower. Cards for data centres have a ratio of 1 or 2, and the others of 16 to 64.
const SLOW_F64: f64 = 8.0;

/// What is done with each set of factors. It gives nothing if they cannot be relied on.
pub type Work<'a> = &'a dyn Fn(&mut System) -> Result<Option<Solution>, Halt>;

/// A matrix, and the best factors made of it so far.
pub struct Ladder {
    pub matrix: Given,
    /// Whether it is to serve many solves.
    is_kept: bool,
    /// The fastest method and rung that have not failed.
    least: Option<(Method, Rung)>,
    /// The fastest rung that may be tried, with any method.
    pub floor: Rung,
    /// Until `f64` factors with pivots from a window have failed.
    trusts_windows: bool,
    system: Option<System>,
    /// The time that this solve has spent on uploads.
    uploading: Duration,
}

impl Ladder {
    pub fn new(matrix: Given) -> Self {
        Self {
            matrix,
            is_kept: false,
            least: None,
            floor: Rung::SplitF16,
            trusts_windows: true,
            system: None,
            uploading: Duration::ZERO,
        }
    }

    pub fn kept(matrix: Given) -> Self {
        Self { is_kept: true, ..Self::new(matrix) }
    }

    /// The bytes that it holds on devices.
    pub fn reserved(&self) -> usize {
        self.system.as_ref().map_or(0, |system| system.plan.reserved())
    }

    /// Solves for the right-hand sides of one `member` of a problem. If it `is_transposed`, that is
    /// with the transpose of the real matrix, from the same factors.
    pub fn solve(
        &mut self,
        context: &mut Context,
        problem: &Problem,
        member: usize,
        is_transposed: bool,
    ) -> Result<Solution, Error> {
        let rhs = problem.rhs_of(member);
        if !rhs.is_checked_late() {
            rhs.check()?;
        }
        if !problem.matrices.is_batch {
            *rhs.landing.lock() = Landing::take(context, rhs.values.byte_len());
        }
        if self.matrix.order == 0 {
            return Ok(Solution { x: rhs.zeros()?.into(), grade: Grade::PERFECT });
        }
        let solve = |system: &mut System| {
            system.orient(is_transposed)?;
            system.solve(&rhs)
        };
        let solution = self.run(context, rhs.width, &solve);
        // Bad input is named before any other fault.
        let blame =
            |error| context.check_cancel().and_then(|()| rhs.check()).err().unwrap_or(error);
        solution.map_err(blame)?.checked()
    }

    /// Gives what `read` makes of factors of `f64` quality. It may ask for safer ones, by giving
    /// nothing or a grade that is not stable.
    pub fn exact(
        &mut self,
        context: &mut Context,
        read: impl Fn(&mut System, Grade) -> Result<Option<Solution>, Halt>,
    ) -> Result<Solution, Error> {
        self.floor = Rung::F64;
        self.system.take_if(|system| system.placement.rung < Rung::F64);
        let standard = self.matrix.standard();
        self.run(context, 0, &|system| match system.examine(standard)? {
            Some(grade) => read(system, grade),
            None => Ok(None),
        })
    }

    /// Goes down until some `work`, with room for `width` right-hand sides, gives a final answer.
    pub fn run(
        &mut self,
        context: &mut Context,
        width: usize,
        work: Work,
    ) -> Result<Solution, Error> {
        self.system.iter_mut().for_each(|system| context.resume(&mut system.plan));
        let started = context.now();
        let solution = self.descend(context, width, work);
        context.resident = Some(context.now() - started - std::mem::take(&mut self.uploading));
        self.system.iter_mut().for_each(|system| system.plan.park());
        solution
    }

    /// A simulated matrix is all zeros, so it is taken at its word.
    fn first_method(&self, context: &Context) -> Result<Method, Error> {
        match self.matrix.stated_method() {
            stated if context.is_simulated() && stated != Method::Lu => Ok(stated),
            _ => self.matrix.first_method(),
        }
    }

    fn descend(
        &mut self,
        context: &mut Context,
        width: usize,
        work: Work,
    ) -> Result<Solution, Error> {
        // An answer that may not be the best is kept in reserve while the next rung is tried.
        let mut reserve: Option<Solution> = None;
        loop {
            context.check_cancel()?;
            let ending = match self.attempt(context, width, work) {
                Ok(Some(solution)) if solution.is_final() => return Ok(solution),
                Ok(solution) => {
                    reserve = Solution::better(reserve, solution);
                    self.step_down(context)
                }
                Err(Halt::Fault(fault)) => context.survive(fault),
                Err(Halt::Error(error)) => Err(error),
            };
            match ending {
                Ok(()) => {}
                Err(error) if matches!(error.code, Code::Cancelled | Code::TimeLimit) => {
                    return Err(error);
                }
                Err(error) => {
                    return reserve.inspect(|it| self.return_to(it.grade)).ok_or(error);
                }
            }
        }
    }

    /// Makes later solves use the factors of this grade.
    fn return_to(&mut self, Grade { method, rung, .. }: Grade) {
        self.system.take_if(|system| (system.method, system.placement.rung) != (method, rung));
        self.least = Some((method, rung));
    }

    /// Works with the present factors, or with new ones. If it halts, nothing is left on the devices.
    fn attempt(
        &mut self,
        context: &mut Context,
        width: usize,
        work: Work,
    ) -> Result<Option<Solution>, Halt> {
        let (method, least) = match self.least {
            Some(least) => least,
            None => *self.least.insert(match self.first_method(context)? {
                Method::Triangular => (Method::Triangular, Rung::F64),
                method => (method, first_rung(context)),
            }),
        };
        let mut system = match self.system.take() {
            Some(system) if system.is_factored() => system,
            old => {
                let shape = Shape {
                    order: self.matrix.order,
                    rhs_count: width,
                    is_complex: self.matrix.form.is_complex,
                };
                let mut placement =
                    site::place(context, (method, least.max(self.floor)), shape, self.is_kept)?;
                placement.has_window &= self.trusts_windows;
                let next = placement.rung;
                if let Some(failed) =
                    old.as_ref().map(|it| it.placement.rung).filter(|&it| it < next)
                {
                    let message =
                        format!("{failed} factors were not good enough, so {next} ones were made");
                    context.note("fell_back", message);
                }
                if placement.resting_place.is_some() {
                    let message = format!(
                        "the devices have no room for the factors, which rest on the host and were made in {} panels",
                        placement.panels.len()
                    );
                    context.note("out_of_core", message);
                }
                System::factor(context, &self.matrix, method, placement, old, &mut self.uploading)?
            }
        };
        system.placement.choice.report(&mut context.report);
        let solution = work(&mut system)?;
        self.system = Some(system);
        Ok(solution)
    }

    fn step_down(&mut self, context: &Context) -> Result<(), Error> {
        let system = self.system.as_mut().expect("its factors have just failed");
        let is_slow_in_f64 = |&device: &usize| {
            let info = &context.devices()[device];
            !info.has_f64 || SLOW_F64 * info.rates.double < info.rates.single
        };
        let method = system.method;
        let next = match (system.discard_factors(), system.placement.rung) {
            (Pivots::NotPositive(Breakdown::Clear), _) => {
                self.matrix.confirm_positive()?;
                (Method::Lu, first_rung(context))
            }
            (_, Rung::SplitF16) if system.placement.owners.iter().any(is_slow_in_f64) => {
                (method, Rung::F32)
            }
            (_, Rung::SplitF16 | Rung::F32) => (method, Rung::Sliced),
            (_, Rung::Sliced) => (method, Rung::F64),
            (_, Rung::F64) if method == Method::Cholesky => {
                self.matrix.confirm_positive()?;
                (Method::Lu, Rung::F64)
            }
            (_, Rung::F64) if method == Method::Lu && system.placement.has_window => {
                self.trusts_windows = false;
                (method, Rung::F64)
            }
            (_, Rung::F64) => (Method::Qr, Rung::Robust),
            // Householder's method is backward stable, unless its answer is too large to hold.
            (_, Rung::Robust) => return Err(inverse_overflows()),
        };
        self.least = Some(next);
        Ok(())
    }
}

fn first_rung(context: &Context) -> Rung {
    match context.options.precision {
        Precision::Auto | Precision::Mixed => Rung::SplitF16,
        Precision::F32 => Rung::F32,
        Precision::F64 => Rung::F64,
    }
}
