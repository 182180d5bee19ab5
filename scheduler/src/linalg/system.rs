//! One rung of the ladder: A on the devices, its factors, and whether those are good enough.

use super::condition::Condition;
use super::equilibration::{Scales, equilibrate};
use super::factorisation::Factorisation;
use super::lu::Lu;
use super::matrix::BandMatrix;
use super::placement::Placement;
use super::problem::Matrix;
use super::qr::Qr;
use super::refine::{Request, refine, rehearse};
use super::solution::{Grade, Solution};
use super::solver::Solver;
use crate::report::{Error, Rung};
use crate::runtime::{Context, Halt, Plan};
use rowband_core::internal::accuracy::{Stability, Standard};
use std::time::Duration;

/// The rcond under which a matrix may be singular, which only `f64` factors can settle. It is a
/// thousand roundoffs, since `f32` factors may miss so small a singular value by as much.
const NEAR_SINGULAR: f64 = 1e-13;

/// A, equilibrated, with factors unless the last ones failed.
pub struct System {
    pub plan: Plan,
    pub placement: Placement,
    a: BandMatrix,
    scales: Scales,
    factors: Option<Factors>,
}

struct Factors {
    factorisation: Box<dyn Factorisation>,
    has_zero_pivot: bool,
    /// Once they have proved themselves.
    condition: Option<Condition>,
}

impl System {
    /// Factors `matrix`. It is uploaded unless the `old` system has it in the same places.
    pub fn factor(
        context: &Context,
        matrix: &Matrix,
        placement: Placement,
        old: Option<Self>,
        uploading: &mut Duration,
    ) -> Result<Self, Halt> {
        let old = old.filter(|old| old.placement.map_of_a() == placement.map_of_a());
        let old = old.and_then(|mut old| old.plan.reserve(&placement.bytes).is_ok().then_some(old));
        let mut findings = None;
        let mut system = if let Some(old) = old {
            Self { placement, ..old }
        } else {
            let mut plan = context.plan();
            plan.reserve(&placement.bytes)?;
            let started = plan.now();
            let a = BandMatrix::upload(&mut plan, &matrix.entries, placement.map_of_a());
            plan.drain()?;
            *uploading += plan.now() - started;
            findings = Some(equilibrate(&mut plan, &a)?);
            Self { plan, placement, a, scales: Scales::default(), factors: None }
        };

        let Self { plan, placement, a, scales, .. } = &mut system;
        let mut factorisation: Box<dyn Factorisation> = match placement.rung {
            Rung::Robust => Box::new(Qr::factor(plan, a, placement)?),
            _ => Box::new(Lu::factor(plan, a, placement)?),
        };
        if let Some(findings) = findings {
            *scales = findings.receive(plan, matrix)?;
        }
        let has_zero_pivot = factorisation.finish(plan)?;
        system.factors = Some(Factors { factorisation, has_zero_pivot, condition: None });
        Ok(system)
    }

    pub fn is_factored(&self) -> bool {
        self.factors.is_some()
    }

    pub fn discard_factors(&mut self) {
        self.factors
            .take()
            .into_iter()
            .for_each(|factors| factors.factorisation.free(&mut self.plan));
    }

    /// Solves, or gives nothing if these factors cannot be relied on.
    pub fn solve(&mut self, rhs: &[f64], standard: Standard) -> Result<Option<Solution>, Halt> {
        let Self { plan, placement, a, scales, factors } = self;
        let Factors { factorisation, has_zero_pivot, condition } =
            factors.as_mut().expect("it is factored");
        let rung = placement.rung;
        let request = Request {
            rhs: if *has_zero_pivot { &[] } else { rhs },
            scaling: scales.scaling(),
            standard,
            least: if rung < Rung::F64 { Stability::Componentwise } else { Stability::Unstable },
        };
        let solution = loop {
            let solver = &mut Solver { plan, a, factors: &**factorisation };
            let solved = match solver.plan.is_simulated() {
                true => Some(rehearse(solver, request)?),
                false => refine(solver, request, condition)?,
            };
            let solution =
                solved.map(|(x, quality)| Solution { x, grade: Grade { rung, quality } });
            if solution.as_ref().is_some_and(Solution::is_stable)
                || rung < Rung::F64
                || !factorisation.stabilise(plan)
            {
                break solution;
            }
        };
        let is_near_singular =
            solution.as_ref().is_some_and(|it| it.grade.quality.rcond < NEAR_SINGULAR);
        match (*has_zero_pivot, is_near_singular) {
            // Growth can make a zero pivot too, so it is believed only of factors that are sound.
            (true, true) => Err(Error::singular("elimination met a zero pivot").into()),
            (true, false) => Ok(None),
            (false, true) if rung < Rung::F64 => Ok(None),
            (false, _) => {
                Ok(solution.filter(|it| rung == Rung::Robust || it.grade.quality.is_acceptable()))
            }
        }
    }
}
