//! Times any task with its inputs on the device, by recording it again over the same buffers.

use crate::testbed::DeviceBench;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::Source;
use rowband_core::internal::operation::{Recorder, Task};
use rowband_scheduler::report::Error;
use rowband_scheduler::runtime::Plan;
use std::sync::Arc;

/// The most bytes in one buffer of a band, and the most seconds that a band should take.
const BAND_BYTES: usize = 2 << 30;
const BAND_SECONDS: f64 = 0.1;

/// The seconds that all the kernels of `task` take.
pub fn seconds(bench: &mut DeviceBench, task: &dyn Task) -> Result<f64, Error> {
    let shape = task.shape();
    let device = bench.device;
    let info = bench.info.clone();
    let unit_bytes = shape.unit_results.iter().fold(shape.unit_input.max(1), |a, &b| a.max(b));
    let unit_seconds = info.rates.seconds(shape.unit_cost) - info.rates.dispatch;
    let most = (BAND_BYTES.min(info.largest_buffer / 2) / unit_bytes)
        .min((BAND_SECONDS / unit_seconds) as usize);
    let height = (most / shape.granule).max(1) * shape.granule;

    let mut buffers = Vec::new();
    let seconds = bench.time(|plan| {
        let is_first = buffers.is_empty();
        let mut replay =
            Replay { plan, device, info: &info, buffers: &mut buffers, used: 0, is_first };
        let shared = task.share(&mut replay);
        for start in (0..shape.units).step_by(height) {
            task.band(&mut replay, &shared, start..shape.units.min(start + height));
        }
    });
    buffers.into_iter().for_each(|buffer| bench.plan.free(buffer));
    seconds
}

/// Allocates and uploads the first time. After that it only runs kernels.
struct Replay<'a> {
    plan: &'a mut Plan,
    device: usize,
    info: &'a DeviceInfo,
    buffers: &'a mut Vec<Region>,
    used: usize,
    is_first: bool,
}

impl Recorder for Replay<'_> {
    fn device(&self) -> &DeviceInfo {
        self.info
    }

    fn allocate(&mut self, dtype: Dtype, height: usize, width: usize) -> Region {
        if self.is_first {
            self.buffers.push(self.plan.allocate(self.device, dtype, height, width));
        }
        self.used += 1;
        self.buffers[self.used - 1]
    }

    fn upload_from(&mut self, from: Arc<dyn Source>, to: Region) {
        if self.is_first {
            self.plan.upload_from(from, to);
        }
    }

    fn dispatch(&mut self, kernel: Box<dyn Kernel>) {
        self.plan.dispatch(kernel);
    }
}
