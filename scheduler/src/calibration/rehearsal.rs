//! Times the CPU's work beside a GPU with too little room: passes through a matrix that no cache holds.
//!
//! The CPU could not factor such a matrix quickly. So the real planner solves it out of core beside a
//! GPU, whose transfers and threads slow the CPU as in any solve, or else beside a stand-in.

use super::measure::system;
use super::model::Calibration;
use super::probe::{Probe, Readings, Samples};
use crate::devices::Cpu;
use crate::engine::Engine;
use crate::host::budget;
use crate::report::Error;
use crate::runtime::Timeouts;
use rowband_core::internal::device::{Device, DeviceError, DeviceInfo, DeviceKind, Rates, Timing};
use rowband_core::internal::list::{Command, List};
use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

/// The largest takes 5 GiB.
const ORDERS: [usize; 3] = [4096, 8192, 16384];

/// The bytes for each entry of a matrix: as it is given, scaled and factored.
const BYTES_OF_AN_ENTRY: usize = 20;

/// The time at each order in a round.
const ROUND: Duration = Duration::from_millis(600);

impl Calibration {
    /// Whether a simulation would gain by [`Self::rehearse`]. Planners never do.
    pub fn lacks_rehearsal(&self) -> bool {
        self.info.kind == DeviceKind::Cpu && !self.is_rehearsed
    }

    /// Corrects a CPU's curves by so many `rounds` of solves out of core. They grow while they are
    /// quick, and fit in a quarter of the memory. `open_gpu` gives one with so many bytes, if it can.
    pub fn rehearse(
        &mut self,
        rounds: usize,
        open_gpu: impl Fn(usize) -> Option<Box<dyn Device>>,
    ) -> Result<(), Error> {
        let room = self.info.memory.min(budget::budget()) / 4;
        let mut by_order = BTreeMap::<_, Vec<_>>::new();
        for _ in 0..rounds {
            for order in ORDERS.into_iter().take_while(|it| BYTES_OF_AN_ENTRY * it * it <= room) {
                let memory = half_the_factors(order);
                let gpu = open_gpu(memory).unwrap_or_else(|| StandIn::with(memory));
                let solves = profile(&self.info, gpu, order, ROUND)?;
                let is_slow = solves.len() == 1;
                by_order.entry(order).or_default().extend(solves);
                if is_slow {
                    break;
                }
            }
        }
        let mut samples = Samples::default();
        by_order.values_mut().flat_map(|it| middle_third(it)).for_each(|it| samples.keep(it));
        for (class, curve) in samples.curves() {
            self.kernels.entry(class).and_modify(|old| old.splice(&curve)).or_insert(curve);
        }
        self.is_rehearsed = true;
        Ok(())
    }
}

/// The usual solves. Other programs take a share of the memory's speed that changes by the moment.
fn middle_third(solves: &mut [Readings]) -> &[Readings] {
    solves.sort_by(|a, b| a.busy.total_cmp(&b.busy));
    &solves[solves.len() / 3..solves.len() - solves.len() / 3]
}

/// In bytes.
fn half_the_factors(order: usize) -> usize {
    order * order * size_of::<f32>() / 2
}

/// The CPU's readings of each solve in some `time`.
fn profile(
    info: &DeviceInfo,
    gpu: Box<dyn Device>,
    order: usize,
    time: Duration,
) -> Result<Vec<Readings>, Error> {
    let mut cpu = Cpu::default();
    cpu.info = info.clone();
    let (probe, readout) = Probe::new(Box::new(cpu));
    let mut job = system(&[], order)?;
    job.options.devices = vec![gpu.info().id];
    let engine = Engine::new(vec![gpu, Box::new(probe)], Timeouts::default());
    // The first run fills the pools.
    engine.rehearse(&job)?;
    readout.take();
    job.options.experimental.profile = true;
    let started = Instant::now();
    let mut solves = Vec::new();
    while solves.is_empty() || started.elapsed() < time {
        engine.rehearse(&job)?;
        solves.push(readout.take());
    }
    Ok(solves)
}

/// A GPU whose downloads are zeros, as in a simulation.
struct StandIn {
    memory: usize,
    in_flight: VecDeque<List>,
}

impl StandIn {
    fn with(memory: usize) -> Box<dyn Device> {
        Box::new(Self { memory, in_flight: VecDeque::new() })
    }
}

impl Device for StandIn {
    fn info(&self) -> DeviceInfo {
        DeviceInfo {
            id: "stand-in".into(),
            kind: DeviceKind::Gpu,
            memory: self.memory,
            rates: Rates::typical(DeviceKind::Gpu),
            ..Cpu::default().info
        }
    }

    fn submit(&mut self, list: List) -> Result<(), DeviceError> {
        self.in_flight.push_back(list);
        Ok(())
    }

    fn wait(&mut self) -> Result<Timing, DeviceError> {
        for command in self.in_flight.pop_front().expect("a list is in flight").commands {
            if let Command::Download { from, to, offset } = command {
                to.write(&mut |host| host[offset..][..from.bytes()].fill(0));
            }
        }
        Ok(Timing::default())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn the_cpu_does_all_of_a_solve_but_the_factoring() {
        let gpu = StandIn::with(half_the_factors(1024));
        let solves = profile(&Cpu::default().info, gpu, 1024, Duration::ZERO).unwrap();
        let names = BTreeSet::from_iter(solves[0].samples.iter().map(|sample| sample.0));
        for name in ["(transfer)", "survey", "equilibrate", "convert", "thin_product", "residual"] {
            assert!(names.contains(name), "{name} is not among {names:?}");
        }
        assert!(!names.contains("pivot_round"));
    }
}
