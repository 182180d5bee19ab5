//! The right-looking sweep over a band matrix, on any number of devices.

use super::matrix::{Band, BandMatrix, devices_of};
use crate::report::{Error, Step};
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
pub fn sweep(
    plan: &mut Plan,
    matrix: &BandMatrix,
    look_ahead: usize,
    steps: &mut impl Steps,
) -> Result<Progress, Halt> {
    let inboxes = Inboxes::new(plan, matrix, look_ahead);
    let mut updates = Updates::new(matrix, look_ahead);
    let mut progress = Progress::default();
    for (index, band) in matrix.bands.iter().enumerate() {
        if steps.has_failed(plan)? {
            break;
        }
        plan.begin(Some(Step::Factor), Some(index));
        steps.factor(plan, band)?;
        plan.begin(Some(Step::Publish), Some(index));
        inboxes.publish(plan, index)?;
        progress.mark(plan, band);
        for (factored, below) in updates.due_after(index) {
            plan.begin(Some(Step::Update), Some(factored));
            steps.update(plan, &inboxes.copy_on(below[0].device(), factored), &below);
        }
    }
    plan.begin(Some(Step::Refine), None);
    inboxes.free(plan);
    Ok(progress)
}

/// Decides when each factored band is applied to each band below it.
///
/// A device that owns one of the next `look_ahead` bands updates only those. It catches up on the rest
/// once it has factored and published them, so that no other device waits meanwhile.
struct Updates<'a> {
    matrix: &'a BandMatrix,
    look_ahead: usize,
    /// How many each band has had.
    applied: Vec<usize>,
}

impl<'a> Updates<'a> {
    fn new(matrix: &'a BandMatrix, look_ahead: usize) -> Self {
        Self { matrix, look_ahead, applied: vec![0; matrix.bands.len()] }
    }

    /// Once band `latest` is published: each band to apply now, with some bands on one device.
    fn due_after(&mut self, latest: usize) -> Vec<(usize, Vec<&'a Band>)> {
        let bands = &self.matrix.bands;
        let mut due = Vec::new();
        for factored in latest.saturating_sub(self.look_ahead)..=latest {
            let horizon = bands.len().min(factored + self.look_ahead + 1);
            let hurried = devices_of(&bands[latest + 1..horizon]);
            let mut by_device = BTreeMap::<_, Vec<_>>::new();
            for (index, band) in bands.iter().enumerate().skip(latest + 1) {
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

/// Where each device receives the bands that others have factored. A lone device has no such room.
struct Inboxes<'a> {
    bands: &'a [Band],
    /// Bands take turns in each device's. An update is put off for fewer turns than there are.
    rooms: BTreeMap<usize, Vec<Region>>,
}

impl<'a> Inboxes<'a> {
    fn new(plan: &mut Plan, matrix: &'a BandMatrix, look_ahead: usize) -> Self {
        let Region { dtype, height, width, .. } = matrix.bands[0].store;
        let devices = Some(matrix.devices()).filter(|devices| devices.len() > 1);
        let rooms = |device| {
            let room = |_| plan.allocate(device, dtype, height, width);
            (device, (0..look_ahead.max(1)).map(room).collect())
        };
        Self { bands: &matrix.bands, rooms: devices.into_iter().flatten().map(rooms).collect() }
    }

    /// A published band as `device` has it.
    fn copy_on(&self, device: usize, index: usize) -> Band {
        let band = self.bands[index].clone();
        if device == band.device() {
            return band;
        }
        let rooms = &self.rooms[&device];
        Band { store: rooms[index % rooms.len()].rows(..band.store.height), ..band }
    }

    /// Sends a band, from its diagonal on, to the owners of those below.
    fn publish(&self, plan: &mut Plan, index: usize) -> Result<(), Error> {
        let band = &self.bands[index];
        let part_on = |device| self.copy_on(device, index).store.columns(band.rows.start..);
        let below = devices_of(&self.bands[index + 1..]);
        let others = below.into_iter().filter(|&device| device != band.device());
        plan.send(part_on(band.device()), &others.map(part_on).collect::<Vec<_>>())
    }

    fn free(self, plan: &mut Plan) {
        self.rooms.into_values().flatten().for_each(|room| plan.free(room));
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
