//! How a strategy cuts a task's units, and who gets each piece where that is fixed in advance.

use crate::assignment::Assignment;
use crate::job::{Bands, Dealing, Options, Strategy};

/// How chunks are cut.
#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    /// One for each device.
    Shares,
    /// Thin ones that go round, or follow a pattern.
    InTurn,
    /// Frames go round the teams, and each device has a share of its team's.
    Teams,
    FirstFree,
    Adaptive,
}

impl Cut {
    pub fn of(strategy: Strategy, options: &Options) -> Self {
        let is_assigned = options.assigning_field().is_some();
        match (strategy, options.bands) {
            _ if options.teams.is_some() => Self::Teams,
            _ if options.pattern.is_some() => Self::InTurn,
            (Strategy::Afr, _) if options.dealing == Dealing::FirstFree && !is_assigned => {
                Self::FirstFree
            }
            (Strategy::Afr, _) | (Strategy::Sfr, Some(Bands::Interleaved)) => Self::InTurn,
            (Strategy::Sfr, None) if options.weights.is_some() => Self::Shares,
            (Strategy::Sfr, None) if is_assigned => Self::InTurn,
            (Strategy::Sfr, Some(Bands::Adaptive) | None) => Self::Adaptive,
            _ => Self::Shares,
        }
    }
}

/// A device, and the number of units that it gets next.
pub type Piece = (usize, usize);

/// What the cuts that are fixed in advance go by.
pub struct Cutter<'a> {
    pub assignment: &'a Assignment,
    pub devices: &'a [usize],
    /// What a device's share is in proportion to.
    pub weight: &'a dyn Fn(usize) -> f64,
    /// The units in a thin chunk, and in a team's frame.
    pub thin: usize,
    pub granule: usize,
}

impl Cutter<'_> {
    /// The pieces of so many `units`, in order. The last may reach past their end.
    pub fn pieces(&self, cut: Cut, units: usize) -> Vec<Piece> {
        let count = units.div_ceil(self.thin);
        let thin = |device| (device, self.thin);
        match cut {
            Cut::Shares => {
                let head = self.assignment.head(count);
                let tail = (head..count).map(|at| self.assignment.owner(at, count, self.devices));
                let shares = self.shares(self.devices, units.min(head * self.thin));
                shares.into_iter().chain(tail.flatten().map(thin)).collect()
            }
            Cut::InTurn => {
                self.assignment.deal(count, self.devices).into_iter().map(thin).collect()
            }
            Cut::Teams => {
                let teams = self.assignment.teams(self.devices);
                let frame = |(at, team): (usize, &Vec<_>)| {
                    self.shares(team, self.thin.min(units - at * self.thin))
                };
                (0..count).zip(teams.iter().cycle()).flat_map(frame).collect()
            }
            Cut::FirstFree | Cut::Adaptive => Vec::new(),
        }
    }

    fn shares(&self, team: &[usize], units: usize) -> Vec<Piece> {
        let total: f64 = team.iter().copied().map(self.weight).sum();
        let mut left = units;
        let share = |&device: &usize| {
            let share = (units as f64 * (self.weight)(device) / total).ceil() as usize;
            let share = share.next_multiple_of(self.granule).min(left);
            left -= share;
            (device, share)
        };
        team.iter().map(share).filter(|piece| piece.1 > 0).collect()
    }
}
