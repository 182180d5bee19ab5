//! Block matching by the sum of absolute differences. A unit is a row of blocks, and a band takes
//! the rows of the reference frame that its search can reach.
//!
//! A match lies wholly inside the reference. Among equal sums the least |dy| + |dx| wins, then the
//! least dy, then the least dx.

use super::grey::grey;
use super::numbers::exactly;
use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{
    BadInput, Operation, Output, Parameter, Parameters, Recorder, Task, TaskShape,
};
use crate::internal::random::Random;
use alloc::{boxed::Box, format, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

pub static OPERATION: Operation = Operation {
    name: "sad",
    summary: "Find where each block of a frame lies in another frame",
    inputs: "CURRENT REFERENCE",
    parameters: &[
        Parameter::value("block", "The side of a block, from 1 to 32 [default: 16]"),
        Parameter::value("range", "The farthest move along an axis, up to 127 [default: 16]"),
    ],
    prepare,
    example,
    tolerance: 0.0,
};

#[derive(Clone, Copy)]
struct MotionSearch {
    block: usize,
    range: usize,
}

impl MotionSearch {
    fn cost(self, blocks: usize) -> Cost {
        let pixels = blocks * self.block.pow(2);
        let moves = (2 * self.range + 1).pow(2);
        Cost::new(Dtype::F32, 4 * pixels * moves, 2 * pixels)
    }
}

struct Sad {
    current: Array,
    reference: Array,
    height: usize,
    width: usize,
    search: MotionSearch,
}

/// A frame as rows of grey levels.
fn levels_of(frame: &Array, name: &str) -> Result<Array, BadInput> {
    let (&[height, width] | &[height, width, 1 | 3]) = frame.shape() else {
        let shape = frame.shape();
        return Err(BadInput(format!("{name} must be one image, not an array of shape {shape:?}")));
    };
    if frame.dtype() != Dtype::U8 {
        let levels = frame.to_f64();
        if frame.dtype().is_complex() || levels.iter().any(|&level| level != f64::from(level as u8))
        {
            return Err(BadInput(format!("{name} must hold whole numbers from 0 to 255")));
        }
        let levels = levels.iter().map(|&level| level as u8).collect();
        return levels_of(&Array::new(frame.shape(), levels), name);
    }
    if frame.len() == height * width {
        return Ok(frame.reshaped(&[height, width]));
    }
    Ok(Array::new(&[height, width], frame.values().as_chunks().0.iter().map(grey).collect()))
}

fn prepare(parameters: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let [current, reference] = exactly("sad", inputs)?;
    let block = parameters.bounded("block", 1..=32, Some(16))?;
    let search = MotionSearch { block, range: parameters.bounded("range", 0..=127, Some(16))? };
    let current = levels_of(current, "CURRENT")?;
    let reference = levels_of(reference, "REFERENCE")?;
    let [(height, width), other] = [&current, &reference].map(|is| (is.shape()[0], is.shape()[1]));
    if (height, width) != other {
        return Err(BadInput(format!(
            "the frames differ in size: CURRENT is {width} x {height}, and REFERENCE is {} x {}",
            other.1, other.0
        )));
    }
    if height.min(width) < block {
        return Err(BadInput(format!("a frame of {width} x {height} holds no block of {block}")));
    }
    Ok(Box::new(Sad { current, reference, height, width, search }))
}

/// Noise `size` wide at 16:9, and a copy that has moved and gained a little noise of its own.
fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let mut random = Random::new(seed);
    let width = size.max(16);
    let height = (size * 9 / 16).max(16);
    let reference: Vec<_> = (0..height * width).map(|_| random.below(248) as u8).collect();
    let moved = reference.iter().cycle().skip(3 * width - 5).take(height * width);
    let current = moved.map(|level| level + random.below(8) as u8).collect();
    let frames = [current, reference].map(|levels| Array::new(&[height, width], levels));
    (Parameters::default().with("range", (size / 32).min(16)), frames.into())
}

