//! One rung of the ladder: A on the devices, its factors, and whether those are good enough.

use super::arrival::Arrival;
use super::cholesky::Cholesky;
use super::condition::Condition;
use super::equilibration::{Findings, Scales};
use super::factorisation::{Factorisation, Pivots};
use super::given::Given;
use super::intake::Intake;
use super::lu::Lu;
use super::matrix::BandMatrix;
use super::placement::Placement;
use super::probe;
use super::qr;
use super::refine::{NEAR_SINGULAR, refine, rehearse};
use super::rhs::{Request, Rhs};
use super::solution::{Grade, Solution};
use super::solver::Solver;
use super::transpose::{Transposed, transpose};
use super::triangular::Triangular;
use crate::report::{Error, Method, Rung, Step};
use crate::runtime::{Context, Halt, Plan};
use rowband_core::internal::accuracy::{Stability, Standard, scaling::Scaling};
use std::time::Duration;

/// A, equilibrated, with factors unless the last ones failed.
pub struct System {
    pub plan: Plan,
    pub placement: Placement,
    pub method: Method,
    a: BandMatrix,
    scales: Scales,
    /// Whether `a` and its scales are by now the transpose of what was factored.
    is_transposed: bool,
    /// Whether A was scaled by its rows alone, where full equilibration might have done better.
    is_scaled_roughly: bool,
    factors: Option<Factors>,
}

struct Factors {
    factorisation: Box<dyn Factorisation>,
    pivots: Pivots,
    /// Once they have proved themselves.
    condition: Option<Condition>,
}

impl System {
    /// Factors `matrix`. It is uploaded unless the `old` system has it in the same places, and
    /// scaled in the same way.
    pub fn factor(
        context: &Context,
        matrix: &Given,
        method: Method,
        mut placement: Placement,
        old: Option<Self>,
        uploading: &mut Duration,
    ) -> Result<Self, Halt> {
        let is_symmetric = method == Method::Cholesky;
        let may_start_early = old.is_none()
            && matches!(method, Method::Lu | Method::Cholesky)
            && !context.options.experimental.upload_first;
        let old = old.filter(|old| {
            !old.is_scaled_roughly && old.placement.map_of_a() == placement.map_of_a()
        });
        let old = old.filter(|old| (old.method == Method::Cholesky) == is_symmetric);
        let old = old.and_then(|mut old| old.plan.reserve(&placement.bytes).is_ok().then_some(old));
        let (mut system, findings) = match old {
            Some(mut old) => {
                old.orient(false)?;
                (Self { placement, method, ..old }, None)
            }
            None => {
                let mut plan = context.plan();
                plan.reserve(&placement.bytes)?;
                let intake = Intake { matrix, is_symmetric, may_start_early };
                let (a, findings) = intake.run(&mut plan, &mut placement, uploading)?;
                let system = Self {
                    plan,
                    placement,
                    method,
                    a,
                    scales: Scales::default(),
                    is_transposed: false,
                    is_scaled_roughly: false,
                    factors: None,
                };
                (system, findings)
            }
        };

        let Self { plan, placement, a, scales, is_scaled_roughly, .. } = &mut system;
        let mut factorisation: Box<dyn Factorisation> = match method {
            Method::Triangular => Box::new(Triangular::factor(plan, a, placement)?),
            Method::Cholesky => Box::new(Cholesky::factor(plan, a, placement)?),
            Method::Lu => Box::new(Lu::factor(plan, a, placement)?),
            Method::Qr => qr::factor(plan, a, placement)?,
        };
        if let Some(findings) = findings {
            *scales = findings.receive(plan, matrix)?;
        }
        let late = |it: Arrival| Findings::download(plan, it.tables);
        let late = a.arrival.take().map(late).transpose()?;
        let pivots = factorisation.finish(plan)?;
        if let Some(findings) = late {
            *scales = findings.receive(plan, matrix)?;
            *is_scaled_roughly = !is_symmetric && !scales.has_even_rows();
            *uploading += placement.resting_place.map_or(plan.stalled(), |_| Duration::ZERO);
        }
        if let Some(host) = placement.resting_place {
            // The owners' memory is no longer needed, however long the factors are kept.
            plan.drain()?;
            let mut bytes = vec![0; placement.bytes.len()];
            bytes[host] = placement.bytes[host];
            plan.reserve(&bytes)?;
        }
        system.factors = Some(Factors { factorisation, pivots, condition: None });
        Ok(system)
    }

