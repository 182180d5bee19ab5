//! Runs a [`Task`]: cuts its units into pieces, deals them to devices, and redoes what is lost.
//!
//! A fixed strategy gives each device a hand of its own beforehand. The others, and the work of a
//! device that failed, draw from one pile.

use super::split::choose;
use crate::host::{HostBuffer, Readback};
use crate::job::{Bands, Dealing, Options, Strategy};
use crate::report::Error;
use crate::runtime::Context;
use crate::runtime::PlanRecorder;
use crate::runtime::{Fence, Plan};
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::Source;
use rowband_core::internal::operation::{Task, TaskShape};
use rowband_core::internal::text::size_text;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

/// The most bytes, in and out, and the most seconds in one piece, unless one granule has more.
const PIECE_BYTES: usize = 128 << 20;
const PIECE_SECONDS: f64 = 0.1;

/// Pieces that a device has at once, so that it never waits for the dealer.
const AHEAD: usize = 2;

/// Thin pieces for each device, under the strategies that cut them.
const TURNS: usize = 16;

/// Submissions' worth of time under which a piece is not cut further.
const LEAST_PIECE: f64 = 16.0;

/// A device that is being dealt to.
#[derive(Default)]
struct Player {
    device: usize,
    hand: VecDeque<Range<usize>>,
    playing: VecDeque<(Range<usize>, Fence)>,
    shared: Option<Vec<Region>>,
    /// The most units in one of its pieces.
    appetite: usize,
    /// The fewest units that are worth a piece.
    morsel: usize,
    /// Units a second: estimated at first, and then as measured on its latest piece.
    rate: f64,
    is_measured: bool,
    since: Duration,
}

fn unit_seconds(task: &dyn Task, shape: &TaskShape, device: &DeviceInfo) -> f64 {
    let rates = &device.rates;
    let computing = match task.is_product() {
        true => rates.seconds(shape.unit_cost) - rates.dispatch,
        false => rates.plain_seconds(shape.unit_cost),
    };
    let results = shape.unit_results.iter().sum::<usize>() as f64;
    (computing + shape.unit_input as f64 / rates.link + results / rates.download).max(1e-12)
}

/// The bytes that a device holds with `units` in hand.
fn footprint(shape: &TaskShape, units: usize) -> usize {
    let unit_bytes = shape.unit_input + shape.unit_results.iter().sum::<usize>();
    1 + shape.shared_input + unit_bytes * shape.units.min(units)
}

/// The time on a team whose members each get work in proportion to their rates.
fn seconds(task: &dyn Task, shape: &TaskShape, team: &[&DeviceInfo]) -> f64 {
    let start = |device: &&DeviceInfo| {
        3.0 * device.rates.submit + shape.shared_input as f64 / device.rates.link
    };
    let each = || team.iter().map(|device| unit_seconds(task, shape, device));
    let shared = shape.units as f64 / each().map(f64::recip).sum::<f64>();
    // The slowest member takes at least one granule, and dealing takes further pieces.
    let granule = shape.granule.min(shape.units) as f64 * each().fold(0.0, f64::max);
    let dealing =
        team[1..].iter().map(|device| LEAST_PIECE * device.rates.submit).fold(0.0, f64::max);
    team.iter().map(start).fold(0.0, f64::max) + shared.max(granule) + dealing
}

/// Gives each of the task's results, with every unit's part in place.
pub fn distribute(context: &mut Context, task: &dyn Task) -> Result<Vec<HostBuffer>, Error> {
    let shape = task.shape();
    context.check_result(shape.units.saturating_mul(shape.unit_results.iter().sum()))?;
    let readback = |&bytes: &usize| Readback::new(bytes.saturating_mul(shape.units)).map(Arc::new);
    let readbacks: Vec<_> = shape.unit_results.iter().map(readback).collect::<Result<_, _>>()?;
    let mut pile: VecDeque<_> =
        std::iter::once(0..shape.units).filter(|units| !units.is_empty()).collect();
    while !pile.is_empty() {
        let players = seat(context, task, &shape)?;
        let mut table = Table {
            plan: context.plan(),
            task,
            shape: &shape,
            readbacks: &readbacks,
            players,
            pile,
        };
        table.reserve()?;
        table.play(context)?;
        pile = table.pile;
    }
    Ok(readbacks.iter().map(|readback| readback.take()).collect())
}