impl Task for Sad {
    fn shape(&self) -> TaskShape {
        let MotionSearch { block, range } = self.search;
        TaskShape {
            units: self.height / block,
            granule: 1,
            has_frames: false,
            unit_cost: self.search.cost(self.width / block),
            unit_input: 2 * block * self.width,
            unit_scratch: 0,
            unit_results: vec![self.width / block * 3 * size_of::<i32>()],
            shared_input: 2 * range * self.width,
        }
    }

    fn suits(&self, _: &DeviceInfo) -> bool {
        true
    }

    fn band(&self, recorder: &mut dyn Recorder, _: &[Region], rows: Range<usize>) -> Vec<Region> {
        let MotionSearch { block, range } = self.search;
        let top = rows.start * block;
        let bottom = rows.end * block;
        let reach = top.saturating_sub(range)..self.height.min(bottom + range);
        let matches = recorder.allocate(Dtype::I32, rows.len(), self.width / block * 3);
        let kernel = MatchBlocks {
            matches,
            halo: top - reach.start,
            current: recorder.upload_rows(&self.current, top..bottom, self.width),
            reference: recorder.upload_rows(&self.reference, reach, self.width),
            search: self.search,
        };
        recorder.run(kernel);
        vec![matches]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        let shape = [self.height / self.search.block, self.width / self.search.block, 3];
        Array::from_bytes(Dtype::I32, &shape, results.remove(0)).into()
    }
}

/// Writes dy, dx and the sum for each block of `current`.
struct MatchBlocks {
    matches: Region,
    current: Region,
    reference: Region,
    /// Rows of `reference` above the first of `current`.
    halo: usize,
    search: MotionSearch,
}

impl Kernel for MatchBlocks {
    fn name(&self) -> &'static str {
        "sad"
    }

    fn arguments(&self) -> Arguments {
        let frames = Arguments::default().reads(self.current).reads(self.reference);
        frames.writes(self.matches).count(self.halo).count(self.search.range)
    }

    fn cost(&self) -> Cost {
        self.search.cost(self.parts())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        Launch::new(&[include_str!("sad.comp")], self.parts()).define("BLOCK", self.search.block)
    }

    fn parts(&self) -> usize {
        self.matches.height * self.matches.width / 3
    }

    fn reference(&self, memory: &dyn Memory, blocks: Range<usize>) {
        let MotionSearch { block, range } = self.search;
        let across = self.matches.width / 3;
        let read = |frame: Region, rows: Range<usize>, columns: Range<usize>| -> Vec<u8> {
            let view = memory.view(frame.columns(columns));
            rows.flat_map(|row| view.row(row)).collect()
        };
        for (row, column) in blocks.map(|index| (index / across, index % across)) {
            let top = row * block;
            let left = column * block;
            let own = read(self.current, top..top + block, left..left + block);
            let reach =
                |at: usize, end: usize| at.saturating_sub(range)..end.min(at + block + range);
            let rows = reach(top + self.halo, self.reference.height);
            let columns = reach(left, self.reference.width);
            let window = read(self.reference, rows.clone(), columns.clone());
            let places = (0..=rows.len() - block)
                .flat_map(|y| (0..=columns.len() - block).map(move |x| (y, x)));
            let ranked = places.map(|(y, x)| {
                let lines =
                    own.chunks(block).zip(window[y * columns.len() + x..].chunks(columns.len()));
                let sum: i32 = lines.map(|(own, other)| distance(own, other)).sum();
                let dy = (rows.start + y) as i32 - (top + self.halo) as i32;
                let dx = (columns.start + x) as i32 - left as i32;
                (sum, dy.abs() + dx.abs(), dy, dx)
            });
            let (sum, _, dy, dx) = ranked.min().expect("a block can always stay in place");
            let found = memory.view(self.matches.columns(3 * column..3 * column + 3));
            found.set_row(row, [dy, dx, sum].into_iter());
        }
    }
}

fn distance(a: &[u8], b: &[u8]) -> i32 {
    a.iter().zip(b).map(|(&a, &b)| i32::from(a.abs_diff(b))).sum()
}
