//! Where the bands of the factors lie during a sweep, and how they travel.
//!
//! In core, each band has a buffer on its owner for good. Out of core, the factors rest on the host,
//! and each panel borrows the owners' buffers from the one before.

use super::matrix::{Band, BandMatrix, Upper, devices_of};
use super::placement::Placement;
use crate::report::{Error, Step};
use crate::runtime::{Halt, Plan};
use rowband_core::internal::kernels::convert::Convert;
use rowband_core::internal::layout::Region;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

pub struct Residence<'a> {
    a: &'a BandMatrix,
    /// The bands that are yet to be filled from it.
    empty: BTreeSet<usize>,
    /// The turn of the sweep, up to which its late bands have been sent for.
    turn: usize,
    /// Each band where it is factored. Out of core, those of different panels share buffers.
    pub working: BandMatrix,
    /// The factors on the host, if they are out of core.
    resting: Option<BandMatrix>,
    /// How many of those it has filled.
    prepared: usize,
    /// Where each device receives bands, which take turns. An update is put off for fewer turns than
    /// there are, and one more band may be arriving meanwhile.
    inboxes: BTreeMap<usize, Vec<Region>>,
}

impl<'a> Residence<'a> {
    /// Makes room for the factors of `a`.
    pub fn new(plan: &mut Plan, a: &'a BandMatrix, placement: &Placement) -> Self {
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
        let empty = (0..factors.bands.len()).collect();
        let (working, resting) = if placement.resting_place.is_none() {
            (factors, None)
        } else {
            let mut rooms = rooms(&|device| placement.most_bands_on(device));
            let borrow = |(band, owner): (&Band, &usize)| {
                let rooms = rooms.get_mut(owner).expect("it is of the team");
                rooms.rotate_left(1);
                Band { store: rooms[0].rows(..band.store.height), ..band.clone() }
            };
            let bands = factors.bands.iter().zip(&placement.owners).map(borrow).collect();
            (BandMatrix::new(bands, factors.is_complex), Some(factors))
        };
        Self { a, empty, turn: 0, working, resting, prepared: 0, inboxes }
    }

    /// Fills those of `some` bands that are still empty.
    pub fn load(&mut self, plan: &mut Plan, some: impl Iterator<Item = usize>) -> Result<(), Halt> {
        let some = Vec::from_iter(some.filter(|index| self.empty.remove(index)));
        if some.is_empty() {
            return Ok(());
        }
        plan.begin(Some(Step::Equilibrate), None);
        let bands = &self.working.bands;
        let Some(resting) = &self.resting else { return Ok(self.a.copy_into(plan, bands, &some)?) };
        let ends = |index: usize| (index, resting.bands[index].entries(), bands[index].entries());
        let sends = Vec::from_iter(some.into_iter().map(ends));
        // Sends that are recorded hold host memory, so the planner stays within one panel.
        plan.drain()?;
        for (index, from, to) in sends {
            self.prepare(plan, index + 1)?;
            plan.send_beside(from, &[to])?;
        }
        Ok(())
    }

    /// Out of core, has the host fill its own bands from A, down to band `end`.
    fn prepare(&mut self, plan: &mut Plan, end: usize) -> Result<(), Error> {
        let Some(resting) = &self.resting else { return Ok(()) };
        let some = Vec::from_iter(self.prepared..end.min(resting.bands.len()));
        self.prepared += some.len();
        plan.begin(Some(Step::Equilibrate), None);
        self.a.copy_into(plan, &resting.bands, &some)
    }

    /// Sends for the bands of A that set out by this `turn`.
    fn send_for(&mut self, plan: &mut Plan, turn: usize) {
        let turns = std::mem::replace(&mut self.turn, turn) + 1..=turn;
        self.a.arrival.iter().for_each(|it| it.convoy.send(plan, turns.clone()));
    }

    /// A factored band where it lies while `panel` is worked on.
    fn original(&self, index: usize, panel: &Range<usize>) -> &Band {
        &self.resting.as_ref().filter(|_| index < panel.start).unwrap_or(&self.working).bands[index]
    }

    /// The same as `device` has it, once it is published.
    pub fn copy_on(&self, device: usize, index: usize, panel: &Range<usize>) -> Upper {
        let band = self.original(index, panel).upper();
        if device == band.store.buffer.device {
            band
        } else {
            Upper { store: self.inbox(device, index, band.store), ..band }
        }
    }

    /// A device's room for band `index`, of that `shape`. It has no gaps, since a GPU's copy takes
    /// microseconds for each run of bytes.
    fn inbox(&self, device: usize, index: usize, shape: Region) -> Region {
        let inboxes = &self.inboxes[&device];
        inboxes[index % inboxes.len()].reshaped(shape.height, shape.width)
    }

    /// Sends a factored band, from its diagonal on, to those who have bands below it in `panel`. Out of
    /// core, one of the panel's own then goes to rest. Late bands of A follow it over the links.
    pub fn publish(
        &mut self,
        plan: &mut Plan,
        index: usize,
        panel: &Range<usize>,
    ) -> Result<(), Error> {
        plan.begin(Some(Step::Publish), Some(index));
        let band = self.original(index, panel);
        let mut sent = band.upper().store;
        let below = devices_of(&self.working.bands[panel.start.max(index + 1)..panel.end]);
        let others = below.into_iter().filter(|&device| device != band.device());
        let targets = Vec::from_iter(others.map(|device| self.inbox(device, index, sent)));
        if !targets.is_empty() && plan.has_transfer_lane(band.device()) {
            let outbox = self.inbox(band.device(), index, sent);
            plan.run(Convert::copy(std::mem::replace(&mut sent, outbox), outbox));
        }
        plan.send_beside(sent, &targets)?;
        if let Some(resting) = self.resting.as_ref().filter(|_| index >= panel.start) {
            plan.send_beside(band.store, &[resting.bands[index].store])?;
        }
        self.send_for(plan, index + 1);
        // The host would otherwise stand idle while the owners work.
        self.prepare(plan, self.prepared + 1)
    }

    /// Frees all but the factors. A sweep that has failed still leaves A whole, for the next.
    pub fn into_factors(mut self, plan: &mut Plan) -> Result<BandMatrix, Halt> {
        self.send_for(plan, self.working.bands.len());
        self.load(plan, 0..self.working.bands.len())?;
        plan.begin(Some(Step::Refine), None);
        self.inboxes.into_values().flatten().for_each(|room| plan.free(room));
        let Some(resting) = self.resting else { return Ok(self.working) };
        let stores = self.working.bands.iter().map(|band| (band.store.buffer, band.store));
        HashMap::<_, _>::from_iter(stores).into_values().for_each(|room| plan.free(room));
        Ok(resting)
    }
}