/// Chooses the devices.
fn seat(context: &mut Context, task: &dyn Task, shape: &TaskShape) -> Result<Vec<Player>, Error> {
    let devices = context.devices().to_vec();
    let candidates = candidates(context, task, shape)?;
    let rate = |device: usize| 1.0 / unit_seconds(task, shape, &devices[device]);
    let split = if shape.has_frames { Strategy::Afr } else { Strategy::Sfr };
    let choice = choose(&devices, &candidates, context.options.strategy, split, |team| {
        Some(seconds(task, shape, &team.iter().map(|&device| &devices[device]).collect::<Vec<_>>()))
    });
    choice.report(&mut context.report);

    let unit_bytes = (shape.unit_input + shape.unit_results.iter().sum::<usize>()).max(1);
    let player = |&device: &usize| {
        let room = devices[device].memory.saturating_sub(shape.shared_input) / (2 * AHEAD);
        let units =
            (PIECE_BYTES.min(room) / unit_bytes).min((PIECE_SECONDS * rate(device)) as usize);
        let appetite = (units / shape.granule).max(1) * shape.granule;
        let morsel = (LEAST_PIECE * devices[device].rates.submit * rate(device)) as usize;
        let morsel = morsel.min(shape.units / (AHEAD * choice.devices.len()));
        Player { device, appetite, morsel, rate: rate(device), ..Player::default() }
    };
    Ok(choice.devices.iter().map(player).collect())
}

/// The usable devices that suit the task, and have room for its least pieces.
fn candidates(context: &Context, task: &dyn Task, shape: &TaskShape) -> Result<Vec<usize>, Error> {
    let devices = context.devices();
    let least = footprint(shape, AHEAD * shape.granule);
    let suited = context.usable.iter().copied().filter(|&device| task.suits(&devices[device]));
    let (roomy, cramped): (Vec<_>, Vec<_>) =
        suited.partition(|&device| least <= devices[device].memory);
    match (&roomy[..], &cramped[..]) {
        ([], []) => Err(context.no_device()),
        ([], _) => {
            let offer = |&device: &usize| {
                format!("{} has {}", devices[device].id, size_text(devices[device].memory))
            };
            let offers: Vec<_> = cramped.iter().map(offer).collect();
            let message = format!(
                "the job needs {} on a device, but {}",
                size_text(least),
                offers.join(" and ")
            );
            Err(Error::failed("no_memory", message))
        }
        _ => Ok(roomy),
    }
}

struct Table<'a> {
    plan: Plan,
    task: &'a dyn Task,
    shape: &'a TaskShape,
    readbacks: &'a [Arc<Readback>],
    players: Vec<Player>,
    pile: VecDeque<Range<usize>>,
}

/// How pieces are cut.
#[derive(Clone, Copy, PartialEq)]
enum Cut {
    Equal,
    Weighted,
    InTurn,
    FirstFree,
    Adaptive,
}

impl Cut {
    fn of(strategy: Strategy, options: &Options) -> Self {
        match (strategy, options.bands, options.dealing) {
            (Strategy::Afr, _, Dealing::FirstFree) => Self::FirstFree,
            (Strategy::Afr, ..) | (Strategy::Sfr, Some(Bands::Interleaved), _) => Self::InTurn,
            (Strategy::Sfr, Some(Bands::Adaptive) | None, _) => Self::Adaptive,
            (Strategy::Sfr, Some(Bands::Weighted), _) => Self::Weighted,
            _ => Self::Equal,
        }
    }

    /// Whether pieces are drawn from the pile, and not dealt beforehand.
    fn is_flexible(self) -> bool {
        matches!(self, Self::FirstFree | Self::Adaptive)
    }
}

