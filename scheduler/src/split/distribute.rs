//! Runs a [`Task`]: cuts its units into chunks, gives them to devices, and redoes what is lost.
//!
//! A static strategy assigns every unit beforehand. The dynamic ones, and the work of a device that
//! failed, are drawn from one queue.

use super::cut::{Cut, Cutter};
use super::landing::Landing;
use super::workers::{AHEAD, Worker, choose_workers, footprint};
use crate::host::{HostBuffer, Readback};
use crate::job::{Bands, Strategy};
use crate::report::{Error, Label};
use crate::runtime::{Context, Plan, PlanRecorder};
use rowband_core::internal::list::Source;
use rowband_core::internal::operation::{Task, TaskShape};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// Thin chunks for each device, under the strategies that cut them. Devices then end within about
/// 1 / TURNS of their time of each other.
const TURNS: usize = 16;

/// About the commands for a chunk.
const COMMANDS: f64 = 16.0;

/// Gives each of the task's results, with every unit's part in place. If its units are the rows of
/// frames, each frame has `frame_rows`.
pub fn distribute(
    context: &mut Context,
    task: &dyn Task,
    frame_rows: Option<usize>,
) -> Result<Vec<HostBuffer>, Error> {
    distribute_to(context, task, frame_rows, None)
}

/// The same, but with a `landing` the first result goes there, and is left empty on the host.
pub fn distribute_to(
    context: &mut Context,
    task: &dyn Task,
    frame_rows: Option<usize>,
    landing: Option<&Arc<Landing>>,
) -> Result<Vec<HostBuffer>, Error> {
    let shape = task.shape();
    context.check_result(shape.units.saturating_mul(shape.unit_results.iter().sum()))?;
    let readback = |(index, &bytes): (usize, &usize)| {
        let units = if index == 0 && landing.is_some() { 0 } else { shape.units };
        Readback::new(bytes.saturating_mul(units)).map(Arc::new)
    };
    let readbacks = shape.unit_results.iter().enumerate().map(readback);
    let readbacks: Vec<_> = readbacks.collect::<Result<_, _>>()?;
    let mut queue: VecDeque<_> =
        std::iter::once(0..shape.units).filter(|units| !units.is_empty()).collect();
    while !queue.is_empty() {
        let workers = choose_workers(context, task, &shape)?;
        let mut schedule = Schedule {
            plan: context.plan(),
            task,
            shape: &shape,
            readbacks: &readbacks,
            landing,
            workers,
            queue,
            frame_rows,
            band_starts: Vec::new(),
        };
        schedule.reserve()?;
        schedule.run(context)?;
        queue = schedule.queue;
    }
    Ok(readbacks.iter().map(|readback| readback.take()).collect())
}

struct Schedule<'a> {
    plan: Plan,
    task: &'a dyn Task,
    shape: &'a TaskShape,
    readbacks: &'a [Arc<Readback>],
    landing: Option<&'a Arc<Landing>>,
    workers: Vec<Worker>,
    queue: VecDeque<Range<usize>>,
    frame_rows: Option<usize>,
    /// The first unit of each band so far, in order.
    band_starts: Vec<usize>,
}

