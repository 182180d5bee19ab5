//! Which device gets each slab of T's rows.

use super::problem::Problem;
use crate::assignment::Turns;
use crate::job::{Bands, Strategy};
use crate::report::Error;
use crate::runtime::Context;
use crate::split::{self, Choice};
use rowband_core::internal::kernels::pivot_round::STRIP;
use std::ops::Range;

/// The entries of a slab: from 2 MiB, which are worth a command, to 64 MiB, whose share of T' T takes a
/// large GPU a millisecond or two.
const SLAB_ENTRIES: Range<usize> = 1 << 18..1 << 23;

/// The rows of a slab that is not very narrow. They are the terms that a product adds one by one.
const SLAB_ROWS: Range<usize> = 256..8192;

/// The entries of the results that fill a large GPU, where half of each is computed.
const FULL_RESULT: usize = 1 << 22;

/// The most sums that a device makes side by side.
const MOST_ABREAST: usize = 64;

/// The rows of T' T in one product, which starts at their diagonal.
pub const BLOCK: usize = 512;

/// The waits for a device in a typical job: for T' T, the condition and three steps.
const ROUND_TRIPS: f64 = 20.0;

/// Where the slabs go.
pub struct Layout {
    pub slabs: Vec<(Range<usize>, usize)>,
    /// What each device needs. The first slab's has room for T' T and its factor.
    pub bytes: Vec<usize>,
    pub choice: Choice,
}

impl Layout {
    /// The fastest that the job's options allow, if any fits.
    pub fn new(context: &Context, problem: &Problem) -> Result<Option<Self>, Error> {
        let mut candidates = context.usable.clone();
        if candidates.is_empty() {
            return Err(context.no_device());
        }
        candidates.retain(|&device| context.devices()[device].has_f64);
        if candidates.is_empty() {
            candidates.push(context.host());
        }
        let asked = match context.options.strategy_or(Strategy::Sfr) {
            Strategy::Afr | Strategy::Samples => Strategy::Single,
            asked => asked,
        };
        let room = Vec::from_iter((0..context.devices().len()).map(|device| context.room(device)));
        let deal = |team: &[usize]| Self::deal(context, problem, team, &room);
        let choice = split::choose(context.devices(), &candidates, asked, Strategy::Sfr, |team| {
            let rate: f64 =
                team.iter().map(|&device| 1.0 / seconds(context, problem, device)).sum();
            let waits = team.iter().map(|&device| context.devices()[device].rates.submit);
            deal(team).map(|_| 1.0 / rate + ROUND_TRIPS * waits.sum::<f64>())
        });
        let layout = deal(&choice.devices).map(|layout| Self { choice, ..layout });
        let products = problem.shape.1 / BLOCK + ROUND_TRIPS as usize;
        context
            .check_simulation(layout.as_ref().map_or(0, |it| it.slabs.len() * products) as f64)?;
        Ok(layout)
    }

    /// Gives each slab to the device that the options name, or else to the one that lags most behind
    /// its share, among those with room.
    fn deal(context: &Context, problem: &Problem, team: &[usize], room: &[usize]) -> Option<Self> {
        let Context { options, assignment, .. } = context;
        let (long, short) = problem.shape;
        let sides = problem.b().ncols();
        let width = short.max(sides);
        let best = (SLAB_ENTRIES.end / width)
            .clamp(SLAB_ROWS.start, SLAB_ROWS.end)
            .max(SLAB_ENTRIES.start / width);
        let shares = if team.len() > 1 { 4 * team.len() } else { 1 };
        let height = options.band_height.unwrap_or(best).min(long.div_ceil(shares));
        let count = long.div_ceil(height);
        // Sums side by side, their total, one in transit, the factor with its workspace, and a slab.
        let padded = short.next_multiple_of(STRIP);
        let square = padded * padded.max(sides) * size_of::<f64>();
        let fixed =
            (abreast(short * short).min(count) + 5) * square + height * padded * size_of::<f64>();
        let each = height * (short + sides) * size_of::<f64>();

        let weight = |device| match options.bands {
            Some(Bands::Equal) => 1.0,
            _ => assignment.weight(device).unwrap_or(1.0 / seconds(context, problem, device)),
        };
        let mut bytes = vec![0; room.len()];
        let mut turns = Turns::default();
        let mut slabs = Vec::new();
        for index in 0..count {
            let named = assignment.owner(index, count, team);
            let allowed = if named.is_some() { named.as_slice() } else { team };
            let roomy = allowed.iter().copied().filter(|&device| {
                bytes[device].max(fixed) + each <= room[device]
                    && square.max(each) <= context.devices()[device].largest_buffer
            });
            let owner = turns.next(roomy, weight, 1.0)?;
            turns.take(owner, 1.0);
            bytes[owner] = bytes[owner].max(fixed) + each;
            slabs.push((index * height..long.min((index + 1) * height), owner));
        }
        let choice =
            Choice { devices: team.to_vec(), strategy: Strategy::Sfr, reason: String::new() };
        Some(Self { slabs, bytes, choice })
    }

    /// The device on which sums are gathered.
    pub fn home(&self) -> usize {
        self.slabs[0].1
    }
}

/// One device's time to receive all of T, and to make T' T.
fn seconds(context: &Context, problem: &Problem, device: usize) -> f64 {
    let rates = &context.devices()[device].rates;
    let (long, short) = problem.shape;
    (long * short) as f64 * (size_of::<f64>() as f64 / rates.link + short as f64 / rates.double)
}

/// How many sums of so many `entries` a device makes side by side.
pub fn abreast(entries: usize) -> usize {
    (FULL_RESULT / entries).clamp(1, MOST_ABREAST)
}
