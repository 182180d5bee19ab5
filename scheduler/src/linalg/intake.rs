//! Brings A to the devices that keep it, and decides whether factoring waits for all of it.

use super::arrival::{Arrival, Convoy};
use super::equilibration::{Findings, equilibrate, symmetric_exponents};
use super::given::Given;
use super::matrix::BandMatrix;
use super::placement::Placement;
use super::{cost, joining};
use crate::report::Step;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::array::Dtype;
use std::time::Duration;

pub struct Intake<'a> {
    pub matrix: &'a Given,
    /// Whether its scaling must keep it so.
    pub is_symmetric: bool,
    pub may_start_early: bool,
}

impl Intake<'_> {
    /// Uploads the matrix and starts to equilibrate it, unless it gets an arrival. That serves to factor it
    /// before it is all there, or out of core to spare the host a pass.
    pub fn run(
        &self,
        plan: &mut Plan,
        placement: &mut Placement,
        uploading: &mut Duration,
    ) -> Result<(BandMatrix, Option<Findings>), Halt> {
        let matrix = self.matrix;
        let started = plan.now();
        let may_arrive = self.may_start_early && Arrival::can_take(matrix);
        let early = may_arrive.then(|| start_early(plan, placement)).flatten();
        let (mut a, convoy) = match &early {
            Some(early) => self.set_out(plan, early),
            None => (BandMatrix::upload(plan, matrix, placement.map_of_a()), Convoy::default()),
        };
        let arrives = (early.is_some() || may_arrive && placement.resting_place.is_some())
            && (self.is_symmetric || plan.is_simulated() || Arrival::has_even_columns(matrix));
        if let Some(early) = early.filter(|_| arrives) {
            *placement = early;
        } else {
            convoy.send(plan, 1..);
            plan.drain()?;
            *uploading += plan.now() - started;
        }
        plan.begin(Some(Step::Equilibrate), None);
        let symmetric = self.is_symmetric.then_some(matrix);
        if !arrives {
            return equilibrate(plan, &a, symmetric).map(|findings| (a, Some(findings)));
        }
        let exponents = symmetric.map(symmetric_exponents);
        a.arrival = Some(Arrival::new(plan, convoy, &a.devices(), matrix.order, exponents));
        Ok((a, None))
    }

    /// Makes room for the matrix, and sends the bands that go before the sweep's first turn.
    fn set_out(&self, plan: &mut Plan, early: &Placement) -> (BandMatrix, Convoy) {
        let a = BandMatrix::zeros(plan, Dtype::F64, early.map_of_a(), 0, self.matrix.order);
        let places = a.bands.iter().map(|band| band.store);
        let convoy = Convoy::new(self.matrix, joining::departures(early).into_iter().zip(places));
        convoy.send(plan, ..1);
        (a, convoy)
    }
}

/// The placement for a start while A arrives, if that pays and the plan can reserve room for it.
fn start_early(plan: &mut Plan, placement: &Placement) -> Option<Placement> {
    let pays = placement.keepers.iter().all(|&keeper| plan.has_transfer_lane(keeper))
        && cost::repays_early_start(placement, plan.devices());
    let early = pays.then(|| placement.joining(joining::joins(placement, plan.devices())))?;
    (early.bytes == placement.bytes || plan.reserve(&early.bytes).is_ok()).then_some(early)
}
