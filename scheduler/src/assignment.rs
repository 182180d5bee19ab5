//! What a job's options say of which device gets what: `weights`, `pattern`, `tail` and `teams`.
//!
//! Options name a device by its place among the job's. Here it has its place in the engine.

use crate::job::{Options, Tail};
use std::collections::BTreeMap;

/// Each field is empty unless the options give it.
#[derive(Clone, Default)]
pub struct Assignment {
    weights: BTreeMap<usize, f64>,
    pattern: Vec<usize>,
    tail: Option<Tail>,
    teams: Vec<Vec<usize>>,
}

impl Assignment {
    /// That of `options` which have been checked against the job's `devices`.
    pub fn new(options: &Options, devices: &[usize]) -> Self {
        let team = |count| devices.chunks(devices.len() / count).map(<[_]>::to_vec).collect();
        let weights = options.weights.iter().flatten().copied();
        Self {
            weights: devices.iter().copied().zip(weights).collect(),
            pattern: options.pattern.iter().flatten().map(|&place| devices[place]).collect(),
            tail: options.tail.map(|tail| Tail { device: devices[tail.device], ..tail }),
            teams: options.teams.map(team).unwrap_or_default(),
        }
    }

    /// A device's share, in place of its rate.
    pub fn weight(&self, device: usize) -> Option<f64> {
        self.weights.get(&device).copied()
    }

    /// How many of `count` bands or frames come before the tail.
    pub fn head(&self, count: usize) -> usize {
        count.saturating_sub(self.tail.map_or(0, |tail| tail.bands))
    }

    /// The device of one of `count` bands or frames, if that is fixed and is one of `team`.
    pub fn owner(&self, index: usize, count: usize, team: &[usize]) -> Option<usize> {
        let tail = self.tail.filter(|_| index >= self.head(count)).map(|tail| tail.device);
        let turn = index.checked_rem(self.pattern.len()).map(|turn| self.pattern[turn]);
        tail.or(turn).filter(|device| team.contains(device))
    }

    /// The device of each of `count` bands or frames. Those that are not fixed go round `team`.
    pub fn deal(&self, count: usize, team: &[usize]) -> Vec<usize> {
        let mut turns = Turns::default();
        let weight = |device| self.weight(device).unwrap_or(1.0);
        let owner = |index| {
            let next = || turns.next(team.iter().copied(), weight, 1.0);
            self.owner(index, count, team).or_else(next).inspect(|&owner| turns.take(owner, 1.0))
        };
        (0..count).map_while(owner).collect()
    }

    /// What is left of each team among the `usable` devices.
    pub fn teams(&self, usable: &[usize]) -> Vec<Vec<usize>> {
        let mut teams = self.teams.clone();
        teams.iter_mut().for_each(|team| team.retain(|device| usable.contains(device)));
        teams.retain(|team| !team.is_empty());
        teams
    }
}

/// What each device has had.
#[derive(Default)]
pub struct Turns(BTreeMap<usize, f64>);

impl Turns {
    /// The first of the `devices` that lag most behind their shares, given half of a piece of this `size`.
    pub fn next(
        &self,
        devices: impl Iterator<Item = usize>,
        weight: impl Fn(usize) -> f64,
        size: f64,
    ) -> Option<usize> {
        let lag = |device| (self.0.get(&device).unwrap_or(&0.0) + size / 2.0) / weight(device);
        devices.min_by(|&a, &b| lag(a).total_cmp(&lag(b)))
    }

    pub fn take(&mut self, device: usize, size: f64) {
        *self.0.entry(device).or_default() += size;
    }
}
