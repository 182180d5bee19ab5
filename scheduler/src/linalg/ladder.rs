//! Tries ever safer factors until one set gives a checked answer. A device's fault restarts the
//! rung on the devices that are left.

use super::Quality;
use super::factor::{self, Band};
use super::placement::Placement;
use super::problem::Matrix;
use super::refine::{self, Solution};
use super::resident::Resident;
use super::robust::Robust;
use super::system::{self, Findings, KeptBand, Scaling};
use crate::job::Precision;
use crate::report::{Error, Rung};
use crate::runtime::Context;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::accuracy::Standard;
use std::time::Duration;

/// The rcond under which a matrix may be singular, which only `f64` factors can settle.
const NEAR_SINGULAR: f64 = 1e-13;

/// A matrix, and the best factors made of it so far.
pub struct Ladder {
    matrix: Matrix,
    /// The fastest rung that has not failed.
    least: Option<Rung>,
    on_devices: Option<OnDevices>,
    robust: Option<(Robust, Scaling)>,
    /// From the current factors, once they have proved themselves.
    rcond: Option<f64>,
}

/// A on devices, with factors unless the last ones failed.
struct OnDevices {
    plan: Plan,
    placement: Placement,
    kept: Vec<KeptBand>,
    scaling: Scaling,
    bands: Vec<Band>,
    has_zero_pivot: bool,
}

impl Ladder {
    pub fn new(matrix: Matrix) -> Self {
        Self { matrix, least: None, on_devices: None, robust: None, rcond: None }
    }

    pub fn bytes(&self) -> usize {
        let on_devices = self.on_devices.as_ref().map_or(0, |stage| stage.plan.reserved());
        self.matrix.entries.bytes().len()
            + on_devices
            + self.robust.as_ref().map_or(0, |robust| robust.0.bytes())
    }

    /// Solves for `sides`, which lie one after another.
    pub fn solve(
        &mut self,
        context: &mut Context,
        sides: &[f64],
        standard: &Standard,
    ) -> Result<(Vec<f64>, Quality), Error> {
        if self.matrix.order == 0 {
            return Ok((Vec::new(), Quality::PERFECT));
        }
        if let Some(stage) = &mut self.on_devices {
            context.resume(&mut stage.plan);
        }
        let (started, mut uploading) = (context.now(), Duration::ZERO);
        let result = self.descend(context, sides, standard, &mut uploading);
        context.resident = Some(context.now() - started - uploading);
        if let Some(stage) = &mut self.on_devices {
            stage.plan.park();
        }
        result
    }

    fn descend(
        &mut self,
        context: &mut Context,
        sides: &[f64],
        standard: &Standard,
        uploading: &mut Duration,
    ) -> Result<(Vec<f64>, Quality), Error> {
        loop {
            context.check_cancel()?;
            let least = *self.least.get_or_insert(match context.options.precision {
                Precision::Auto | Precision::Mixed => Rung::SplitF16,
                Precision::F32 => Rung::F32,
                Precision::F64 => Rung::F64,
            });
            let attempt = match least {
                Rung::Robust => self.try_robust(context, sides, standard),
                _ => self.try_devices(context, least, sides, standard, uploading),
            };
            match (attempt, self.rcond) {
                (Ok((rung, Some(Solution { answers, steps, backward_error }))), Some(rcond)) => {
                    return Ok((answers, Quality { rung, steps, backward_error, rcond }));
                }
                (Ok((rung, _)), _) => self.step_down(context, rung)?,
                (Err(halt), _) => {
                    // After a mere range error the factors are sound, and worth keeping.
                    if !matches!(&halt, Halt::Error(error) if *error == refine::out_of_range()) {
                        (self.on_devices, self.rcond) = (None, None);
                    }
                    match halt {
                        Halt::Fault(fault) => context.survive(fault)?,
                        Halt::Error(error) => return Err(error),
                    }
                }
            }
        }
    }

    fn step_down(&mut self, context: &mut Context, failed: Rung) -> Result<(), Error> {
        // Plain f32 is hardly more exact than the split, so it is worth a try only where f64 is slow.
        let is_slow_in_f64 = |&device: &usize| {
            let info = &context.devices()[device];
            !info.has_f64 || 8.0 * info.rates.double < info.rates.single
        };
        let next = match failed {
            Rung::SplitF16
                if self
                    .on_devices
                    .iter()
                    .flat_map(|stage| &stage.placement.owners)
                    .any(is_slow_in_f64) =>
            {
                Rung::F32
            }
            Rung::SplitF16 | Rung::F32 => Rung::F64,
            Rung::F64 => Rung::Robust,
            // Householder's method is backward stable, unless its answer is too large to hold.
            Rung::Robust if self.rcond.is_none() => {
                return Err(Error::singular("its inverse overflows"));
            }
            Rung::Robust => {
                return Err(Error::failed(
                    "inaccurate",
                    "no method reached the backward error that is promised",
                ));
            }
        };
        context.note(
            "fell_back",
            format!("{failed} factors were not good enough, so {next} ones were made"),
        );
        (self.least, self.rcond) = (Some(next), None);
        if let Some(stage) = &mut self.on_devices {
            for band in stage.bands.drain(..) {
                band.inverses
                    .into_iter()
                    .flatten()
                    .chain([band.store])
                    .for_each(|region| stage.plan.free(region));
            }
        }
        Ok(())
    }

