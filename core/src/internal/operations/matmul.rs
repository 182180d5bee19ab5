//! The matrix product. A unit is a row of A, and every device holds all of B.

use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::kernel::Cost;
use crate::internal::kernels::product::Product;
use crate::internal::layout::Region;
use crate::internal::operation::{
    BadInput, Operation, Output, Parameters, Recorder, Task, TaskShape,
};
use crate::internal::random::Random;
use alloc::{boxed::Box, format, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

pub static OPERATION: Operation = Operation {
    name: "matmul",
    summary: "Multiply two matrices",
    inputs: "A B",
    parameters: &[],
    prepare,
    example,
    tolerance: 1e-5,
};

struct Matmul {
    left: Array,
    right: Array,
    height: usize,
    depth: usize,
    width: usize,
}

fn prepare(_: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let [left, right] = inputs else {
        return Err(BadInput(format!("matmul takes two inputs, not {}", inputs.len())));
    };
    if left.dtype().is_complex() || right.dtype().is_complex() {
        return Err(BadInput("matmul takes real matrices".into()));
    }
    let (height, depth, width) = match (left.shape(), right.shape()) {
        (&[height, depth], &[rows, width]) if depth == rows => (height, depth, width),
        (a, b) => return Err(BadInput(format!("shapes {a:?} and {b:?} cannot be multiplied"))),
    };
    let is_single = inputs.iter().all(|input| input.dtype() == Dtype::F32);
    let [left, right] =
        [left, right].map(|a| a.with_precision(if is_single { Dtype::F32 } else { Dtype::F64 }));
    Ok(Box::new(Matmul { left, right, height, depth, width }))
}

fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let mut random = Random::new(seed);
    let mut matrix =
        || Array::new(&[size, size], (0..size * size).map(|_| random.centred() as f32).collect());
    (Parameters::default(), vec![matrix(), matrix()])
}

impl Task for Matmul {
    fn shape(&self) -> TaskShape {
        let dtype = self.left.dtype();
        let (input, result) = (self.depth * dtype.size(), self.width * dtype.size());
        TaskShape {
            units: self.height,
            granule: 64,
            has_frames: false,
            unit_cost: Cost::new(dtype, 2 * self.depth * self.width, input + result),
            unit_input: input,
            unit_results: vec![result],
            shared_input: self.right.bytes().len(),
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        (device.has_f64 || self.left.dtype() == Dtype::F32)
            && self.right.bytes().len() <= device.largest_buffer
    }

    fn is_product(&self) -> bool {
        true
    }

    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        vec![recorder.upload_rows(&self.right, 0..self.depth, self.width)]
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        rows: Range<usize>,
    ) -> Vec<Region> {
        let left = recorder.upload_rows(&self.left, rows, self.depth);
        let result = recorder.allocate(left.dtype, left.height, self.width);
        recorder.run(Product::assign(result, left, shared[0]));
        vec![result]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        Array::from_bytes(self.left.dtype(), &[self.height, self.width], results.remove(0)).into()
    }
}
