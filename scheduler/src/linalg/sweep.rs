//! The right-looking sweep over a band matrix, on any number of devices.

use super::matrix::{Band, BandMatrix, devices_of};
use crate::report::Error;
use crate::runtime::{Fence, Halt, Plan};
use rowband_core::internal::layout::Region;
use std::collections::BTreeMap;

/// The arithmetic of a factorisation.
pub trait Steps {
    /// Factors a band that every earlier band has updated.
    fn factor(&mut self, plan: &mut Plan, band: &Band) -> Result<(), Error>;

    /// Applies a factored band to some bands `below`. All lie on one device.
    fn update(&self, plan: &mut Plan, factored: &Band, below: &[&Band]);

    /// Whether the bands so far show that the rest is not worth doing.
    fn has_failed(&mut self, _plan: &mut Plan) -> Result<bool, Halt> {
        Ok(false)
    }
}

/// Records the factorisation of `matrix`, in place.
///
/// It looks ahead: the owner of the next band updates only that one, and then factors and publishes
/// it, so that no other device waits while it catches up on the rest.
pub fn sweep(
    plan: &mut Plan,
    matrix: &BandMatrix,
    steps: &mut impl Steps,
) -> Result<Progress, Halt> {
    let inboxes = Inboxes::new(plan, matrix);
    let mut progress = Progress::default();
    let mut deferred = (&matrix.bands[0], Vec::new());
    for (index, band) in matrix.bands.iter().enumerate() {
        let below = &matrix.bands[index + 1..];
        if steps.has_failed(plan)? {
            break;
        }
        steps.factor(plan, band)?;
        inboxes.publish(plan, band, below)?;
        progress.mark(plan, band);
        inboxes.update(plan, steps, deferred.0, &deferred.1);

        let can_wait = |other: &&Band| {
            inboxes.is_shared()
                && other.device() == below[0].device()
                && other.rows != below[0].rows
        };
        let (later, urgent): (Vec<_>, Vec<_>) = below.iter().partition(can_wait);
        inboxes.update(plan, steps, band, &urgent);
        deferred = (band, later);
    }
    inboxes.0.into_values().for_each(|inbox| plan.free(inbox));
    Ok(progress)
}

/// Where each device receives the band that another has factored. A lone device has none.
struct Inboxes(BTreeMap<usize, Region>);

impl Inboxes {
    fn new(plan: &mut Plan, matrix: &BandMatrix) -> Self {
        let Region { dtype, height, width, .. } = matrix.bands[0].store;
        let devices = Some(matrix.devices()).filter(|devices| devices.len() > 1);
        let inbox = |device| (device, plan.allocate(device, dtype, height, width));
        Self(devices.into_iter().flatten().map(inbox).collect())
    }

    fn is_shared(&self) -> bool {
        !self.0.is_empty()
    }

    /// A published band as `device` has it.
    fn copy_on(&self, device: usize, band: &Band) -> Band {
        if device == band.device() {
            return band.clone();
        }
        Band { store: self.0[&device].rows(..band.store.height), ..band.clone() }
    }

    /// Sends a band, from its diagonal on, to the owners of those `below`.
    fn publish(&self, plan: &mut Plan, band: &Band, below: &[Band]) -> Result<(), Error> {
        let part_on = |device| self.copy_on(device, band).store.columns(band.rows.start..);
        let others = devices_of(below).into_iter().filter(|&device| device != band.device());
        plan.send(part_on(band.device()), &others.map(part_on).collect::<Vec<_>>())
    }

    /// Has each device apply a published band to its own among `bands`.
    fn update(&self, plan: &mut Plan, steps: &impl Steps, published: &Band, bands: &[&Band]) {
        for device in devices_of(bands.iter().copied()) {
            let own: Vec<_> =
                bands.iter().copied().filter(|band| band.device() == device).collect();
            steps.update(plan, &self.copy_on(device, published), &own);
        }
    }
}

/// Points on a sweep's way, each with the fraction of the work that is done by then.
#[derive(Default)]
pub struct Progress(Vec<(Fence, f64)>);

impl Progress {
    /// The last band is left out, so that the first solve is recorded while it runs.
    fn mark(&mut self, plan: &mut Plan, band: &Band) {
        let left = 1.0 - band.rows.end as f64 / band.store.width as f64;
        if left > 0.0 {
            self.0.push((plan.flush(band.device()), 1.0 - left.powi(3)));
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
