//! The matrix product, with NumPy's rules for vectors and stacks.
//!
//! With one B, a unit is a row of A and every device holds all of B, in slabs of rows. With a stack of
//! them, a unit is a whole product. A complex product is a real one of twice the depth and width.

use super::map::{Map, Program};
use super::numbers::{computes_in, exactly, precision, squares};
use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::element::Real;
use crate::internal::kernel::Cost;
use crate::internal::kernels::convert::Convert;
use crate::internal::kernels::product::{LEAST_SLAB, Product};
use crate::internal::kernels::split_product::{GRANULE, Pack, Packed, SplitProduct};
use crate::internal::layout::Region;
use crate::internal::operation::{
    BadInput, Operation, Output, Parameter, Parameters, Recorder, Task, TaskShape,
};
use crate::internal::with_real;
use alloc::{boxed::Box, format, sync::Arc, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

pub static OPERATION: Operation = Operation {
    name: "matmul",
    summary: "Multiply two matrices, or stacks of them",
    inputs: "A B",
    parameters: &[Parameter::switch(
        "split-f16",
        "Multiply f32 matrices on f16 tensor cores, where a device has any",
    )],
    prepare,
    example: |size, seed| (Parameters::default(), squares(2, size, seed)),
    tolerance: 1e-5,
};

/// The most depth in one split product. Tensor cores truncate as they add, so error grows with it.
const SLAB: usize = 8192;

/// The same for a driver that cuts long loops short.
const SHORT_SLAB: usize = 1 << 18;

/// The most bytes of A in the least chunk of its rows, unless one row has more.
const GRANULE_BYTES: usize = 64 << 20;

/// Real factors, and the extents of one product.
struct Matmul {
    left: Array,
    right: Array,
    height: usize,
    depth: usize,
    width: usize,
    /// The shapes of the two stacks, in as many dimensions, if B is more than one matrix.
    stacks: Option<[Vec<usize>; 2]>,
    is_split: bool,
    result_dtype: Dtype,
    result_shape: Vec<usize>,
}

fn prepare(parameters: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let [left, right] = exactly("matmul", inputs)?;
    let a = left.shape();
    let b = right.shape();
    let refuse = |why| Err(BadInput(format!("shapes {a:?} and {b:?} cannot be multiplied: {why}")));
    let (left_stack, height, depth) = match *a {
        [] => return refuse("a scalar is no matrix"),
        [depth] => (&a[..0], None, depth),
        [ref stack @ .., height, depth] => (stack, Some(height), depth),
    };
    let (right_stack, width) = match *b {
        [rows] if rows == depth => (&b[..0], None),
        [ref stack @ .., rows, width] if rows == depth => (stack, Some(width)),
        _ => return refuse("B needs a row for each column of A"),
    };
    let rank = left_stack.len().max(right_stack.len());
    let stacks =
        [left_stack, right_stack].map(|stack| [&vec![1; rank - stack.len()], stack].concat());
    let pairs = || stacks[0].iter().zip(&stacks[1]);
    if pairs().any(|(&a, &b)| a != b && a != 1 && b != 1) {
        return refuse("the stacks differ");
    }
    let stack = pairs().map(|(&a, &b)| if a == 1 { b } else { a });
    let result_shape: Vec<_> = stack.chain(height).chain(width).collect();
    let nonzero: Vec<_> = result_shape.iter().map(|&extent| extent.max(1)).collect();
    if Dtype::Complex128.bytes_in(&nonzero).is_none() {
        return refuse("no memory holds the product");
    }

    let is_split = parameters.get("split-f16")?.unwrap_or(false);
    if is_split && precision(inputs) != Dtype::F32 {
        return Err(BadInput("--split-f16 takes f32 matrices; add --dtype f32".into()));
    }
    let height = height.unwrap_or(1);
    let width = width.unwrap_or(1);
    let (result_dtype, [left, right]) =
        with_real!(precision(inputs), T => real_factors::<T>(left, right, width));
    let parts = if result_dtype.is_complex() { 2 } else { 1 };
    let is_stacked = stacks[1].iter().any(|&extent| extent != 1);
    Ok(Box::new(Matmul {
        left,
        right,
        height,
        depth: parts * depth,
        width: parts * width,
        stacks: is_stacked.then_some(stacks),
        is_split,
        result_dtype,
        result_shape,
    }))
}

/// The type of the product, and real factors of it. If that is complex, an entry x + y i of A is
/// the row (x, y), and one of B is the rows (x, y) and (-y, x).
fn real_factors<T: Real>(left: &Array, right: &Array, width: usize) -> (Dtype, [Array; 2]) {
    let factors = [left, right].map(|factor| factor.with_precision(T::DTYPE));
    let Some(dtype) = factors.iter().map(Array::dtype).find(|dtype| dtype.is_complex()) else {
        return (T::DTYPE, factors);
    };
    let [left, right] = factors.map(|factor| -> Vec<T> {
        match factor.values::<T>() {
            parts if factor.dtype().is_complex() => parts.to_vec(),
            reals => reals.iter().flat_map(|&real| [real, T::of(0.0)]).collect(),
        }
    });
    let rows = right.chunks(2 * width.max(1)).flat_map(|row| {
        row.iter().copied().chain(row.chunks(2).flat_map(|entry| [-entry[1], entry[0]]))
    });
    (dtype, [left, rows.collect()].map(|values| Array::new(&[values.len()], values)))
}

impl Matmul {
    /// The side of the cooperative matrices to use, if any.
    fn tile(&self, device: &DeviceInfo) -> Option<usize> {
        device.tensor_tile.filter(|_| self.is_split && self.stacks.is_none() && self.depth > 0)
    }

    /// The slabs that B is cut into, so that each fits a buffer, even when packed, and one dispatch.
    fn depths(&self, device: &DeviceInfo) -> impl Iterator<Item = Range<usize>> + use<> {
        let &Self { depth, width, .. } = self;
        let (most, width) = match self.tile(device) {
            Some(_) => (SLAB, 2 * width.next_multiple_of(GRANULE)),
            None if device.allows_turns(depth / LEAST_SLAB) => (depth, width),
            None => (SHORT_SLAB, width),
        };
        let step = most.min(device.largest_buffer / self.left.dtype().size() / width).max(1);
        (0..depth.max(1)).step_by(step).map(move |start| start..depth.min(start + step))
    }

    fn rows(&self, recorder: &mut dyn Recorder, right: &[Region], rows: Range<usize>) -> Region {
        let left = recorder.upload_rows(&self.left, rows, self.depth);
        let Some(tile) = self.tile(recorder.device()) else {
            let result = recorder.allocate(left.dtype, left.height, self.width);
            multiply(recorder, result, left, right);
            return result;
        };
        let [height, width] = [left.height, self.width].map(|side| side.next_multiple_of(GRANULE));
        let result = recorder.allocate(Dtype::F32, height, width);
        for (depths, &space) in self.depths(recorder.device()).zip(right) {
            let right = Packed::new(space, self.width, depths.len(), tile);
            let (_, left) = pack(recorder, left.columns(depths), true, tile);
            recorder.run(SplitProduct { result, left, right });
        }
        result.rows(..left.height).columns(..self.width)
    }

    fn products(
        &self,
        recorder: &mut dyn Recorder,
        stacks: &[Vec<usize>; 2],
        members: Range<usize>,
    ) -> Region {
        let Self { height, depth, width, .. } = *self;
        let sources = |stack: &[usize]| -> Vec<_> {
            members.clone().map(|member| broadcast(member, &self.result_shape, stack)).collect()
        };
        let left = gather(recorder, &self.left, &sources(&stacks[0]), height, depth);
        let right = gather(recorder, &self.right, &sources(&stacks[1]), depth, width);
        let result = recorder.allocate(left.dtype, left.height, width);
        for member in 0..members.len() {
            let of = |all: Region, height| all.rows(member * height..(member + 1) * height);
            let slabs = self.depths(recorder.device()).map(|depths| of(right, depth).rows(depths));
            multiply(recorder, of(result, height), of(left, height), &Vec::from_iter(slabs));
        }
        result
    }
}

/// `result` = `left` times the matrix whose rows are in `slabs`.
fn multiply(recorder: &mut dyn Recorder, result: Region, left: Region, slabs: &[Region]) {
    let mut done = slabs[0].height;
    recorder.run(Product::assign(result, left.columns(..done), slabs[0]));
    let mut part = None;
    for &slab in &slabs[1..] {
        let part = *part
            .get_or_insert_with(|| recorder.allocate(result.dtype, result.height, result.width));
        recorder.run(Product::assign(part, left.columns(done..done + slab.height), slab));
        recorder.run(Convert::sum(part, result));
        done += slab.height;
    }
}

/// Packs a slab of a factor, with its depth along the rows, in a space that it gives.
fn pack(
    recorder: &mut dyn Recorder,
    source: Region,
    is_left: bool,
    tile: usize,
) -> (Region, Packed) {
    let space = recorder.allocate(Dtype::F32, 1, Packed::len(source.height, source.width, tile));
    let packed = Packed::new(space, source.height, source.width, tile);
    recorder.run(Pack { source, is_left, packed });
    (space, packed)
}

/// Which member of `stack` goes into a member of the result.
fn broadcast(mut member: usize, result_shape: &[usize], stack: &[usize]) -> usize {
    let mut source = 0;
    let mut stride = 1;
    for (&extent, &own) in result_shape.iter().zip(stack).rev() {
        source += member % extent % own * stride;
        member /= extent;
        stride *= own;
    }
    source
}

/// Puts some matrices of a stack on the device, one below another.
fn gather(
    recorder: &mut dyn Recorder,
    stack: &Array,
    members: &[usize],
    height: usize,
    width: usize,
) -> Region {
    let all = recorder.allocate(stack.dtype(), members.len() * height, width);
    let mut top = 0;
    for run in members.chunk_by(|a, b| a + 1 == *b) {
        let from = stack.rows(run[0]..run[0] + run.len(), height * width);
        recorder.upload_from(Arc::new(from), all.rows(top..top + run.len() * height));
        top += run.len() * height;
    }
    all
}

impl Task for Matmul {
    fn shape(&self) -> TaskShape {
        let dtype = self.left.dtype();
        let &Self { height, depth, width, .. } = self;
        let granule = (GRANULE_BYTES / dtype.size() / depth.max(width).max(1)).clamp(1, GRANULE);
        let (rows, input, granule, shared_input) = match self.stacks {
            Some(_) => (height, (height + width) * depth, 1, 0),
            None => (1, depth, granule, self.right.byte_len()),
        };
        let input = input * dtype.size();
        let result = rows * width * dtype.size();
        let is_cut = depth > SHORT_SLAB || self.right.byte_len() > GRANULE_BYTES;
        let total = self.result_dtype.size() * self.result_shape.iter().product::<usize>();
        TaskShape {
            units: total.checked_div(result).unwrap_or(0),
            granule,
            has_frames: self.stacks.is_some(),
            unit_cost: Cost::new(dtype, 2 * rows * depth * width, input + result),
            unit_input: input,
            unit_scratch: if is_cut { result } else { 0 },
            unit_results: vec![result],
            shared_input,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        let &Self { height, depth, width, .. } = self;
        let uncut = match self.stacks {
            Some(_) => (depth * height.max(width)).max(height * width),
            None => depth.max(width),
        };
        computes_in(device, self.result_dtype)
            && uncut * self.left.dtype().size() <= device.largest_buffer
    }

    fn is_product(&self) -> bool {
        true
    }

    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        if self.stacks.is_some() {
            return Vec::new();
        }
        let depths = self.depths(recorder.device());
        let slab = |depths| {
            let slab = recorder.upload_rows(&self.right, depths, self.width);
            let Some(tile) = self.tile(recorder.device()) else { return slab };
            // The split product subtracts from zeros, so B changes sign, by way of its scales.
            let (space, Packed { scales, .. }) = pack(recorder, slab.transposed(), false, tile);
            let program = Program::new("-a", 1, false).expect("it is an expression");
            recorder.run(Map { program, inputs: vec![scales], result: scales });
            space
        };
        depths.map(slab).collect()
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        units: Range<usize>,
    ) -> Vec<Region> {
        vec![match &self.stacks {
            Some(stacks) => self.products(recorder, stacks, units),
            None => self.rows(recorder, shared, units),
        }]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        Array::from_bytes(self.result_dtype, &self.result_shape, results.remove(0)).into()
    }
}
