//! Turns each pixel's sums into its mean colour.

use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use alloc::vec::Vec;
use core::ops::Range;

fn mean([red_and_green, blue]: [u32; 2], samples: usize) -> [u8; 3] {
    let sums = [red_and_green & 0xffff, red_and_green >> 16, blue & 0xffff];
    sums.map(|sum| ((sum + samples as u32 / 2) >> samples.ilog2()) as u8)
}

/// The picture from the sums of several groups of samples, which follow each other.
pub fn merge(sums: &[u8], groups: usize, samples: usize) -> Vec<u8> {
    let sums: &[[u32; 2]] = bytemuck::cast_slice(sums);
    let pixels = sums.len() / groups;
    let total = |pixel: usize| {
        [0, 1].map(|word| (0..groups).map(|group| sums[group * pixels + pixel][word]).sum())
    };
    (0..pixels).flat_map(|pixel| mean(total(pixel), samples)).collect()
}

/// Writes the whole of a buffer of bytes.
pub struct Develop {
    pub sums: Region,
    pub picture: Region,
    pub samples: usize,
}

impl Kernel for Develop {
    fn name(&self) -> &'static str {
        "raster_develop"
    }

    fn arguments(&self) -> Arguments {
        let regions = Arguments::default().address(self.sums, false).address(self.picture, true);
        regions.count(self.picture.bytes()).count(self.samples)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.sums.bytes() + self.picture.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        Launch::new(&[include_str!("develop.comp")], self.picture.bytes().div_ceil(4 * 256))
    }

    fn parts(&self) -> usize {
        self.picture.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let sums = memory.view::<u32>(self.sums);
        let picture = memory.view(self.picture);
        for row in rows {
            let pixel = |at| mean([sums.get(row, at), sums.get(row, at + 1)], self.samples);
            picture.set_row(row, (0..self.sums.width).step_by(2).flat_map(pixel));
        }
    }
}
