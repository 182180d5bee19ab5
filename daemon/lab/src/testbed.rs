//! The devices under test, one at a time, and a stopwatch for work whose data is already there.

use crate::kernel::TestKernel;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::{DeviceInfo, DeviceKind};
use rowband_core::internal::layout::Region;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Options, Strategy};
use rowband_scheduler::report::{Error, Status};
use rowband_scheduler::runtime::{Plan, Timeouts};
use rowband_setup::flags::Setup;
use rowband_setup::machine::Machine;
use serde_json::Value;
use std::time::Instant;

/// Work that takes this many seconds is timed just once.
const LONG: f64 = 0.5;

/// Short work is repeated to fill this many seconds, so that submitting and waiting hardly count.
const SPELL: f64 = 0.02;
/// About one list of commands, which shares one submission.
const MOST_REPEATS: usize = 200;

/// An idle GPU lowers its clocks, so it first works for this many seconds.
const HEATING: f64 = 0.1;

/// Tells the user something on the way.
pub type Note<'a> = &'a dyn Fn(&str);

/// What a command of the lab found.
pub struct Measurement {
    /// The gravest among the jobs that it ran.
    pub status: Status,
    /// For programs.
    pub report: Value,
    /// For people.
    pub text: String,
}

impl Measurement {
    pub(crate) fn ok(report: Value, text: String) -> Self {
        Self { status: Status::Ok, report, text }
    }
}

/// The devices that the flags choose.
pub struct Testbed {
    pub engine: Engine,
    pub options: Options,
}

impl Testbed {
    pub fn open(setup: &Setup, note: Note) -> Result<Self, Error> {
        let config = setup.config()?;
        let (engine, notes) = Machine::default().engine(&config.devices, Timeouts::default())?;
        notes.iter().for_each(|text| note(text));
        Ok(Self { engine, options: config.options() })
    }

    /// A bench for each device. One that is open twice comes once.
    pub fn benches(&self) -> impl Iterator<Item = DeviceBench> {
        let devices = self.engine.devices();
        let is_first =
            |&device: &usize| devices[..device].iter().all(|other| other.id != devices[device].id);
        (0..devices.len()).filter(is_first).map(|device| DeviceBench {
            plan: self.engine.plan(&self.options),
            device,
            info: devices[device].clone(),
        })
    }

    /// The options for a job on one device.
    pub fn only(&self, device: &DeviceInfo) -> Options {
        let devices = vec![device.id.clone()];
        let Options { band_height, precision, experimental, .. } = self.options.clone();
        let strategy = Strategy::Single;
        Options { devices, strategy, band_height, precision, experimental, ..Options::default() }
    }
}

/// One device, and the buffers that a measurement has on it.
pub struct DeviceBench {
    pub plan: Plan,
    pub device: usize,
    pub info: DeviceInfo,
}

impl DeviceBench {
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

    /// Runs a kernel, and fetches its target.
    pub fn answer(&mut self, kernel: TestKernel) -> Result<Array, Error> {
        self.plan.run(kernel);
        self.fetch(kernel.target)
    }

    /// The seconds that the commands of `record` take, from an idle device.
    pub fn time_once(&mut self, record: impl FnOnce(&mut Plan)) -> Result<f64, Error> {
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
                self.time_once(|plan| (0..repeats).for_each(|_| record(plan)))? / repeats as f64;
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
    let start = Instant::now();
    let once = run()?;
    if once >= LONG {
        return Ok(once);
    }
    while kind == DeviceKind::Gpu && start.elapsed().as_secs_f64() < HEATING {
        run()?;
    }
    Ok(median([run()?, run()?, run()?]))
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
