//! The sweep that factors a band matrix, on any number of devices.
//!
//! It takes a panel, a run of bands, at a time. A panel is first brought up to date with the finished
//! bands (left-looking), and then each of its own bands is applied to the rest of it (right-looking).
//! So a panel needs none of the rows below it, which may be on their way yet, or have no room.

use super::matrix::{Band, BandMatrix, devices_of};
use super::placement::Placement;
use super::residence::Residence;
use crate::report::Step;
use crate::runtime::{Fence, Halt, Plan};
use std::collections::BTreeMap;

/// The arithmetic of a factorisation.
pub trait Steps {
    /// Factors a band that every earlier band has updated. Its spare row may hold anything.
    fn factor(&mut self, plan: &mut Plan, band: &Band) -> Result<(), Halt>;

    /// Applies a factored band to some bands `below`. All lie on one device.
    fn update(&mut self, plan: &mut Plan, factored: &Band, below: &[&Band]) -> Result<(), Halt>;

    /// Whether the bands so far show that the rest is not worth doing.
    fn has_failed(&mut self, _plan: &mut Plan) -> Result<bool, Halt> {
        Ok(false)
    }
}

/// Records the factorisation of `a`, and gives the factors.
pub fn sweep(
    plan: &mut Plan,
    a: &BandMatrix,
    placement: &Placement,
    residence: Residence,
    steps: &mut impl Steps,
) -> Result<(BandMatrix, Progress), Halt> {
    let mut progress = Progress::default();
    for panel in &placement.panels {
        plan.begin(Some(Step::Equilibrate), None);
        residence.load(plan, a, panel.clone())?;
        let bands = &residence.working.bands[..panel.end];
        let mut updates = Updates::new(bands, panel.start, placement.look_ahead);
        for (index, band) in bands.iter().enumerate() {
            if steps.has_failed(plan)? {
                break;
            }
            if panel.contains(&index) {
                plan.begin(Some(Step::Factor), Some(index));
                steps.factor(plan, band)?;
                progress.mark(plan, band, &bands[panel.end - 1]);
            }
            plan.begin(Some(Step::Publish), Some(index));
            residence.publish(plan, index, panel)?;
            for (factored, below) in updates.due_after(index) {
                plan.begin(Some(Step::Update), Some(factored));
                steps.update(
                    plan,
                    &residence.copy_on(below[0].device(), factored, panel),
                    &below,
                )?;
            }
        }
    }
    plan.begin(Some(Step::Refine), None);
    Ok((residence.into_factors(plan), progress))
}

/// Decides when each factored band is applied to each band of a panel.
///
/// A device that owns one of the next `look_ahead` bands updates only those. It catches up on the rest
/// once it has factored and published them, so that no other device waits meanwhile.
struct Updates<'a> {
    /// The panel's, and those above it.
    bands: &'a [Band],
    first: usize,
    look_ahead: usize,
    /// How many each band has had.
    applied: Vec<usize>,
}

impl<'a> Updates<'a> {
    fn new(bands: &'a [Band], first: usize, look_ahead: usize) -> Self {
        Self { bands, first, look_ahead, applied: vec![0; bands.len()] }
    }

    /// Once band `latest` is published: each band to apply now, with some bands on one device.
    fn due_after(&mut self, latest: usize) -> Vec<(usize, Vec<&'a Band>)> {
        let open = self.first.max(latest + 1)..self.bands.len();
        let mut due = Vec::new();
        for factored in latest.saturating_sub(self.look_ahead)..=latest {
            let horizon = (factored + self.look_ahead + 1).clamp(open.start, open.end);
            let hurried = devices_of(&self.bands[open.start..horizon]);
            let mut by_device = BTreeMap::<_, Vec<_>>::new();
            for (index, band) in open.clone().zip(&self.bands[open.clone()]) {
                let can_wait = index >= horizon && hurried.contains(&band.device());
                if self.applied[index] == factored && !can_wait {
                    self.applied[index] += 1;
                    by_device.entry(band.device()).or_default().push(band);
                }
            }
            due.extend(by_device.into_values().map(|below| (factored, below)));
        }
        due
    }
}

/// Points on a sweep's way, each with the fraction of the work that is done by then.
#[derive(Default)]
pub struct Progress(Vec<(Fence, f64)>);

impl Progress {
    /// The last band is left out, so that the first solve is recorded while it runs.
    fn mark(&mut self, plan: &mut Plan, band: &Band, last_of_panel: &Band) {
        let [done, end] =
            [band, last_of_panel].map(|it| it.rows.end as f64 / it.store.width as f64);
        let work = |height: f64, width: f64| height * height * (3.0 * width - height) / 2.0;
        if done < 1.0 {
            self.0.push((plan.flush(band.device()), work(end, 1.0) - work(end - done, 1.0 - done)));
        }
    }

    /// Tells the job's owner how far the sweep is, until it is nearly done.
    pub fn follow(self, plan: &mut Plan) -> Result<(), Halt> {
        for (fence, fraction) in self.0 {
            plan.wait(fence)?;
            plan.progress(fraction);
        }
        Ok(())
    }
}
