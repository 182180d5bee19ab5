//! What an operation is: an entry in the table, and a [`Task`] that a strategy can cut into bands.

use super::array::Array;
use super::device::DeviceInfo;
use super::element::Dtype;
use super::kernel::{Cost, Kernel};
use super::layout::Region;
use super::list::Source;
pub use super::parameters::{BadInput, Parameters};
use alloc::sync::Arc;
use alloc::{boxed::Box, collections::BTreeMap, string::String, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

/// An entry in the table of operations, which the CLI, protocol, benchmarks and tests all walk.
pub struct Operation {
    /// The name after `rowband run`.
    pub name: &'static str,
    /// One line of help.
    pub summary: &'static str,
    /// The inputs, as a usage line shows them.
    pub inputs: &'static str,
    /// Everything that may appear in its [`Parameters`].
    pub parameters: &'static [Parameter],
    /// Checks a job's arguments.
    pub prepare: Prepare,
    /// Seeded arguments of about a given size, for benchmarks and tests.
    pub example: fn(size: usize, seed: u64) -> (Parameters, Vec<Array>),
    /// How far devices may differ on the example, relative to the largest value in an output.
    pub tolerance: f64,
}

/// See [`Operation::prepare`].
pub type Prepare = fn(&Parameters, &[Array]) -> Result<Box<dyn Task>, BadInput>;

/// A named setting of an operation.
pub struct Parameter {
    /// The flag, without its dashes.
    pub name: &'static str,
    /// One line of help.
    pub help: &'static str,
    /// Whether the flag stands alone, for `true`.
    pub is_switch: bool,
}

impl Parameter {
    /// A flag that takes a value.
    pub const fn value(name: &'static str, help: &'static str) -> Self {
        Self { name, help, is_switch: false }
    }

    /// A flag that stands alone.
    pub const fn switch(name: &'static str, help: &'static str) -> Self {
        Self { name, help, is_switch: true }
    }
}

/// Checked work, made of independent units such as rows, frames or members of a batch.
///
/// Any range of units can be done on any device, more than once, in any order.
pub trait Task: Send + Sync {
    /// What a strategy needs to know.
    fn shape(&self) -> TaskShape;

    /// Whether `device` can do it.
    fn suits(&self, device: &DeviceInfo) -> bool;

    /// Whether its work is a matrix product, which devices do far faster than other arithmetic.
    fn is_product(&self) -> bool {
        false
    }

    /// Records what every band on a device needs, once.
    fn share(&self, _recorder: &mut dyn Recorder) -> Vec<Region> {
        Vec::new()
    }

    /// Records the work for some units, and gives their part of each result. The buffers made here
    /// are freed once those are downloaded.
    fn band(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        units: Range<usize>,
    ) -> Vec<Region>;

    /// Whether a band's part of the first result ends the work, as a match ends a search. The parts
    /// of units that were not done are then zeros.
    fn is_settled_by(&self, _result: &[u8]) -> bool {
        false
    }

    /// The same work for split-samples, if it has samples: the units form up to `groups` equal runs,
    /// and each run takes other sample positions.
    fn by_samples(&self, _groups: usize) -> Option<Box<dyn Task>> {
        None
    }

    /// Makes rows the units in place of frames, if it can, and gives the rows of a frame. A band
    /// must then lie within one frame.
    fn split_frames(&mut self) -> Option<usize> {
        None
    }

    /// Makes the output from the results, each with all units' parts in order.
    fn finish(&self, results: Vec<Bytes>) -> Output;
}

/// The size of a [`Task`].
#[derive(Clone, Debug)]
pub struct TaskShape {
    /// How many units there are.
    pub units: usize,
    /// What a band's units should be a multiple of.
    pub granule: usize,
    /// Whether units are whole frames or systems, for alternate-frame, or rows, for split-frame.
    pub has_frames: bool,
    /// The work in one unit.
    pub unit_cost: Cost,
    /// Bytes uploaded for one unit.
    pub unit_input: usize,
    /// Further bytes that one unit needs on a device.
    pub unit_scratch: usize,
    /// Bytes that one unit adds to each result.
    pub unit_results: Vec<usize>,
    /// Bytes uploaded once to each device.
    pub shared_input: usize,
}

/// What an operation yields.
#[derive(Clone, Debug, Default)]
pub struct Output {
    /// Its arrays.
    pub arrays: Vec<Array>,
    /// Further fields for the report.
    pub fields: BTreeMap<String, String>,
    /// What the user should know about them.
    pub warnings: Vec<String>,
}

impl From<Array> for Output {
    fn from(array: Array) -> Self {
        Self { arrays: alloc::vec![array], ..Self::default() }
    }
}

/// Where a task writes its commands for one device.
pub trait Recorder {
    /// The device.
    fn device(&self) -> &DeviceInfo;

    /// Makes a matrix of zeros.
    fn allocate(&mut self, dtype: Dtype, height: usize, width: usize) -> Region;

    /// Fills a region from the start of a source, row by row.
    fn upload_from(&mut self, from: Arc<dyn Source>, to: Region);

    /// Runs a kernel.
    fn dispatch(&mut self, kernel: Box<dyn Kernel>);
}

impl dyn Recorder + '_ {
    /// Fills a region from the host, row by row.
    pub fn upload(&mut self, from: Bytes, to: Region) {
        assert_eq!(from.len(), to.bytes());
        self.upload_from(Arc::new(from), to);
    }

    /// Puts some rows of `array`, seen as a matrix of `width` columns, on the device.
    pub fn upload_rows(&mut self, array: &Array, rows: Range<usize>, width: usize) -> Region {
        let region = self.allocate(array.dtype(), rows.len(), width);
        self.upload_from(Arc::new(array.rows(rows, width)), region);
        region
    }

    /// Runs a kernel.
    pub fn run(&mut self, kernel: impl Kernel) {
        self.dispatch(Box::new(kernel));
    }
}
