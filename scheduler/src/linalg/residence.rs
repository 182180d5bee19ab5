//! Where the bands of the factors lie during a sweep, and how they travel.
//!
//! In core, each band has a buffer on its owner for good. Out of core, the factors rest on the host,
//! and each panel borrows the owners' buffers from the one before.

use super::matrix::{Band, BandMatrix, devices_of};
use super::placement::Placement;
use crate::report::Error;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::layout::Region;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

pub struct Residence {
    /// Each band where it is factored. Out of core, those of different panels share buffers.
    pub working: BandMatrix,
    /// The factors on the host, if they are out of core.
    resting: Option<BandMatrix>,
    /// Where each device receives bands, which take turns. An update is put off for fewer turns than
    /// there are, and one more band may be arriving meanwhile.
    inboxes: BTreeMap<usize, Vec<Region>>,
}

impl Residence {
    /// Makes room for the factors of `a`.
    pub fn new(plan: &mut Plan, a: &BandMatrix, placement: &Placement) -> Self {
        let factors = a.room_for_copy(plan, placement.rung.dtype(), placement.map_of_factors());
        let Region { dtype, height, width, .. } = factors.bands[0].store;
        let mut rooms = |count: &dyn Fn(usize) -> usize| -> BTreeMap<_, Vec<_>> {
            let rooms = |device| {
                let room = |_| plan.allocate(device, dtype, height, width);
                (device, (0..count(device)).map(room).collect())
            };
            placement.team().into_iter().map(rooms).collect()
        };
        let inboxes = rooms(&|_| placement.inboxes());
        if placement.resting_place.is_none() {
            return Self { working: factors, resting: None, inboxes };
        }
        let mut rooms = rooms(&|device| placement.most_bands_on(device));
        let borrow = |(band, owner): (&Band, &usize)| {
            let rooms = rooms.get_mut(owner).expect("it is of the team");
            rooms.rotate_left(1);
            Band { store: rooms[0].rows(..band.store.height), ..band.clone() }
        };
        let bands = factors.bands.iter().zip(&placement.owners).map(borrow).collect();
        let working = BandMatrix::new(bands, factors.is_complex);
        Self { working, resting: Some(factors), inboxes }
    }

    /// Fills a panel from `a`.
    pub fn load(&self, plan: &mut Plan, a: &BandMatrix, panel: Range<usize>) -> Result<(), Halt> {
        let bands = &self.working.bands;
        let Some(resting) = &self.resting else { return Ok(a.copy_into(plan, bands, panel)?) };
        // Sends that are recorded hold host memory, so the planner stays within one panel.
        plan.drain()?;
        a.copy_into(plan, &resting.bands, panel.clone())?;
        for index in panel {
            plan.send_beside(resting.bands[index].entries(), &[bands[index].entries()])?;
        }
        Ok(())
    }

    /// A factored band where it lies while `panel` is worked on.
    fn original(&self, index: usize, panel: &Range<usize>) -> &Band {
        &self.resting.as_ref().filter(|_| index < panel.start).unwrap_or(&self.working).bands[index]
    }

    /// The same as `device` has it, once it is published.
    pub fn copy_on(&self, device: usize, index: usize, panel: &Range<usize>) -> Band {
        let band = self.original(index, panel).clone();
        if device == band.device() {
            return band;
        }
        let inboxes = &self.inboxes[&device];
        Band { store: inboxes[index % inboxes.len()].rows(..band.store.height), ..band }
    }

    /// Sends a factored band, from its diagonal on, to those who have bands below it in `panel`. Out of
    /// core, one of the panel's own then goes to rest.
    pub fn publish(
        &self,
        plan: &mut Plan,
        index: usize,
        panel: &Range<usize>,
    ) -> Result<(), Error> {
        let band = self.original(index, panel);
        let part_on = |device| self.copy_on(device, index, panel).store.columns(band.rows.start..);
        let below = devices_of(&self.working.bands[panel.start.max(index + 1)..panel.end]);
        let others = below.into_iter().filter(|&device| device != band.device());
        plan.send_beside(part_on(band.device()), &others.map(part_on).collect::<Vec<_>>())?;
        match &self.resting {
            Some(resting) if index >= panel.start => {
                plan.send_beside(band.store, &[resting.bands[index].store])
            }
            _ => Ok(()),
        }
    }

    /// Frees all but the factors.
    pub fn into_factors(self, plan: &mut Plan) -> BandMatrix {
        self.inboxes.into_values().flatten().for_each(|room| plan.free(room));
        let Some(resting) = self.resting else { return self.working };
        let stores = self.working.bands.iter().map(|band| (band.store.buffer, band.store));
        HashMap::<_, _>::from_iter(stores).into_values().for_each(|room| plan.free(room));
        resting
    }
}
