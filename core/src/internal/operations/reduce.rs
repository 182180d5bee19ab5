//! Sums, minima, maxima and dot products. A unit is a chunk of a row.
//!
//! The order of additions depends on the shape alone, so a sum is the same to the last bit however
//! it is split. A chunk's values are dealt round to lanes, each lane is folded in turn, and then
//! the second half of the lanes is folded into the first until one is left. The host folds the
//! chunks of a row by halves too, in `f64`.

use super::numbers::{alike, computes_in, exactly, greatest, least, squares, upload_each};
use crate::internal::array::Array;
use crate::internal::device::DeviceInfo;
use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{
    BadInput, Operation, Output, Parameter, Parameters, Recorder, Task, TaskShape,
};
use crate::internal::with_real;
use alloc::{boxed::Box, format, string::String, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

pub static REDUCE: Operation = Operation {
    name: "reduce",
    summary: "Take the sum, minimum or maximum of an array, or of each row",
    inputs: "A",
    parameters: &[
        Parameter::value("kind", "sum, min or max [default: sum]"),
        Parameter::switch("rows", "Give a value for each row"),
    ],
    prepare: prepare_reduce,
    example: |size, seed| (Parameters::default(), squares(1, size, seed)),
    tolerance: 0.0,
};

pub static DOT: Operation = Operation {
    name: "dot",
    summary: "Sum the products of corresponding elements",
    inputs: "A B",
    parameters: &[],
    prepare: prepare_dot,
    example: |size, seed| (Parameters::default(), squares(2, size, seed)),
    tolerance: 0.0,
};

/// The most values in a chunk: 64 for each lane. The three constants fix the order of additions, so
/// changing one changes the last bits of every sum.
const CHUNK: usize = 16_384;
/// One workgroup.
const MOST_LANES: usize = 256;
/// The values that make another lane worth while: twice the 8 steps that join a workgroup's lanes.
const LANE: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Sum,
    Min,
    Max,
}

impl Kind {
    fn start(self) -> f64 {
        match self {
            Self::Sum => 0.0,
            Self::Min => f64::INFINITY,
            Self::Max => f64::NEG_INFINITY,
        }
    }

    /// Folds each of `values` into the lane of its place.
    fn fold<T: Real>(self, lanes: &mut [T], values: &[T]) {
        let pairs = lanes.iter_mut().zip(values);
        match self {
            Self::Sum => pairs.for_each(|(lane, &value)| *lane = *lane + value),
            Self::Min => pairs.for_each(|(lane, &value)| *lane = least(*lane, value)),
            Self::Max => pairs.for_each(|(lane, &value)| *lane = greatest(*lane, value)),
        }
    }

    fn fold_by_halves<T: Real>(self, mut lanes: &mut [T]) -> T {
        while lanes.len() > 1 {
            let (first, second) = lanes.split_at_mut(lanes.len().div_ceil(2));
            self.fold(first, second);
            lanes = first;
        }
        lanes[0]
    }
}

fn prepare_reduce(parameters: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let [array] = exactly("reduce", inputs)?;
    let kind = match parameters.get::<String>("kind")?.as_deref() {
        Some("sum") | None => Kind::Sum,
        Some("min") => Kind::Min,
        Some("max") => Kind::Max,
        Some(other) => return Err(BadInput(format!("--kind is sum, min or max, not {other:?}"))),
    };
    let (width, shape) = match (parameters.get("rows")?, array.shape().split_last()) {
        (Some(true), Some((&width, shape))) => (width, shape.to_vec()),
        _ => (array.len(), Vec::new()),
    };
    if width == 0 && (kind != Kind::Sum || !shape.is_empty()) {
        return Err(BadInput(format!("an array of {:?} has nothing to reduce", array.shape())));
    }
    Ok(Box::new(Reduction { kind, inputs: alike("reduce", inputs)?, rows: Rows { width }, shape }))
}

fn prepare_dot(_: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let inputs = alike("dot", exactly::<2>("dot", inputs)?)?;
    let rows = Rows { width: inputs[0].len() };
    Ok(Box::new(Reduction { kind: Kind::Sum, inputs, rows, shape: Vec::new() }))
}

/// How rows of some width are cut into chunks, which are numbered on from row to row.
#[derive(Clone, Copy)]
struct Rows {
    width: usize,
}

impl Rows {
    fn chunks(self) -> usize {
        self.width.div_ceil(CHUNK)
    }

    fn lanes(self) -> usize {
        self.width.div_ceil(LANE).next_power_of_two().min(MOST_LANES)
    }

