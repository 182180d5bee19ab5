//! Convolution with any odd kernel, rounded to nearest with ties to even, and clamped to a byte.
//!
//! Weights become 64-bit fixed-point numbers. Their sums are exact, so all devices agree.

use super::frames::{Filter, ImageBand, noise};
use crate::internal::array::{Array, Dtype, bytes_of};
use crate::internal::device::DeviceInfo;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{BadInput, Operation, Parameters, Recorder, Task};
use crate::internal::random::Random;
use alloc::{boxed::Box, format, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

pub static OPERATION: Operation = Operation {
    name: "convolve",
    summary: "Convolve an image with a matrix of weights",
    inputs: "An image or frames, then a kernel with an odd number of rows and of columns",
    parameters: &[],
    prepare,
    example,
    tolerance: 0.0,
};

/// The most that the weights' magnitudes may add up to, which leaves 23 bits after the point.
const HEAVIEST: f64 = 1e9;

fn prepare(_: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let Some((kernel, images @ [_, ..])) = inputs.split_last() else {
        return Err(BadInput("convolve takes an image and then a kernel".into()));
    };
    let (height, width) = match *kernel.shape() {
        [width] if width % 2 == 1 => (1, width),
        [height, width] if height % 2 == 1 && width % 2 == 1 => (height, width),
        ref shape => {
            return Err(BadInput(format!("a kernel is a matrix with odd sides, not {shape:?}")));
        }
    };
    let weights = kernel.to_f64();
    let total: f64 = weights.iter().map(|weight| weight.abs()).sum();
    if kernel.dtype().is_complex() || !(0.0..=HEAVIEST).contains(&total) {
        let rule = format!("real and finite, and their magnitudes add up to at most {HEAVIEST:e}");
        return Err(BadInput(format!("a kernel's weights are {rule}")));
    }
    // 255 total 2^point < 2^61. A convolution turns its kernel round.
    let point = 53 - libm::frexp(total.max(1.0)).1;
    let fixed = weights.iter().rev().map(|&weight| libm::rint(libm::ldexp(weight, point)) as i64);
    Convolve { weights: bytes_of(fixed.collect()), height, width, point: point as usize }
        .over(images)
}

fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let mut random = Random::new(!seed);
    let weights = (0..25).map(|_| 0.04 + 0.5 * random.centred()).collect();
    (Parameters::default(), vec![noise(size, seed), Array::new(&[5, 5], weights)])
}

struct Convolve {
    weights: Bytes,
    height: usize,
    width: usize,
    /// The bits after a weight's point.
    point: usize,
}

impl Filter for Convolve {
    fn halo(&self) -> usize {
        self.height / 2
    }

    fn operations(&self) -> usize {
        8 * self.height * self.width
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        device.allows_turns((self.height + 1) * (self.width + 2))
    }

    /// No type of element is a 64-bit integer, so the weights pass for `f64`s.
    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        let weights = recorder.allocate(Dtype::F64, self.height, self.width);
        recorder.upload(self.weights.clone(), weights);
        vec![weights]
    }

    fn kernel(&self, band: ImageBand, shared: &[Region]) -> Box<dyn Kernel> {
        Box::new(ConvolveBand { band, weights: shared[0], point: self.point })
    }
}

struct ConvolveBand {
    band: ImageBand,
    weights: Region,
    point: usize,
}

impl Kernel for ConvolveBand {
    fn name(&self) -> &'static str {
        "convolve"
    }

    fn arguments(&self) -> Arguments {
        self.band.arguments().reads(self.weights).count(self.point)
    }

    fn cost(&self) -> Cost {
        self.band.cost
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let fours = self.band.target.height * self.band.target.width.div_ceil(4);
        Launch::new(
            &[include_str!("band.glsl"), include_str!("convolve.comp")],
            fours.div_ceil(256),
        )
        .define("CHANNELS", self.band.channels)
    }

    fn parts(&self) -> usize {
        self.band.target.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let band = self.band;
        let Region { height, width, .. } = self.weights;
        let round = |&sum: &i64| {
            let just_under_half = (1 << (self.point - 1)) - 1;
            ((sum + just_under_half + (sum >> self.point & 1)) >> self.point).clamp(0, 255) as u8
        };
        for row in rows {
            let mut sums = vec![0; band.target.width];
            for down in 0..height {
                let offset = down as isize - (height / 2) as isize;
                let values: Vec<_> = band.row(memory, row, offset).collect();
                let values = band.widened(&values, width / 2);
                for (across, weight) in memory.view::<f64>(self.weights).row(down).enumerate() {
                    let pairs = sums.iter_mut().zip(&values[across * band.channels..]);
                    pairs.for_each(|(sum, &value)| {
                        *sum += weight.to_bits() as i64 * i64::from(value)
                    });
                }
            }
            memory.view(band.target).set_row(row, sums.iter().map(round));
        }
    }
}
