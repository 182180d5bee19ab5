//! The sweep that factors a band matrix, on any number of devices.
//!
//! Each band is factored in its turn, and applied to those below it (right-looking). A band may join late,
//! since it is on its way yet or has no room before its panel. It is then first brought up to date with the
//! finished ones (left-looking).

use super::matrix::{Band, BandMatrix, Upper};
use super::placement::Placement;
use super::residence::Residence;
use crate::report::Step;
use crate::runtime::{Fence, Halt, Plan};
use std::collections::BTreeMap;
use std::ops::Range;

/// The arithmetic of a factorisation.
pub trait Steps {
    /// Factors a band that every earlier band has updated. Its spare row may hold anything.
    fn factor(&mut self, plan: &mut Plan, band: &Band) -> Result<(), Halt>;

    /// Applies a factored band to some bands `below`. All lie on one device.
    fn update(&mut self, plan: &mut Plan, factored: &Upper, below: &[&Band]) -> Result<(), Halt>;

    /// Whether the bands so far show that the rest is not worth doing.
    fn has_failed(&mut self, _plan: &mut Plan) -> Result<bool, Halt> {
        Ok(false)
    }
}

/// Records the factorisation, and gives the factors.
pub fn sweep(
    plan: &mut Plan,
    placement: &Placement,
    mut residence: Residence,
    steps: &mut impl Steps,
) -> Result<(BandMatrix, Progress), Halt> {
    let bands = residence.working.bands.clone();
    let horizons = &placement.horizons();
    let mut progress = Progress::new(bands.len());
    for panel in &placement.panels {
        residence.load(plan, panel.clone().filter(|&index| placement.joins[index] == 0))?;
        let mut updates = Updates { placement, horizons, panel, applied: vec![0; panel.end] };
        for (index, band) in bands[..panel.end].iter().enumerate() {
            if steps.has_failed(plan)? {
                break;
            }
            if panel.contains(&index) {
                plan.begin(Some(Step::Factor), Some(index));
                steps.factor(plan, band)?;
                progress.mark(plan, band);
            }
            residence.publish(plan, index, panel)?;
            for (factored, below) in updates.due_after(index) {
                residence.load(plan, below.iter().copied())?;
                progress.count(factored, below.len());
                let below = Vec::from_iter(below.iter().map(|&index| &bands[index]));
                plan.begin(Some(Step::Update), Some(factored));
                steps.update(
                    plan,
                    &residence.copy_on(below[0].device(), factored, panel),
                    &below,
                )?;
            }
        }
    }
    Ok((residence.into_factors(plan)?, progress))
}

/// Decides when each factored band is applied to each band of a panel.
///
/// A device that owns one of the next bands, up to the horizon, updates only those. It catches up on the rest
/// once it has factored and published them, so that no other device waits meanwhile.
struct Updates<'a> {
    placement: &'a Placement,
    horizons: &'a [usize],
    panel: &'a Range<usize>,
    /// How many each band has had.
    applied: Vec<usize>,
}

impl Updates<'_> {
    /// Once band `latest` is published: each band to apply now, with some bands on one device.
    fn due_after(&mut self, latest: usize) -> Vec<(usize, Vec<usize>)> {
        let Placement { owners, joins, .. } = self.placement;
        let open = self.panel.start.max(latest + 1)..self.panel.end;
        let mut due = BTreeMap::<_, Vec<_>>::new();
        for index in open.clone().filter(|&index| joins[index] <= latest + 1) {
            let can_wait = |factored: usize| {
                let horizon = self.horizons[factored].clamp(open.start, open.end);
                index >= horizon && owners[open.start..horizon].contains(&owners[index])
            };
            while self.applied[index] <= latest && !can_wait(self.applied[index]) {
                due.entry((self.applied[index], owners[index])).or_default().push(index);
                self.applied[index] += 1;
            }
        }
        due.into_iter().map(|((factored, _), below)| (factored, below)).collect()
    }
}

/// How far a sweep is. Applying a band to another is as much work as there are bands from it on.
#[derive(Default)]
pub struct Progress {
    bands: usize,
    recorded: usize,
    /// Points on its way, each with the work that is done by then.
    marks: Vec<(Fence, usize)>,
}

impl Progress {
    fn new(bands: usize) -> Self {
        Self { bands, ..Self::default() }
    }

    /// Notes that band `factored` is applied to so many `others`.
    fn count(&mut self, factored: usize, others: usize) {
        self.recorded += others * (self.bands - factored);
    }

    /// The last band is left out, so that the first solve is recorded while it runs.
    fn mark(&mut self, plan: &mut Plan, factored: &Band) {
        self.count(self.marks.len(), 1);
        if self.marks.len() + 1 < self.bands {
            self.marks.push((plan.flush(factored.device()), self.recorded));
        }
    }

    /// Tells the job's owner how far the sweep is, until it is nearly done.
    pub fn follow(self, plan: &mut Plan) -> Result<(), Halt> {
        let all: usize = (1..=self.bands).map(|bands| bands * bands).sum();
        for (fence, work) in self.marks {
            plan.wait(fence)?;
            plan.progress(work as f64 / all as f64);
        }
        Ok(())
    }
}
