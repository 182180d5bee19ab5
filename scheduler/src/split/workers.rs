//! The devices that share a [`Task`], and the size of the chunks that each takes.

use super::choice::choose;
use crate::job::Strategy;
use crate::report::{Code, Error};
use crate::runtime::{Context, Fence};
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::layout::Region;
use rowband_core::internal::operation::{Task, TaskShape};
use rowband_core::internal::text::size_text;
use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

/// The most bytes, in and out, and the most seconds in one chunk, unless one granule has more. They
/// bound a device's memory, and the work that is lost with it or left to it at the end.
const CHUNK_BYTES: usize = 128 << 20;
const CHUNK_SECONDS: f64 = 0.1;

/// Chunks that a device has at once: one runs while the next is recorded.
pub const AHEAD: usize = 2;

/// Submissions' worth of time under which a chunk is not cut further. A chunk takes up to three
/// submissions (upload, compute, download), so they stay under a fifth of its time.
const LEAST_CHUNK: f64 = 16.0;

/// A device with its part of the work.
#[derive(Default)]
pub struct Worker {
    pub device: usize,
    pub assigned: VecDeque<Range<usize>>,
    pub in_flight: VecDeque<(Range<usize>, Fence)>,
    pub shared: Option<Vec<Region>>,
    /// The most units in one of its chunks.
    pub most_units: usize,
    /// The fewest units that are worth a chunk.
    pub least_units: usize,
    /// Units a second: estimated at first, and then as measured on its latest chunk.
    pub rate: f64,
    pub is_measured: bool,
    pub since: Duration,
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

fn unit_bytes(shape: &TaskShape) -> usize {
    shape.unit_input + shape.unit_scratch + shape.unit_results.iter().sum::<usize>()
}

/// The bytes that a device holds with `units` in flight.
pub fn footprint(shape: &TaskShape, units: usize) -> usize {
    1 + shape.shared_input + unit_bytes(shape) * shape.units.min(units)
}

/// The time on a team whose members each get work in proportion to their rates.
fn seconds(task: &dyn Task, shape: &TaskShape, team: &[&DeviceInfo]) -> f64 {
    let start = |device: &&DeviceInfo| {
        3.0 * device.rates.submit + shape.shared_input as f64 / device.rates.link
    };
    let each = || team.iter().map(|device| unit_seconds(task, shape, device));
    let shared = shape.units as f64 / each().map(f64::recip).sum::<f64>();
    // The slowest member takes at least one granule, and sharing takes further chunks.
    let granule = shape.granule.min(shape.units) as f64 * each().fold(0.0, f64::max);
    let sharing =
        team[1..].iter().map(|device| LEAST_CHUNK * device.rates.submit).fold(0.0, f64::max);
    team.iter().map(start).fold(0.0, f64::max) + shared.max(granule) + sharing
}

pub fn choose_workers(
    context: &mut Context,
    task: &dyn Task,
    shape: &TaskShape,
) -> Result<Vec<Worker>, Error> {
    let devices = context.devices().to_vec();
    let candidates = candidates(context, task, shape)?;
    let rate = |device: usize| 1.0 / unit_seconds(task, shape, &devices[device]);
    let alternates = shape.has_frames || context.options.teams.is_some();
    let split = if alternates { Strategy::Afr } else { Strategy::Sfr };
    let choice = choose(&devices, &candidates, context.options.strategy_or(split), split, |team| {
        Some(seconds(task, shape, &team.iter().map(|&device| &devices[device]).collect::<Vec<_>>()))
    });
    choice.report(&mut context.report);

    let unit_bytes = unit_bytes(shape).max(1);
    let worker = |&device: &usize| {
        let room = devices[device].memory.saturating_sub(shape.shared_input) / (2 * AHEAD);
        let room = room.min(devices[device].largest_buffer);
        let units =
            (CHUNK_BYTES.min(room) / unit_bytes).min((CHUNK_SECONDS * rate(device)) as usize);
        let most_units = (units / shape.granule).max(1) * shape.granule;
        let least_units = (LEAST_CHUNK * devices[device].rates.submit * rate(device)) as usize;
        let least_units = least_units.min(shape.units / (AHEAD * choice.devices.len()));
        Worker { device, most_units, least_units, rate: rate(device), ..Worker::default() }
    };
    let mut workers = Vec::from_iter(choice.devices.iter().map(worker));
    // Weights stand in for the rates, but keep their sum, which measured ones will be set against.
    let weight = |worker: &Worker| context.assignment.weight(worker.device).unwrap_or(worker.rate);
    let scale =
        workers.iter().map(|it| it.rate).sum::<f64>() / workers.iter().map(weight).sum::<f64>();
    workers.iter_mut().for_each(|worker| worker.rate = scale * weight(worker));
    Ok(workers)
}

/// The usable devices that suit the task, and have room for its least chunks.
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
            Err(Error::failed(Code::NoMemory, message))
        }
        _ => Ok(roomy),
    }
}