impl Table<'_> {
    fn reserve(&mut self) -> Result<(), Error> {
        let mut wanted = vec![0; self.plan.devices().len()];
        for player in &self.players {
            wanted[player.device] = footprint(self.shape, AHEAD * player.appetite);
        }
        self.plan.reserve(&wanted)
    }

    /// Plays until the work is done or no player is left.
    fn play(&mut self, context: &mut Context) -> Result<(), Error> {
        let cut = Cut::of(context.report.strategy, &context.options);
        let height = context.options.band_height.filter(|_| !self.shape.has_frames);
        let thin = height.unwrap_or(self.shape.units / (TURNS * self.players.len()));
        let thin = thin.max(1).next_multiple_of(self.shape.granule);
        if !cut.is_flexible() {
            self.deal_hands(cut, thin);
        }
        let mut done = 0;
        loop {
            for round in 1..=AHEAD {
                for seat in 0..self.players.len() {
                    if self.players[seat].playing.len() < round
                        && let Some(units) = self.draw(seat, cut, thin)
                    {
                        self.record(seat, units);
                    }
                }
            }
            let oldest = self
                .players
                .iter()
                .enumerate()
                .filter_map(|(seat, player)| Some((seat, player.playing.front()?.1)));
            let (seats, fences): (Vec<_>, Vec<_>) = oldest.unzip();
            if fences.is_empty() {
                return Ok(());
            }
            match self.plan.wait_any(&fences)? {
                (index, Ok(())) => {
                    let player = &mut self.players[seats[index]];
                    let now = self.plan.now();
                    let piece = player.playing.pop_front().expect("it was waited for").0;
                    if is_settled(self.task, self.shape, self.readbacks, &piece) {
                        self.pile.clear();
                        return Ok(());
                    }
                    let units = piece.len();
                    player.rate = units as f64
                        / (now - std::mem::replace(&mut player.since, now)).as_secs_f64().max(1e-9);
                    player.is_measured = true;
                    done += units;
                    self.plan.progress(done as f64 / self.shape.units as f64);
                }
                (index, Err(fault)) => {
                    context.survive(fault)?;
                    let player = self.players.remove(seats[index]);
                    self.pile
                        .extend(player.playing.into_iter().map(|piece| piece.0).chain(player.hand));
                }
            }
        }
    }

    fn deal_hands(&mut self, cut: Cut, thin: usize) {
        let weights: Vec<_> = self
            .players
            .iter()
            .map(|player| if cut == Cut::Weighted { player.rate } else { 1.0 })
            .collect();
        let share = |seat: usize| {
            (self.shape.units as f64 * weights[seat] / weights.iter().sum::<f64>()).ceil() as usize
        };
        for seat in (0..self.players.len()).cycle() {
            let size = if cut == Cut::InTurn {
                thin
            } else {
                share(seat).max(1).next_multiple_of(self.shape.granule)
            };
            let Some(units) = take(&mut self.pile, size) else { break };
            self.players[seat].hand.push_back(units);
        }
    }

    fn draw(&mut self, seat: usize, cut: Cut, thin: usize) -> Option<Range<usize>> {
        let player = &mut self.players[seat];
        if let Some(units) = take(&mut player.hand, player.appetite) {
            return Some(units);
        }
        let player = &self.players[seat];
        let left = self.pile.iter().map(Range::len).sum::<usize>();
        let total_rate: f64 = self.players.iter().map(|player| player.rate).sum();
        // A small part of its fair share of what is left, so that a wrong rate is soon mended.
        let fair = (left as f64 * player.rate / total_rate) as usize;
        let size = match cut {
            Cut::Adaptive => (fair / 8).max(player.morsel),
            Cut::FirstFree => thin.min(fair / 4).max(player.morsel),
            _ => thin,
        };
        let size = size.max(1).next_multiple_of(self.shape.granule).min(player.appetite);
        if cut.is_flexible() && self.would_lag(player, size.min(left), left) {
            return None;
        }
        take(&mut self.pile, size)
    }

    /// Whether faster players would be through with all that is `left` before `player` had done
    /// `size` more. Only measured rates count. The fastest never lags, so the pile is emptied.
    fn would_lag(&self, player: &Player, size: usize, left: usize) -> bool {
        let held =
            |player: &Player| player.playing.iter().map(|piece| piece.0.len()).sum::<usize>();
        let faster =
            || self.players.iter().filter(|other| other.is_measured && other.rate > player.rate);
        let theirs = (faster().map(held).sum::<usize>() + left) as f64
            / faster().map(|other| other.rate).sum::<f64>();
        player.is_measured
            && faster().next().is_some()
            && (held(player) + size) as f64 / player.rate > theirs
    }

    fn record(&mut self, seat: usize, units: Range<usize>) {
        let player = &mut self.players[seat];
        if player.playing.is_empty() {
            player.since = self.plan.now();
        }
        let mut recorder = PlanRecorder::new(&mut self.plan, player.device);
        let shared = player.shared.get_or_insert_with(|| self.task.share(&mut recorder));
        recorder.buffers.clear();
        let results = self.task.band(&mut recorder, shared, units.clone());
        let buffers = recorder.buffers;
        self.plan.flush(player.device);
        for ((result, readback), bytes) in
            results.into_iter().zip(self.readbacks).zip(&self.shape.unit_results)
        {
            assert_eq!(
                result.bytes(),
                bytes * units.len(),
                "a band's result has the size that the task declared"
            );
            self.plan.download_into(result, readback, bytes * units.start);
        }
        buffers.into_iter().for_each(|buffer| self.plan.free(buffer));
        player.playing.push_back((units, self.plan.flush(player.device)));
    }
}

/// Whether the result of `units` leaves the task no need for any others.
fn is_settled(
    task: &dyn Task,
    shape: &TaskShape,
    readbacks: &[Arc<Readback>],
    units: &Range<usize>,
) -> bool {
    let mut is_settled = false;
    let size = shape.unit_results[0];
    readbacks[0].read(&mut |all| {
        is_settled = task.is_settled_by(&all[size * units.start..size * units.end])
    });
    is_settled
}

/// Takes up to `most` units from the front.
fn take(ranges: &mut VecDeque<Range<usize>>, most: usize) -> Option<Range<usize>> {
    let front = ranges.front_mut()?;
    if front.len() <= most {
        return ranges.pop_front();
    }
    front.start += most;
    Some(front.start - most..front.start)
}
