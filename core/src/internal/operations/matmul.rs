//! The matrix product, with NumPy's rules for vectors and stacks.
//!
//! With one B, a unit is a row of A and every device holds all of B. With a stack of them, a unit
//! is a whole product. A complex product is a real one of twice the depth and width.

use super::map::{Map, Program};
use super::numbers::{computes_in, exactly, precision, squares};
use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::element::Real;
use crate::internal::kernel::Cost;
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

    fn depths(&self) -> impl Iterator<Item = Range<usize>> {
        (0..self.depth).step_by(SLAB).map(|start| start..self.depth.min(start + SLAB))
    }

    /// Packs a factor, and gives the space that each slab lies in.
    fn pack(
        &self,
        recorder: &mut dyn Recorder,
        factor: Region,
        is_left: bool,
        tile: usize,
    ) -> Vec<Region> {
        let length = |depths: Range<usize>| Packed::len(factor.height, depths.len(), tile);
        let spaces: Vec<_> =
            self.depths().map(|depths| recorder.allocate(Dtype::F32, 1, length(depths))).collect();
        for (depths, packed) in self.depths().zip(self.slabs(&spaces, factor.height, tile)) {
            recorder.run(Pack { source: factor.columns(depths), is_left, packed });
        }
        spaces
    }

    fn slabs(&self, spaces: &[Region], height: usize, tile: usize) -> impl Iterator<Item = Packed> {
        self.depths()
            .zip(spaces)
            .map(move |(depths, &space)| Packed::new(space, height, depths.len(), tile))
    }

    fn rows(&self, recorder: &mut dyn Recorder, right: &[Region], rows: Range<usize>) -> Region {
        let left = recorder.upload_rows(&self.left, rows, self.depth);
        let Some(tile) = self.tile(recorder.device()) else {
            let result = recorder.allocate(left.dtype, left.height, self.width);
            recorder.run(Product::assign(result, left, right[0]));
            return result;
        };
        let [height, width] = [left.height, self.width].map(|side| side.next_multiple_of(GRANULE));
        let result = recorder.allocate(Dtype::F32, height, width);
        let spaces = self.pack(recorder, left, true, tile);
        let right = self.slabs(right, self.width, tile);
        for (left, right) in self.slabs(&spaces, left.height, tile).zip(right) {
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
            recorder.run(Product::assign(of(result, height), of(left, height), of(right, depth)));
        }
        result
    }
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
        let (rows, input, granule, shared_input) = match self.stacks {
            Some(_) => (height, (height + width) * depth, 1, 0),
            None => (1, depth, GRANULE, self.right.byte_len()),
        };
        let input = input * dtype.size();
        let result = rows * width * dtype.size();
        let total = self.result_dtype.size() * self.result_shape.iter().product::<usize>();
        TaskShape {
            units: total.checked_div(result).unwrap_or(0),
            granule,
            has_frames: self.stacks.is_some(),
            unit_cost: Cost::new(dtype, 2 * rows * depth * width, input + result),
            unit_input: input,
            unit_scratch: 0,
            unit_results: vec![result],
            shared_input,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        let right_bytes = self.left.dtype().size() * self.depth * self.width;
        computes_in(device, self.result_dtype)
            && right_bytes <= device.largest_buffer
            && device.allows_turns(self.depth / LEAST_SLAB)
    }

    fn is_product(&self) -> bool {
        true
    }

    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        if self.stacks.is_some() {
            return Vec::new();
        }
        let right = recorder.upload_rows(&self.right, 0..self.depth, self.width);
        let Some(tile) = self.tile(recorder.device()) else { return vec![right] };
        // The split product subtracts from zeros, so B changes sign, by way of its scales.
        let spaces = self.pack(recorder, right.transposed(), false, tile);
        let negate = Program::new("-a", 1, false).expect("it is an expression");
        for Packed { scales, .. } in self.slabs(&spaces, self.width, tile) {
            recorder.run(Map { program: negate.clone(), inputs: vec![scales], result: scales });
        }
        spaces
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
