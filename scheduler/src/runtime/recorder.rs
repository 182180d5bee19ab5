//! A [`Recorder`] that writes into a [`Plan`].

use super::plan::Plan;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::Source;
use rowband_core::internal::operation::Recorder;
use std::sync::Arc;

/// Records a task's commands for one device. Uploads get lists of their own, to be timed apart.
pub struct PlanRecorder<'a> {
    plan: &'a mut Plan,
    device: usize,
    /// Those that it has allocated.
    pub buffers: Vec<Region>,
    is_uploading: bool,
}

impl<'a> PlanRecorder<'a> {
    pub fn new(plan: &'a mut Plan, device: usize) -> Self {
        Self { plan, device, buffers: Vec::new(), is_uploading: false }
    }
}

impl Recorder for PlanRecorder<'_> {
    fn device(&self) -> &DeviceInfo {
        &self.plan.devices()[self.device]
    }

    fn allocate(&mut self, dtype: Dtype, height: usize, width: usize) -> Region {
        let region = self.plan.allocate(self.device, dtype, height, width);
        self.buffers.push(region);
        region
    }

    fn upload_from(&mut self, from: Arc<dyn Source>, to: Region) {
        self.is_uploading = true;
        self.plan.upload_from(from, to);
    }

    fn dispatch(&mut self, kernel: Box<dyn Kernel>) {
        if std::mem::take(&mut self.is_uploading) {
            self.plan.flush(self.device);
        }
        self.plan.dispatch(kernel);
    }
}