impl Schedule<'_> {
    fn reserve(&mut self) -> Result<(), Error> {
        let mut wanted = vec![0; self.plan.devices().len()];
        for worker in &self.workers {
            wanted[worker.device] = footprint(self.shape, AHEAD * worker.most_units);
        }
        self.plan.reserve(&wanted)
    }

    /// Goes on until the work is done or no worker is left.
    fn run(&mut self, context: &mut Context) -> Result<(), Error> {
        let cut = Cut::of(context.report.strategy, &context.options);
        let height = context.options.band_height.filter(|_| !self.shape.has_frames);
        let thin = height.unwrap_or(self.shape.units / (TURNS * self.workers.len()));
        let thin = thin.max(1).next_multiple_of(self.shape.granule);
        let least = self.workers.iter().map(|worker| worker.most_units).fold(thin, usize::min);
        let least = self.frame_rows.map_or(least, |rows| least.min(rows));
        context.check_simulation(COMMANDS * self.shape.units as f64 / least as f64)?;
        self.assign(context, cut, thin);
        let mut done = 0;
        loop {
            for round in 1..=AHEAD {
                for index in 0..self.workers.len() {
                    if self.workers[index].in_flight.len() < round
                        && let Some(units) = self.draw(index, cut, thin)
                    {
                        self.record(index, units);
                    }
                }
            }
            let oldest = self
                .workers
                .iter()
                .enumerate()
                .filter_map(|(index, worker)| Some((index, worker.in_flight.front()?.1)));
            let (indices, fences): (Vec<_>, Vec<_>) = oldest.unzip();
            if fences.is_empty() {
                return Ok(());
            }
            match self.plan.wait_any(&fences)? {
                (oldest, Ok(())) => {
                    let worker = &mut self.workers[indices[oldest]];
                    let now = self.plan.now();
                    let chunk = worker.in_flight.pop_front().expect("it was waited for").0;
                    if self.landing.is_none()
                        && is_settled(self.task, self.shape, self.readbacks, &chunk)
                    {
                        self.queue.clear();
                        return Ok(());
                    }
                    let units = chunk.len();
                    worker.rate = units as f64
                        / (now - std::mem::replace(&mut worker.since, now)).as_secs_f64().max(1e-9);
                    worker.is_measured = true;
                    done += units;
                    self.plan.progress(done as f64 / self.shape.units as f64);
                }
                (oldest, Err(fault)) => {
                    context.survive(fault)?;
                    let worker = self.workers.remove(indices[oldest]);
                    self.queue.extend(
                        worker.in_flight.into_iter().map(|chunk| chunk.0).chain(worker.assigned),
                    );
                }
            }
        }
    }

    fn assign(&mut self, context: &Context, cut: Cut, thin: usize) {
        let Context { options, assignment, .. } = context;
        let devices = Vec::from_iter(self.workers.iter().map(|worker| worker.device));
        let index = |device| devices.iter().position(|&it| it == device).expect("it is a worker");
        let is_weighted = options.weights.is_some()
            || options.bands == Some(Bands::Weighted) && options.strategy != Strategy::Samples;
        let weight = |device| if is_weighted { self.workers[index(device)].rate } else { 1.0 };
        // Where a frame cannot be split, a team takes a run of them: a thin chunk for each device.
        let run = options.teams.map_or(thin, |teams| thin * devices.len().div_ceil(teams));
        let cutter = Cutter {
            assignment,
            devices: &devices,
            weight: &weight,
            thin: self.frame_rows.unwrap_or(run),
            granule: self.shape.granule,
        };
        for (device, size) in cutter.pieces(cut, self.queue.iter().map(Range::len).sum()) {
            let Some(units) = take(&mut self.queue, size) else { break };
            self.band_starts.push(units.start);
            self.workers[index(device)].assigned.push_back(units);
        }
    }

    fn draw(&mut self, index: usize, cut: Cut, thin: usize) -> Option<Range<usize>> {
        let worker = &mut self.workers[index];
        if let Some(units) = take(&mut worker.assigned, worker.most_units) {
            return Some(units);
        }
        let worker = &self.workers[index];
        let left = self.queue.iter().map(Range::len).sum::<usize>();
        let total_rate: f64 = self.workers.iter().map(|worker| worker.rate).sum();
        // A small part of its fair share of what is left, so that a wrong rate is soon mended.
        let fair = (left as f64 * worker.rate / total_rate) as usize;
        let size = match cut {
            Cut::Adaptive => (fair / 8).max(worker.least_units),
            Cut::FirstFree => thin.min(fair / 4).max(worker.least_units),
            _ => thin,
        };
        let size = size.max(1).next_multiple_of(self.shape.granule).min(worker.most_units);
        let is_dynamic = matches!(cut, Cut::FirstFree | Cut::Adaptive);
        if is_dynamic
            && (self.would_hoard(worker, size, left)
                || self.would_lag(worker, size.min(left), left))
        {
            return None;
        }
        let units = take(&mut self.queue, size)?;
        if self.band_starts.last() < Some(&units.start) {
            self.band_starts.push(units.start);
        }
        Some(units)
    }

    /// Whether a busy `worker` should wait for its chunk to end before it takes `size` more. One whose
    /// rate is only a guess may be far slower, and the last chunks should go to whoever is free first.
    fn would_hoard(&self, worker: &Worker, size: usize, left: usize) -> bool {
        let count = self.workers.len();
        count > 1 && !worker.in_flight.is_empty() && (!worker.is_measured || left < count * size)
    }

    /// Whether faster workers would be through with all that is `left` before `worker` had done
    /// `size` more. Only measured rates count. The fastest never lags, so the queue is emptied.
    fn would_lag(&self, worker: &Worker, size: usize, left: usize) -> bool {
        let held =
            |worker: &Worker| worker.in_flight.iter().map(|chunk| chunk.0.len()).sum::<usize>();
        let faster =
            || self.workers.iter().filter(|other| other.is_measured && other.rate > worker.rate);
        let theirs = (faster().map(held).sum::<usize>() + left) as f64
            / faster().map(|other| other.rate).sum::<f64>();
        worker.is_measured
            && faster().next().is_some()
            && (held(worker) + size) as f64 / worker.rate > theirs
    }

    fn label(&self, first: usize) -> Label {
        let band_of =
            |unit| self.band_starts.partition_point(|&start| start <= unit).saturating_sub(1);
        let (band, frame) = match self.frame_rows {
            Some(rows) => {
                let band = band_of(first).saturating_sub(band_of(first / rows * rows));
                (Some(band), Some(first / rows))
            }
            None if self.shape.has_frames => (None, Some(first)),
            None => (Some(band_of(first)), None),
        };
        Label { step: None, band, frame }
    }

    fn record(&mut self, index: usize, units: Range<usize>) {
        self.plan.label(self.label(units.start));
        let worker = &mut self.workers[index];
        if worker.in_flight.is_empty() {
            worker.since = self.plan.now();
        }
        let mut recorder = PlanRecorder::new(&mut self.plan, worker.device);
        let shared = worker.shared.get_or_insert_with(|| self.task.share(&mut recorder));
        recorder.buffers.clear();
        let results = self.task.band(&mut recorder, shared, units.clone());
        let buffers = recorder.buffers;
        self.plan.flush(worker.device);
        let mut landing = self.landing;
        for ((result, readback), bytes) in
            results.into_iter().zip(self.readbacks).zip(&self.shape.unit_results)
        {
            assert_eq!(
                result.bytes(),
                bytes * units.len(),
                "a band's result has the size that the task declared"
            );
            match landing.take() {
                Some(landing) => self.plan.download_into(result, landing, bytes * units.start),
                None => self.plan.download_into(result, readback, bytes * units.start),
            }
        }
        buffers.into_iter().for_each(|buffer| self.plan.free(buffer));
        worker.in_flight.push_back((units, self.plan.flush(worker.device)));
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
