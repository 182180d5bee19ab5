//! The mean of a square of pixels, rounded to nearest. The square's area is odd, so nothing ties.

use super::frames::{Filter, INPUTS, ImageBand, noise};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{Operation, Parameter, Parameters};
use alloc::{boxed::Box, vec};
use core::ops::Range;

pub static OPERATION: Operation = Operation {
    name: "blur",
    summary: "Replace each pixel by the mean of a square around it",
    inputs: INPUTS,
    parameters: &[Parameter::value("radius", "The pixels on each side of the centre, up to 1000")],
    prepare: |parameters, images| {
        Blur { radius: parameters.bounded("radius", 0..=LARGEST_RADIUS, None)? }.over(images)
    },
    example: |size, seed| (Parameters::default().with("radius", 2), vec![noise(size, seed)]),
    tolerance: 0.0,
};

/// The column sums of a workgroup fit shared memory, and a square's sum fits 32 bits.
const LARGEST_RADIUS: usize = 1000;

/// The bytes across a workgroup's tile: a word for each of 256 invocations.
const TILE_BYTES: usize = 1024;

struct Blur {
    radius: usize,
}

impl Filter for Blur {
    fn halo(&self) -> usize {
        self.radius
    }

    fn operations(&self) -> usize {
        2 * (2 * self.radius + 1)
    }

    fn kernel(&self, band: ImageBand, _: &[Region]) -> Box<dyn Kernel> {
        Box::new(BlurBand { band, radius: self.radius })
    }
}

struct BlurBand {
    band: ImageBand,
    radius: usize,
}

impl Kernel for BlurBand {
    fn name(&self) -> &'static str {
        "blur"
    }

    fn arguments(&self) -> Arguments {
        self.band.arguments()
    }

    fn cost(&self) -> Cost {
        self.band.cost
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let band = self.band;
        let tile_rows = 8;
        let tiles = band.target.width.div_ceil(TILE_BYTES) * band.height().div_ceil(tile_rows);
        Launch::new(&[include_str!("band.glsl"), include_str!("blur.comp")], band.frames * tiles)
            .define("CHANNELS", band.channels)
            .define("RADIUS", self.radius)
            .define("TILE_ROWS", tile_rows)
    }

    fn parts(&self) -> usize {
        self.band.target.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let band = self.band;
        let side = 2 * self.radius + 1;
        let area = (side * side) as u32;
        for row in rows {
            let mut columns = vec![0; band.target.width];
            for down in -(self.radius as isize)..=self.radius as isize {
                let pairs = columns.iter_mut().zip(band.row(memory, row, down));
                pairs.for_each(|(sum, value)| *sum += u32::from(value));
            }
            let columns = band.widened(&columns, self.radius);
            let mut squares = vec![area / 2; band.target.width];
            for across in 0..side {
                let pairs = squares.iter_mut().zip(&columns[across * band.channels..]);
                pairs.for_each(|(sum, column)| *sum += column);
            }
            memory.view(band.target).set_row(row, squares.iter().map(|sum| (sum / area) as u8));
        }
    }
}
