//! The Q matrix of non-Cartesian MRI reconstruction: Q(x) = sum of |phi|^2 exp(2 pi i k.x).
//! A unit is a voxel, and every device holds all the samples.

use super::numbers::{computes_in, exactly, precision};
use super::points::{count_rows, read_rows, slices};
use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{
    BadInput, Operation, Output, Parameters, Recorder, Task, TaskShape,
};
use crate::internal::random::Random;
use crate::internal::with_real;
use alloc::{boxed::Box, vec, vec::Vec};
use bytes::Bytes;
use core::{f64::consts::TAU, ops::Range};

pub static OPERATION: Operation = Operation {
    name: "mri-q",
    summary: "Sum k-space samples at each voxel, for MRI reconstruction",
    inputs: "VOXELS SAMPLES",
    parameters: &[],
    prepare,
    example,
    tolerance: 1e-4,
};

/// What a voxel and a sample cost, with the sine and cosine counted by their time.
const PAIR_OPERATIONS: usize = 48;

struct MriQ {
    voxels: Array,
    /// Rows of kx, ky, kz and |phi|^2.
    samples: Array,
}

fn prepare(_: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let [voxels, samples] = exactly("mri-q", inputs)?;
    let voxel_count = count_rows(voxels, "VOXELS", &["x", "y", "z"])?;
    let sample_count = count_rows(samples, "SAMPLES", &["kx", "ky", "kz", "re phi", "im phi"])?;
    let weigh = |&[kx, ky, kz, re, im]: &[f64; 5]| [kx, ky, kz, re * re + im * im];
    let samples = samples.to_f64().as_chunks().0.iter().flat_map(weigh).collect();
    Ok(Box::new(MriQ {
        voxels: voxels.reshaped(&[voxel_count, 3]).with_precision(precision(inputs)),
        samples: Array::new(&[sample_count, 4], samples).with_precision(precision(inputs)),
    }))
}

/// `size` samples, and `size`^2 / 16 voxels in the unit cube.
fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let mut random = Random::new(seed);
    let mut table = |rows: usize, scales: &[f64]| {
        let cells = scales.iter().cycle().take(rows * scales.len());
        let values = cells.map(|scale| (scale * random.centred()) as f32).collect();
        Array::new(&[rows, scales.len()], values)
    };
    let voxels = table((size * size).div_ceil(16), &[1.0; 3]);
    (Parameters::default(), vec![voxels, table(size, &[64.0, 64.0, 64.0, 2.0, 2.0])])
}

impl MriQ {
    fn dtype(&self) -> Dtype {
        self.voxels.dtype()
    }
}

impl Task for MriQ {
    fn shape(&self) -> TaskShape {
        let size = self.dtype().size();
        TaskShape {
            units: self.voxels.shape()[0],
            granule: 512,
            has_frames: false,
            unit_cost: Cost::new(self.dtype(), PAIR_OPERATIONS * self.samples.shape()[0], 5 * size),
            unit_input: 3 * size,
            unit_scratch: 0,
            unit_results: vec![2 * size],
            shared_input: self.samples.bytes().len(),
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        computes_in(device, self.dtype()) && self.samples.bytes().len() <= device.largest_buffer
    }

    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        vec![recorder.upload_rows(&self.samples, 0..self.samples.shape()[0], 4)]
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        voxels: Range<usize>,
    ) -> Vec<Region> {
        let voxels = recorder.upload_rows(&self.voxels, voxels, 3);
        let sums = recorder.allocate(self.dtype(), voxels.height, 2);
        slices(shared[0]).for_each(|samples| recorder.run(AddSamples { sums, voxels, samples }));
        vec![sums]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        Array::from_bytes(self.dtype(), &[self.voxels.shape()[0], 2], results.remove(0)).into()
    }
}

/// Adds the terms of some samples to each voxel's sum.
struct AddSamples {
    sums: Region,
    voxels: Region,
    samples: Region,
}

impl Kernel for AddSamples {
    fn name(&self) -> &'static str {
        "mri_q"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default().writes(self.sums).reads(self.voxels).reads(self.samples)
    }

    fn cost(&self) -> Cost {
        let pairs = self.voxels.height * self.samples.height;
        Cost::new(self.sums.dtype, PAIR_OPERATIONS * pairs, self.sums.bytes() + self.voxels.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        const SOURCES: &[&str] = &[include_str!("points.glsl"), include_str!("mri_q.comp")];
        Launch::new(SOURCES, self.voxels.height.div_ceil(256)).real(self.sums.dtype)
    }

    fn parts(&self) -> usize {
        self.voxels.height
    }

    fn reference(&self, memory: &dyn Memory, voxels: Range<usize>) {
        let samples = read_rows(memory, self.samples);
        let places = read_rows(memory, self.voxels.rows(voxels.clone()));
        for (voxel, [x, y, z]) in voxels.zip(places) {
            let mut real = 0.0;
            let mut imaginary = 0.0;
            for &[kx, ky, kz, weight] in &samples {
                let (sine, cosine) = libm::sincos(TAU * (kx * x + ky * y + kz * z));
                real += weight * cosine;
                imaginary += weight * sine;
            }
            with_real!(self.sums.dtype, T => {
                let sums = memory.view::<T>(self.sums);
                sums.set(voxel, 0, sums.get(voxel, 0) + T::of(real));
                sums.set(voxel, 1, sums.get(voxel, 1) + T::of(imaginary));
            })
        }
    }
}
