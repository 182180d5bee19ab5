//! Colours what the samples of a strip see, and sums that for each pixel.

use super::cover::{MARK, Strip};
use super::project::{Triangle, UNIT_BITS, blend};
use super::sampling::SUBPIXELS;
use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, View};
use alloc::{vec, vec::Vec};
use core::{array::from_fn, ops::Range};

/// A guess at the work for a sample.
pub const OPERATIONS: usize = 400;

type Colour = [i32; 3];

const SKY: Colour = [222, 235, 250];
const UNLIT: Colour = [24, 28, 56];
const LIT: Colour = [205, 140, 70];
const GLOSS: i32 = 90;

/// Corners that differ by more levels than this, in some channel, mark their pixel.
const CONTRAST: i32 = 6;

#[derive(Clone, Copy, PartialEq)]
pub enum Shading {
    /// A sample has the colour at its own place.
    EachSample,
    /// A triangle has the colour at the pixel's centre. If no stored sample sees it, it has none,
    /// and its samples borrow from the nearest stored one that sees a triangle. Sky needs no store.
    EachTriangle { stored: usize },
    /// The mean of the samples counts `weight` times, and the pixel is marked if they differ.
    Probe { weight: usize },
    /// As `EachSample`, in the marked pixels.
    Marked,
}

pub struct Shade {
    pub strip: Strip,
    pub shading: Shading,
    /// How many of the first positions add nothing to the sums.
    pub uncounted: usize,
}

/// The colour of what a sample sees. Beyond its edge, a triangle has the colour of that edge.
fn colour_of(triangles: &View<i32>, seen: i32, place: [i32; 2]) -> Colour {
    if seen == 0 {
        return SKY;
    }
    let triangle = Triangle::load(triangles, seen as usize - 1);
    let weights = triangle.weights_at(place).map(|weight| weight.max(0));
    let diffuse = blend(weights, triangle.diffuse);
    // The 32nd power.
    let gloss =
        (0..5).fold(blend(weights, triangle.gloss), |power, _| (power * power) >> UNIT_BITS);
    from_fn(|at| {
        (UNLIT[at] + (((LIT[at] - UNLIT[at]) * diffuse + GLOSS * gloss) >> UNIT_BITS)).min(255)
    })
}

/// The stored sample whose colour `sample` has.
fn lender(seen: &[i32], positions: &[[i32; 2]], stored: usize, sample: usize) -> Option<usize> {
    let gap = |other: usize| {
        (0..2).map(|axis| (positions[other][axis] - positions[sample][axis]).pow(2)).sum::<i32>()
    };
    let same = (0..stored).find(|&other| seen[other] == seen[sample]);
    same.or_else(|| (0..stored).min_by_key(|&other| (seen[other] == 0, gap(other))))
}

impl Shade {
    /// The colours of a pixel's samples, which see `seen`.
    fn colour(
        &self,
        triangles: &View<i32>,
        positions: &[[i32; 2]],
        seen: &[i32],
        pixel: [usize; 2],
        colours: &mut Vec<Colour>,
    ) {
        let at = |seen, position| {
            colour_of(triangles, seen, self.strip.place(pixel[0], pixel[1], position))
        };
        colours.clear();
        for sample in 0..seen.len() {
            colours.push(match self.shading {
                Shading::EachTriangle { stored } if seen[sample] != 0 => {
                    match lender(seen, positions, stored, sample).filter(|&other| other < sample) {
                        Some(other) => colours[other],
                        None => at(seen[sample], [SUBPIXELS / 2; 2]),
                    }
                }
                _ => at(seen[sample], positions[sample]),
            });
        }
    }
}

impl Kernel for Shade {
    fn name(&self) -> &'static str {
        "raster_shade"
    }

    fn arguments(&self) -> Arguments {
        let (stored, weight) = match self.shading {
            Shading::EachTriangle { stored } => (stored, 0),
            Shading::Probe { weight } => (0, weight),
            Shading::EachSample | Shading::Marked => (0, 0),
        };
        let counts = self.strip.arguments(true).count(self.uncounted).count(stored).count(weight);
        counts.value([SKY, UNLIT, LIT]).value([GLOSS, CONTRAST])
    }

    fn cost(&self) -> Cost {
        Cost::new(Dtype::U32, OPERATIONS * self.strip.samples(), 8 * self.strip.samples())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        const SOURCES: &[&str] = &[include_str!("raster.glsl"), include_str!("shade.comp")];
        Launch::new(SOURCES, (self.parts() * self.strip.width()).div_ceil(128))
    }

    fn parts(&self) -> usize {
        self.strip.sums.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let strip = &self.strip;
        let positions = self.strip.read_positions(memory);
        let width = self.strip.width();
        let all_seen = strip.view_seen(memory);
        let sums = memory.view::<i32>(strip.sums);
        let triangles = memory.view(strip.mesh.triangles);
        let mut seen = vec![0; positions.len()];
        let mut colours = Vec::new();
        for (row, column) in rows.flat_map(|row| (0..width).map(move |column| (row, column))) {
            if strip.is_selective && sums.get(row, 2 * column + 1) & MARK == 0 {
                continue;
            }
            for (plane, seen) in seen.iter_mut().enumerate() {
                *seen = all_seen.get(row, 2 * (plane * width + column) + 1);
            }
            self.colour(&triangles, &positions, &seen, [row, column], &mut colours);
            let channel =
                |at: usize| colours[self.uncounted..].iter().map(move |colour| colour[at]);
            let (mut sum, mut mark): (Colour, _) = (from_fn(|at| channel(at).sum()), 0);
            if let Shading::Probe { weight } = self.shading {
                sum = sum.map(|sum| (sum + 2) / 4 * weight as i32);
                let differs = |at| channel(at).any(|a| channel(at).any(|b| a - b > CONTRAST));
                mark = if (0..3).any(differs) { MARK } else { 0 };
            }
            sums.set(row, 2 * column, sum[0] | sum[1] << 16);
            sums.set(row, 2 * column + 1, sum[2] | mark);
        }
    }
}