    fn try_robust(
        &mut self,
        context: &Context,
        sides: &[f64],
        standard: &Standard,
    ) -> Result<(Rung, Option<Solution>), Halt> {
        self.on_devices = None;
        let (factors, scaling) = match &mut self.robust {
            Some(robust) => robust,
            none => {
                none.insert(Robust::new(&self.matrix, context.devices()[context.host()].memory)?)
            }
        };
        Ok((Rung::Robust, refine::solve(factors, scaling, sides, standard, &mut self.rcond)?))
    }

    fn try_devices(
        &mut self,
        context: &mut Context,
        least: Rung,
        sides: &[f64],
        standard: &Standard,
        uploading: &mut Duration,
    ) -> Result<(Rung, Option<Solution>), Halt> {
        if self.on_devices.as_ref().is_none_or(|stage| stage.bands.is_empty()) {
            let placement =
                Placement::new(context, least, self.matrix.order, sides.len() / self.matrix.order)?;
            let (mut stage, findings) = self.admit(context, placement, uploading)?;
            let group = context.options.experimental.pivot_group;
            let factoring = factor::factor(&mut stage.plan, &stage.kept, &stage.placement, group)?;
            if let Some(findings) = findings {
                stage.scaling = findings.receive(&mut stage.plan, &self.matrix)?;
            }
            (stage.bands, stage.has_zero_pivot) = factoring.follow(&mut stage.plan)?;
            self.on_devices = Some(stage);
        }
        let OnDevices { plan, placement, kept, scaling, bands, has_zero_pivot } =
            self.on_devices.as_mut().expect("it was just made");
        placement.choice.report(&mut context.report);
        if plan.is_simulated() {
            self.rcond = Some(1.0);
            let factors = &mut Resident::new(plan, kept, bands);
            return Ok((
                placement.rung,
                Some(refine::rehearse(factors, placement.order, sides.len())?),
            ));
        }
        let sides = if *has_zero_pivot { &[] } else { sides };
        let solution = loop {
            let factors = &mut Resident::new(plan, kept, bands);
            let solution = refine::solve(factors, scaling, sides, standard, &mut self.rcond);
            let has_inverses = bands.iter().any(|band| band.inverses.is_some());
            if !(matches!(solution, Ok(None)) && placement.rung == Rung::F64 && has_inverses) {
                break solution;
            }
            let inverses = bands.iter_mut().filter_map(|band| band.inverses.take());
            inverses.flatten().for_each(|inverse| plan.free(inverse));
        };
        let is_near_singular = self.rcond.is_some_and(|rcond| rcond < NEAR_SINGULAR);
        match (*has_zero_pivot, is_near_singular) {
            // Growth can make a zero pivot too, so it is believed only of factors that are sound.
            (true, true) => Err(Error::singular("elimination met a zero pivot").into()),
            (true, false) => solution.map(|_| (placement.rung, None)),
            (false, true) if placement.rung < Rung::F64 => Ok((placement.rung, None)),
            (false, _) => Ok((placement.rung, solution?)),
        }
    }

    /// Gets the memory for a rung, and puts A in place unless it is there from the last one.
    fn admit(
        &mut self,
        context: &Context,
        placement: Placement,
        uploading: &mut Duration,
    ) -> Result<(OnDevices, Option<Findings>), Halt> {
        if let Some(mut stage) = self.on_devices.take()
            && stage.placement.keeps_like(&placement)
            && stage.plan.reserve(&placement.bytes).is_ok()
        {
            return Ok((OnDevices { placement, ..stage }, None));
        }
        let mut plan = context.plan();
        plan.reserve(&placement.bytes)?;
        let started = plan.now();
        let kept = system::upload(&mut plan, &self.matrix, &placement);
        plan.drain()?;
        *uploading += plan.now() - started;
        let findings = system::equilibrate(&mut plan, &kept)?;
        let (scaling, bands, has_zero_pivot) = Default::default();
        Ok((OnDevices { plan, placement, kept, scaling, bands, has_zero_pivot }, Some(findings)))
    }
}
