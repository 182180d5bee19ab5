//! The devices under test, one at a time, and a stopwatch for work whose data is already there.

use super::median;
use super::sketch::Sketch;
use crate::internal::cli::flags::Setup;
use crate::internal::cli::output::Console;
use crate::internal::machine::Machine;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::layout::Region;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Options, Strategy};
use rowband_scheduler::report::Error;
use rowband_scheduler::runtime::Plan;
use rowband_scheduler::runtime::Timeouts;
use std::time::Instant;

/// Work that takes this many seconds is timed just once.
const LONG: f64 = 0.5;

/// Short work is repeated to fill this many seconds, so that submitting and waiting hardly count.
const SPELL: f64 = 0.02;
const MOST_REPEATS: usize = 200;

/// An idle GPU lowers its clocks, so it first works for this many seconds.
const HEATING: f64 = 0.1;

/// The devices that the flags choose.
pub struct Rig {
    pub engine: Engine,
    pub options: Options,
}

impl Rig {
    pub fn open(setup: &Setup, console: &Console) -> Result<Self, Error> {
        let config = setup.config()?;
        let (engine, notes) = Machine::default().engine(&config.devices, Timeouts::default())?;
        notes.iter().for_each(|note| console.note(note));
        Ok(Self { engine, options: config.options() })
    }

    /// A station on each device. One that is open twice comes once.
    pub fn stations(&self) -> impl Iterator<Item = Station> {
        let devices = self.engine.devices();
        let is_first =
            |&device: &usize| devices[..device].iter().all(|other| other.id != devices[device].id);
        (0..devices.len()).filter(is_first).map(|device| Station {
            plan: self.engine.plan(&self.options),
            device,
            info: devices[device].clone(),
        })
    }

    /// The options for a job on one device.
    pub fn only(&self, device: &DeviceInfo) -> Options {
        let devices = vec![device.id.clone()];
        Options { devices, strategy: Strategy::Single, ..self.options.clone() }
    }
}

/// One device, and the buffers that a measurement has on it.
pub struct Station {
    pub plan: Plan,
    pub device: usize,
    pub info: DeviceInfo,
}

impl Station {
    pub fn zeros(&mut self, dtype: Dtype, height: usize, width: usize) -> Region {
        self.plan.allocate(self.device, dtype, height, width)
    }

    /// Puts `array` on the device, as a matrix with its last extent for a width.
    pub fn put(&mut self, array: &Array) -> Region {
        let width = array.shape().last().map_or(1, |&width| width);
        let region = self.zeros(array.dtype(), array.len() / width.max(1), width);
        self.plan.upload(array.bytes().clone(), region);
        region
    }

    pub fn fetch(&mut self, region: Region) -> Result<Array, Error> {
        let pending = self.plan.download(region)?;
        let buffer = self.plan.receive(pending).map_err(|halt| halt.on(&self.info))?;
        Ok(buffer.into_array(region.dtype, &[region.height, region.width]))
    }

    /// Runs a sketch, and fetches its target.
    pub fn answer(&mut self, sketch: Sketch) -> Result<Array, Error> {
        self.plan.run(sketch);
        self.fetch(sketch.target)
    }

    /// The seconds that the commands of `record` take, from an idle device.
    pub fn lap(&mut self, record: impl FnOnce(&mut Plan)) -> Result<f64, Error> {
        self.plan.drain().map_err(|halt| halt.on(&self.info))?;
        let start = Instant::now();
        record(&mut self.plan);
        self.plan.drain().map_err(|halt| halt.on(&self.info))?;
        Ok(start.elapsed().as_secs_f64())
    }

    /// The seconds that they take once warm, and repeated.
    pub fn time(&mut self, mut record: impl FnMut(&mut Plan)) -> Result<f64, Error> {
        let kind = self.info.kind;
        let mut repeats = 1;
        typical(kind, || {
            let seconds =
                self.lap(|plan| (0..repeats).for_each(|_| record(plan)))? / repeats as f64;
            repeats = ((SPELL / seconds) as usize).clamp(1, MOST_REPEATS);
            Ok(seconds)
        })
    }
}

/// The median of the times that `run` gives, in seconds, after a warm-up.
pub fn typical(
    kind: DeviceKind,
    mut run: impl FnMut() -> Result<f64, Error>,
) -> Result<f64, Error> {
    run()?;
    let (start, once) = (Instant::now(), run()?);
    if once >= LONG {
        return Ok(once);
    }
    while kind == DeviceKind::Gpu && start.elapsed().as_secs_f64() < HEATING {
        run()?;
    }
    Ok(median([run()?, run()?, run()?]))
}
