//! The ways to give a solve's bands to a team of devices.

use super::placement::LONGEST_RUN;
use crate::assignment::Turns;
use crate::job::{Bands, Strategy};
use crate::report::Method;
use crate::runtime::Context;
use rowband_core::internal::device::DeviceKind;
use std::ops::Range;

/// The lengths of the runs in which GPUs may be dealt bands. Within a run neither the chain from band to
/// band nor a solve's vectors wait for a transfer, but longer ones share the work less evenly.
const RUNS: [usize; 3] = [1, 2, LONGEST_RUN];

/// The bands for each device from which plain turns lose to a deal by work, which the estimate is too rough to show.
const MANY_TURNS: usize = 6;

/// The owner of each band, from the top down.
pub type Owners = Vec<usize>;

pub struct Dealer<'a> {
    pub context: &'a Context,
    pub team: &'a [usize],
    pub method: Method,
    /// Of bands.
    pub count: usize,
    /// A device's rate, or the weight that stands for it.
    pub speed: &'a dyn Fn(usize) -> f64,
    /// The most bands that a device has room for.
    pub capacity: &'a dyn Fn(usize) -> usize,
}

impl Dealer<'_> {
    /// The deals that the options allow and that have room, with the plainest first.
    pub fn deals(&self) -> Vec<Owners> {
        let options = &self.context.options;
        let Some(in_turn) = self.deal((0..self.count).map(|at| at..at + 1), |_| 1.0) else {
            return Vec::new();
        };
        let is_free = self.team.len() > 1
            && options.schedule_fields().all(|field| matches!(field, "teams" | "look_ahead"));
        match options.bands {
            Some(Bands::Equal) => vec![self.in_runs(in_turn)],
            Some(Bands::Weighted) => vec![self.runs_by_work(&in_turn)],
            None | Some(Bands::Adaptive) if is_free => {
                // Bands that lie together share the work less evenly, but spare each solve its many hops.
                let may_gather = options.bands.is_none() && options.strategy == Strategy::Auto;
                let runs = may_gather.then(|| self.runs_by_work(&in_turn));
                let is_gpu =
                    |&device: &usize| self.context.devices()[device].kind == DeviceKind::Gpu;
                let lengths = if self.team.iter().any(is_gpu) { &RUNS[..] } else { &RUNS[..1] };
                let by_work = Vec::from_iter(lengths.iter().flat_map(|&run| self.by_work(run)));
                let is_short = self.count < MANY_TURNS * self.team.len();
                let plain = (is_short || by_work.is_empty()).then_some(in_turn);
                plain.into_iter().chain(by_work).chain(runs).collect()
            }
            _ => vec![in_turn],
        }
    }

    /// In proportion to the arithmetic in a band's updates, and in factoring it.
    fn work(&self, index: usize) -> f64 {
        let above = index as f64 + 0.5;
        let shrinking = if self.method == Method::Cholesky { above } else { above / 2.0 };
        above * (self.count as f64 - shrinking)
    }

    /// Gives each of the `runs` of bands, in their order, to the device that the options name, or else to the one that
    /// lags most behind its share, among those with room.
    fn deal(
        &self,
        runs: impl Iterator<Item = Range<usize>>,
        size: impl Fn(usize) -> f64,
    ) -> Option<Owners> {
        let mut owners = vec![0; self.count];
        let mut held = vec![0; self.context.devices().len()];
        let mut turns = Turns::default();
        let is_equal = self.context.options.bands == Some(Bands::Equal);
        let weight = |device| if is_equal { 1.0 } else { (self.speed)(device) };
        for run in runs {
            let size = run.clone().map(&size).sum();
            let named = self.context.assignment.owner(run.start, self.count, self.team);
            let allowed = if named.is_some() { named.as_slice() } else { self.team };
            let roomy =
                allowed.iter().copied().filter(|&it| held[it] + run.len() <= (self.capacity)(it));
            let owner = turns.next(roomy, weight, size)?;
            turns.take(owner, size);
            held[owner] += run.len();
            owners[run].fill(owner);
        }
        Some(owners)
    }

    /// Deals from the bottom up, so that the bands that are left at any step are shared fairly too.
    /// The last steps are all chain, so a slow device may do best to have none of those.
    fn by_work(&self, run: usize) -> Vec<Owners> {
        let runs = (1..=self.count).rev().step_by(run).map(|end| end.saturating_sub(run)..end);
        let Some(even) = self.deal(runs, |index| self.work(index)) else {
            return Vec::new();
        };
        let fastest = self.slowest_first()[self.team.len() - 1];
        let shifted = |tail: usize| [&even[tail..], &vec![fastest; tail]].concat();
        let tails =
            [0, 1, 2, self.count / 8, self.count / 4].into_iter().filter(|&it| it < self.count);
        tails.map(shifted).filter(|owners| self.has_room(owners)).collect()
    }

    fn has_room(&self, owners: &[usize]) -> bool {
        let owned = |device| owners.iter().filter(|&&owner| owner == device).count();
        self.team.iter().all(|&device| owned(device) <= (self.capacity)(device))
    }

    /// The top bands have the least work. Only equal devices keep the order in which they are listed.
    fn slowest_first(&self) -> Vec<usize> {
        let mut team = self.team.to_vec();
        team.sort_by(|&a, &b| (self.speed)(a).total_cmp(&(self.speed)(b)));
        team
    }

    /// Puts each device's bands together, but for those of the tail.
    fn in_runs(&self, mut owners: Owners) -> Owners {
        let team = self.slowest_first();
        let head = self.context.assignment.head(self.count);
        owners[..head].sort_by_key(|owner| team.iter().position(|device| device == owner));
        owners
    }

    /// Runs whose work is in proportion to the speeds, or else those that `in_turn` has found room for.
    fn runs_by_work(&self, in_turn: &[usize]) -> Owners {
        let head = self.context.assignment.head(self.count);
        let team = self.slowest_first();
        let total: f64 = (0..head).map(|index| self.work(index)).sum();
        let unit = total / team.iter().copied().map(self.speed).sum::<f64>();
        let mut owners = in_turn.to_vec();
        let mut next = 0;
        let mut due = 0.0;
        for device in team {
            due += unit * (self.speed)(device);
            while next < head && due >= self.work(next) / 2.0 {
                due -= self.work(next);
                owners[next] = device;
                next += 1;
            }
        }
        if self.has_room(&owners) { owners } else { self.in_runs(in_turn.to_vec()) }
    }
}