    pub fn is_factored(&self) -> bool {
        self.factors.is_some()
    }

    /// Frees the factors, and says what they had met.
    pub fn discard_factors(&mut self) -> Pivots {
        let Factors { factorisation, pivots, .. } = self.factors.take().expect("it is factored");
        factorisation.free(&mut self.plan);
        pivots
    }

    /// Makes later solves ones with the real matrix that was factored, or with its transpose.
    pub fn orient(&mut self, is_transposed: bool) -> Result<(), Halt> {
        if std::mem::replace(&mut self.is_transposed, is_transposed) != is_transposed {
            self.scales.transpose(transpose(&mut self.plan, &self.a)?);
            self.factors.iter_mut().for_each(|factors| factors.condition = None);
        }
        Ok(())
    }

    /// The matrix with its factors, and how it was scaled.
    pub fn solver(&mut self) -> (Solver<'_>, Scaling<'_>) {
        let factors = &*self.factors.as_ref().expect("it is factored").factorisation;
        (Solver { plan: &mut self.plan, a: &self.a, factors }, self.scales.scaling())
    }

    /// Makes later solves as stable as they can be.
    pub fn stabilise(&mut self) {
        self.factors.iter_mut().for_each(|it| _ = it.factorisation.stabilise(&mut self.plan));
    }

    /// Grades the factors themselves, by the probe. It gives nothing if they have broken down.
    pub fn examine(&mut self, standard: Standard) -> Result<Option<Grade>, Halt> {
        self.orient(false)?;
        let Self { plan, placement, method, a, scales, factors, .. } = self;
        let Factors { factorisation, pivots, .. } = factors.as_mut().expect("it is factored");
        plan.begin(Some(Step::Refine), None);
        let quality = loop {
            if matches!(pivots, Pivots::NotPositive(_)) {
                return Ok(None);
            }
            let mut solver = Solver { plan, a, factors: &**factorisation };
            let quality = probe::examine(&mut solver, a.order(), scales.scaling().norm, standard)?;
            if quality.stability < Stability::Unstable || !factorisation.stabilise(plan) {
                break quality;
            }
        };
        match (*pivots == Pivots::Zero, quality.stability < Stability::Unstable) {
            (true, true) => Err(Error::singular("elimination met a zero pivot").into()),
            (true, false) => Ok(None),
            (false, _) => Ok(Some(Grade { method: *method, rung: placement.rung, quality })),
        }
    }

    /// Solves, or gives nothing if these factors cannot be relied on.
    pub fn solve(&mut self, rhs: &Rhs) -> Result<Option<Solution>, Halt> {
        let Self { plan, placement, method, a, scales, is_transposed, factors, .. } = self;
        let Factors { factorisation, pivots, condition } =
            factors.as_mut().expect("it is factored");
        plan.begin(Some(Step::Refine), None);
        let rung = placement.rung;
        let columns = match pivots {
            Pivots::Sound => Vec::from_iter(0..rhs.width),
            Pivots::Zero => Vec::new(),
            Pivots::NotPositive(_) => return Ok(None),
        };
        let request = Request {
            rhs,
            columns: &columns,
            scaling: scales.scaling(),
            block: placement.block,
            slab: placement.slab,
            least: if rung < Rung::F64 { Stability::Componentwise } else { Stability::Unstable },
        };
        let solution = loop {
            let factors: &dyn Factorisation = match is_transposed {
                true => &Transposed(&mut **factorisation),
                false => &**factorisation,
            };
            let solver = &mut Solver { plan, a, factors };
            let solved = match solver.plan.is_simulated() {
                true => Some(rehearse(solver, request)?),
                false => refine(solver, request, condition)?,
            };
            let solution = solved.map(|(x, quality)| Solution {
                x,
                grade: Grade { method: *method, rung, quality },
            });
            if solution.as_ref().is_some_and(Solution::is_stable)
                || rung < Rung::F64
                || !factorisation.stabilise(plan)
            {
                break solution;
            }
        };
        let is_near_singular =
            solution.as_ref().is_some_and(|it| it.grade.quality.rcond < NEAR_SINGULAR);
        match (*pivots == Pivots::Zero, is_near_singular) {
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