    /// The place of a chunk's first value.
    fn start(self, chunk: usize) -> usize {
        chunk / self.chunks() * self.width + chunk % self.chunks() * CHUNK
    }
}

struct Reduction {
    kind: Kind,
    /// One array, or two whose products are summed.
    inputs: Vec<Array>,
    rows: Rows,
    /// That of the result.
    shape: Vec<usize>,
}

impl Task for Reduction {
    fn shape(&self) -> TaskShape {
        let dtype = self.inputs[0].dtype();
        let values = self.rows.width.min(CHUNK) * self.inputs.len();
        TaskShape {
            units: self.shape.iter().product::<usize>() * self.rows.chunks(),
            granule: MOST_LANES / self.rows.lanes(),
            has_frames: false,
            unit_cost: Cost::new(dtype, values, (values + 1) * dtype.size()),
            unit_input: values * dtype.size(),
            unit_scratch: 0,
            unit_results: vec![dtype.size()],
            shared_input: 0,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        computes_in(device, self.inputs[0].dtype())
    }

    fn band(&self, recorder: &mut dyn Recorder, _: &[Region], chunks: Range<usize>) -> Vec<Region> {
        let Self { kind, rows, .. } = *self;
        let inputs =
            upload_each(recorder, &self.inputs, rows.start(chunks.start)..rows.start(chunks.end));
        let result = recorder.allocate(inputs[0].dtype, chunks.len(), 1);
        recorder.run(Reduce { kind, rows, first: chunks.start % rows.chunks(), inputs, result });
        vec![result]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        let dtype = self.inputs[0].dtype();
        let bytes = results.remove(0);
        let mut partial = Array::from_bytes(dtype, &[bytes.len() / dtype.size()], bytes).to_f64();
        let values = match self.rows.chunks() {
            0 => vec![0.0],
            1 => partial,
            chunks => partial.chunks_mut(chunks).map(|row| self.kind.fold_by_halves(row)).collect(),
        };
        Array::new(&self.shape, values).with_precision(dtype).into()
    }
}

/// Folds each chunk to a value. The inputs start at the chunk numbered `first` in its row.
struct Reduce {
    kind: Kind,
    rows: Rows,
    first: usize,
    inputs: Vec<Region>,
    result: Region,
}

impl Reduce {
    fn fold_chunks<T: Real>(&self, memory: &dyn Memory, chunks: Range<usize>) {
        let start = |chunk| self.rows.start(self.first + chunk) - self.rows.start(self.first);
        let mut lanes = vec![T::of(0.0); self.rows.lanes()];
        let mut values = Vec::new();
        for chunk in chunks {
            let read = |input: Region| {
                let row = input.reshaped(1, input.height).columns(start(chunk)..start(chunk + 1));
                memory.view::<T>(row).row(0)
            };
            values.clear();
            match self.inputs[..] {
                [a, b] => values.extend(read(a).zip(read(b)).map(|(a, b)| a * b)),
                _ => values.extend(read(self.inputs[0])),
            }
            lanes.fill(T::of(self.kind.start()));
            values.chunks(lanes.len()).for_each(|round| self.kind.fold(&mut lanes, round));
            memory.view(self.result).set(chunk, 0, self.kind.fold_by_halves(&mut lanes));
        }
    }
}

impl Kernel for Reduce {
    fn name(&self) -> &'static str {
        "reduce"
    }

    fn arguments(&self) -> Arguments {
        let chunks = self.rows.chunks();
        Arguments::default()
            .address(self.result, true)
            .address(self.inputs[0], false)
            .address(self.inputs[self.inputs.len() - 1], false)
            .count(self.result.height)
            .count(self.first)
            .count(chunks)
            .count(chunks * CHUNK - self.rows.width)
    }

    fn cost(&self) -> Cost {
        let dtype = self.result.dtype;
        let values = self.inputs.len() * self.inputs[0].height;
        Cost::new(dtype, values, values * dtype.size() + self.result.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let groups = (self.result.height * self.rows.lanes()).div_ceil(MOST_LANES);
        Launch::new(&[include_str!("reduce.comp")], groups)
            .real(self.result.dtype)
            .define("CHUNK", CHUNK)
            .define("LANES", self.rows.lanes())
            .define("IS_DOT", self.inputs.len() == 2)
            .define("IS_MIN", self.kind == Kind::Min)
            .define("IS_MAX", self.kind == Kind::Max)
    }

    fn parts(&self) -> usize {
        self.result.height
    }

    fn reference(&self, memory: &dyn Memory, chunks: Range<usize>) {
        with_real!(self.result.dtype, T => self.fold_chunks::<T>(memory, chunks))
    }
}
