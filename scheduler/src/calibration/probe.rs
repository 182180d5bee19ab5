//! A device that wraps another, and pairs each time in its profiles with the work that took it.

use super::curve::Curve;
use super::model::{Stretch, class, stretches, work};
use parking_lot::Mutex;
use rowband_core::internal::device::{
    Device, DeviceError, DeviceInfo, Gauge, SinceCompiling, Timing,
};
use rowband_core::internal::kernel::Cost;
use rowband_core::internal::list::List;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

/// What some lists did.
#[derive(Default)]
pub struct Readings {
    /// The stretches that had one kind of kernel and no transfer, with their seconds.
    pub samples: Vec<(&'static str, Cost, f64)>,
    /// How many stretches there were in all.
    pub stretches: usize,
    /// The device's seconds in stretches with no transfer.
    pub computing: f64,
    /// The device's seconds.
    pub busy: f64,
    /// The host's seconds for each command, in each long list.
    pub recording: Vec<f64>,
}

impl Readings {
    /// Takes out what profiling added, given the same lists unprofiled: alike from every stretch, as
    /// far as that goes, and the rest in proportion.
    pub fn deflate(&mut self, plain: Self) {
        let excess = (self.busy - plain.busy).clamp(0.0, 0.75 * self.computing);
        let stamp = excess / self.stretches as f64;
        let mut removed = 0.0;
        for (_, _, seconds) in &mut self.samples {
            let own = stamp.min(*seconds / 2.0);
            *seconds -= own;
            removed += own;
        }
        let owed = stamp * self.samples.len() as f64 - removed;
        let left: f64 = self.samples.iter().map(|sample| sample.2).sum();
        self.samples.iter_mut().for_each(|sample| sample.2 *= (1.0 - owed / left).max(0.5));
        self.computing -= excess;
        self.recording = plain.recording;
    }
}

/// Pairs of work and seconds, under the names of their curves.
#[derive(Default)]
pub struct Samples(BTreeMap<String, Vec<(f64, f64)>>);

impl Samples {
    pub fn keep(&mut self, readings: &Readings) {
        for &(name, cost, seconds) in readings.samples.iter().filter(|it| work(it.1) >= 1.0) {
            self.0.entry(class(name, cost)).or_default().push((work(cost), seconds));
        }
    }

    pub fn curves(self) -> BTreeMap<String, Curve> {
        let curve = |(class, samples): (String, Vec<_>)| Some((class, Curve::through(&samples)?));
        self.0.into_iter().filter_map(curve).collect()
    }
}

/// Where a probe leaves its readings.
#[derive(Clone, Default)]
pub struct Readout(Arc<Mutex<Readings>>);

impl Readout {
    /// Those since the last call.
    pub fn take(&self) -> Readings {
        std::mem::take(&mut self.0.lock())
    }
}

pub struct Probe {
    inner: Box<dyn Device>,
    in_flight: VecDeque<Vec<Stretch>>,
    readout: Readout,
}

impl Probe {
    pub fn new(inner: Box<dyn Device>) -> (Self, Readout) {
        let readout = Readout::default();
        (Self { inner, in_flight: VecDeque::new(), readout: readout.clone() }, readout)
    }
}

impl Device for Probe {
    fn info(&self) -> DeviceInfo {
        self.inner.info()
    }

    fn submit(&mut self, list: List) -> Result<(), DeviceError> {
        let stretches = stretches(&list, self.info().kind);
        let commands = list.commands.len();
        let started = Instant::now();
        self.inner.submit(list)?;
        if commands >= 16 {
            self.readout.0.lock().recording.push(started.elapsed().as_secs_f64() / commands as f64);
        }
        self.in_flight.push_back(stretches);
        Ok(())
    }

    fn wait(&mut self) -> Result<Timing, DeviceError> {
        let stretches = self.in_flight.pop_front().expect("a list is in flight");
        let timing = self.inner.wait()?;
        let mut readings = self.readout.0.lock();
        readings.stretches += stretches.len();
        readings.busy += timing.busy.as_secs_f64();
        if timing.kernels.len() != stretches.len() {
            debug_assert!(timing.kernels.is_empty(), "a profile is cut where a simulation is");
            return Ok(timing);
        }
        for (stretch, (_, time)) in stretches.iter().zip(&timing.kernels) {
            if stretch.uploaded + stretch.downloaded > 0 {
                continue;
            }
            readings.computing += time.as_secs_f64();
            if let [group] = &stretch.kernels[..] {
                readings.samples.push((
                    group.name,
                    group.cost_of_a_turn(),
                    time.as_secs_f64() / group.turns,
                ));
            }
        }
        Ok(timing)
    }

    fn is_ready(&self) -> bool {
        self.inner.is_ready()
    }

    fn gauge(&self) -> Gauge {
        self.inner.gauge()
    }

    fn since_compiling(&self) -> SinceCompiling {
        self.inner.since_compiling()
    }
}
