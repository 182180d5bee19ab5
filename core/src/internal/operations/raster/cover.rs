//! The depth test: finds the nearest triangle at each sample of a strip of rows.
//!
//! A sample on an edge belongs to both triangles, so a closed surface has no cracks. Among equally
//! near triangles the last wins, whatever order they are tried in.

use super::project::{CLUSTER, Projection, Triangle, blend};
use super::sampling::SUBPIXELS;
use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region, View};
use alloc::vec::Vec;
use core::ops::Range;

/// The side of the square of pixels that a workgroup covers.
pub const TILE: usize = 16;

/// Clusters in one dispatch: one for each invocation of a workgroup.
const CLUSTERS: usize = TILE * TILE;

/// The bit of a pixel's second sum that asks for more samples.
pub const MARK: i32 = 1 << 16;

/// Some rows of a frame, and the samples to take in each pixel.
#[derive(Clone, Copy)]
pub struct Strip {
    pub mesh: Projection,
    /// Rows of x and y within a pixel.
    pub positions: Region,
    /// For each row, position and pixel: a nearness, and a triangle's index plus one. Sky is zeros.
    pub seen: Region,
    /// For each pixel: red + 2^16 green, and blue + [`MARK`].
    pub sums: Region,
    pub top: usize,
    /// Whether to pass over pixels that have no mark.
    pub is_selective: bool,
}

impl Strip {
    pub fn width(&self) -> usize {
        self.sums.width / 2
    }

    pub fn samples(&self) -> usize {
        self.sums.height * self.width() * self.positions.height
    }

    /// The `STRIP` of the shaders, for a kernel that writes either `sums` or `seen`.
    pub fn arguments(&self, writes_sums: bool) -> Arguments {
        let read = [self.mesh.triangles, self.mesh.boxes, self.positions].into_iter();
        let read = read.fold(Arguments::default(), |all, region| all.address(region, false));
        let regions = read.address(self.seen, !writes_sums).address(self.sums, writes_sums);
        let counts = [
            self.positions.height,
            self.width(),
            self.sums.height,
            self.top,
            self.is_selective.into(),
        ];
        counts.into_iter().fold(regions, Arguments::count)
    }

    pub fn read_positions(&self, memory: &dyn Memory) -> Vec<[i32; 2]> {
        let view = memory.view(self.positions);
        (0..self.positions.height).map(|row| [view.get(row, 0), view.get(row, 1)]).collect()
    }

    /// `seen`, as rows that hold this strip's positions and no more.
    pub fn view_seen<'a>(&self, memory: &'a dyn Memory) -> View<'a, i32> {
        memory.view(self.seen.reshaped(self.sums.height, self.sums.width * self.positions.height))
    }

    /// The place in the picture of a position within a pixel.
    pub fn place(&self, row: usize, column: usize, [x, y]: [i32; 2]) -> [i32; 2] {
        [column as i32 * SUBPIXELS + x, (self.top + row) as i32 * SUBPIXELS + y]
    }
}

/// A guess at the work for a sample, which meets every triangle that touches its tile.
pub fn operations(triangles: usize, pixels: usize) -> usize {
    100 + 30 * TILE * TILE * triangles / pixels
}

/// Tests the triangles of some clusters. The first clusters start from an empty sky.
pub struct Cover {
    strip: Strip,
    triangles: Range<usize>,
}

impl Cover {
    /// The dispatches that test the whole mesh.
    pub fn all(strip: Strip) -> impl Iterator<Item = Self> {
        let count = strip.mesh.triangles.height;
        let step = CLUSTERS * CLUSTER;
        (0..count)
            .step_by(step)
            .map(move |first| Self { strip, triangles: first..count.min(first + step) })
    }
}

impl Kernel for Cover {
    fn name(&self) -> &'static str {
        "raster_cover"
    }

    fn arguments(&self) -> Arguments {
        self.strip.arguments(false).count(self.triangles.start).count(self.triangles.end)
    }

    fn cost(&self) -> Cost {
        let samples = self.strip.samples();
        let width = self.strip.width();
        Cost::new(
            Dtype::U32,
            samples * operations(self.triangles.len(), width * width),
            8 * samples,
        )
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        const SOURCES: &[&str] = &[include_str!("raster.glsl"), include_str!("cover.comp")];
        let tiles = self.strip.width().div_ceil(TILE) * self.parts().div_ceil(TILE);
        Launch::new(SOURCES, tiles * self.strip.positions.height).define("TILE", TILE)
    }

    fn parts(&self) -> usize {
        self.strip.sums.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let strip = &self.strip;
        let positions = self.strip.read_positions(memory);
        let seen = strip.view_seen(memory);
        let sums = memory.view::<i32>(strip.sums);
        let triangles = memory.view(strip.mesh.triangles);
        let boxes = memory.view::<i32>(strip.mesh.boxes);
        if self.triangles.start == 0 {
            rows.clone().for_each(|row| seen.set_row(row, core::iter::repeat(0)));
        }
        let pixels = |low: i32, high: i32, first: usize, within: Range<usize>| {
            let [low, end] = [low, high + SUBPIXELS].map(|at| (at.max(0) / SUBPIXELS) as usize);
            low.saturating_sub(first).max(within.start)..end.saturating_sub(first).min(within.end)
        };
        let rows_of = |top, bottom| pixels(top, bottom, strip.top, rows.clone());
        let is_near = |cluster| !rows_of(boxes.get(cluster, 1), boxes.get(cluster, 3)).is_empty();
        for index in self.triangles.clone().filter(|index| is_near(index / CLUSTER)) {
            let triangle = Triangle::load(&triangles, index);
            let [left, top, right, bottom] = triangle.bounds();
            let columns = pixels(left, right, 0, 0..strip.width());
            for (row, column) in rows_of(top, bottom)
                .flat_map(|row| columns.clone().map(move |column| (row, column)))
            {
                if strip.is_selective && sums.get(row, 2 * column + 1) & MARK == 0 {
                    continue;
                }
                for (plane, &position) in positions.iter().enumerate() {
                    let weights = triangle.weights_at(strip.place(row, column, position));
                    if weights.iter().any(|&weight| weight < 0) || weights == [0; 3] {
                        continue;
                    }
                    let at = 2 * (plane * strip.width() + column);
                    let nearness = blend(weights, triangle.nearness);
                    if nearness >= seen.get(row, at) {
                        seen.set(row, at, nearness);
                        seen.set(row, at + 1, index as i32 + 1);
                    }
                }
            }
        }
    }
}
