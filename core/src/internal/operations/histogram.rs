//! The count of each value in each channel. A unit is a strip of rows of a single image, or a
//! whole frame of a sequence, and has counts of its own.

use super::frames::{Frames, INPUTS, noise};
use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::kernel::{Arguments, Arithmetic, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{
    BadInput, Operation, Output, Parameters, Recorder, Task, TaskShape,
};
use alloc::{boxed::Box, format, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

pub static OPERATION: Operation = Operation {
    name: "histogram",
    summary: "Count the values in each channel of an image",
    inputs: INPUTS,
    parameters: &[],
    prepare,
    example: |size, seed| (Parameters::default(), vec![noise(size, seed)]),
    tolerance: 0.0,
};

const BINS: usize = 256;

/// The most bytes that a workgroup counts, and those in a strip unless one row has more.
/// Its bins then come to a few thousandths of what it reads.
const GROUP_BYTES: usize = 256 << 10;

fn prepare(_: &Parameters, images: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let frames = Frames::new(images)?;
    let shape = frames.shape;
    if u32::try_from(shape.height * shape.width).is_err() {
        return Err(BadInput(format!("a {shape} image has more pixels than a count holds")));
    }
    let strip = (GROUP_BYTES / shape.row_bytes()).clamp(1, shape.height);
    let unit_rows = if frames.count() > 1 { shape.height } else { strip };
    Ok(Box::new(Histogram { frames, unit_rows }))
}

struct Histogram {
    frames: Frames,
    unit_rows: usize,
}

impl Histogram {
    fn rows(&self) -> usize {
        self.frames.count() * self.frames.shape.height
    }

    fn unit_counts(&self) -> usize {
        self.frames.shape.channels * BINS
    }
}

impl Task for Histogram {
    fn shape(&self) -> TaskShape {
        let bytes = self.unit_rows * self.frames.shape.row_bytes();
        TaskShape {
            units: self.rows().div_ceil(self.unit_rows),
            granule: 1,
            has_frames: self.frames.count() > 1,
            unit_cost: Cost::new(Arithmetic::Single, bytes, bytes),
            unit_input: bytes,
            unit_scratch: 0,
            unit_results: vec![self.unit_counts() * size_of::<u32>()],
            shared_input: 0,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        self.frames.fit(device, self.unit_rows)
    }

    fn band(&self, recorder: &mut dyn Recorder, _: &[Region], units: Range<usize>) -> Vec<Region> {
        let rows = units.start * self.unit_rows..self.rows().min(units.end * self.unit_rows);
        let pixels = self.frames.upload(recorder, rows);
        let counts = recorder.allocate(Dtype::U32, units.len(), self.unit_counts());
        recorder.run(Count { pixels, unit_rows: self.unit_rows, counts });
        vec![counts]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        let image = self.frames.shape;
        let bytes = results.remove(0);
        let channels = (image.channels > 1).then_some(image.channels);
        let shape: Vec<_> = image.frames.into_iter().chain(channels).chain([BINS]).collect();
        let mut totals = vec![0; self.frames.count() * self.unit_counts()];
        let counts = Array::from_bytes(Dtype::U32, &[bytes.len() / size_of::<u32>()], bytes);
        for strip in counts.values::<u32>().chunks(totals.len()) {
            totals.iter_mut().zip(strip).for_each(|(total, count)| *total += count);
        }
        Array::new::<u32>(&shape, totals).into()
    }
}

/// Counts each `unit_rows` rows of `pixels`, a whole buffer, into a row of `counts`, which is zero.
struct Count {
    pixels: Region,
    unit_rows: usize,
    counts: Region,
}

impl Count {
    fn unit_bytes(&self) -> usize {
        self.unit_rows * self.pixels.width
    }

    /// The workgroups for each unit. A few units get more, so that they still fill a GPU.
    fn shares(&self) -> usize {
        let group_bytes = (self.pixels.bytes() / 256).clamp(GROUP_BYTES / 8, GROUP_BYTES);
        self.unit_bytes().div_ceil(group_bytes)
    }
}

impl Kernel for Count {
    fn name(&self) -> &'static str {
        "histogram"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default()
            .address(self.pixels, false)
            .writes(self.counts)
            .count(self.pixels.bytes())
            .count(self.unit_bytes())
            .count(self.shares())
    }

    fn cost(&self) -> Cost {
        Cost::new(Arithmetic::Single, self.pixels.bytes(), self.pixels.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        Launch::new(&[include_str!("histogram.comp")], self.counts.height * self.shares())
            .define("CHANNELS", self.counts.width / BINS)
    }

    fn parts(&self) -> usize {
        self.counts.height
    }

    fn reference(&self, memory: &dyn Memory, units: Range<usize>) {
        for unit in units {
            let mut counts = vec![0u32; self.counts.width];
            for row in unit * self.unit_rows..self.pixels.height.min((unit + 1) * self.unit_rows) {
                let channel_starts = (0..self.counts.width).step_by(BINS).cycle();
                let values = memory.view::<u8>(self.pixels).row(row).zip(channel_starts);
                values.for_each(|(value, start)| counts[start + usize::from(value)] += 1);
            }
            memory.view(self.counts).set_row(unit, counts.into_iter());
        }
    }
}
