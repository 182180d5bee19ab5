//! The `f32` product on `f16` tensor cores, at nearly `f32` accuracy.
//!
//! Each factor is first packed: scaled by a power of two for each tile of rows, and split into
//! high = f16(x) and low = f16(x - high). The product is high high + low high + high low.

use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Arithmetic, Cost, Gpu, Kernel, Launch, Pieces};
use crate::internal::layout::{Memory, Region};
use core::ops::Range;
use half::f16;

/// What the height and width of a split product's result are multiples of.
pub const GRANULE: usize = 128;

/// A packed factor, with the depth of the product along its rows.
///
/// Halves lie in the order that they are read, so the product needs no shared memory: for each four
/// tiles of rows, for each tile of depth, for each of the four, a high tile and then a low tile.
/// The order within a tile is the device's own, and may differ between a left and a right factor.
#[derive(Clone, Copy, Debug)]
pub struct Packed {
    /// Two halves for each entry, with zeros up to a whole [`GRANULE`] of rows and tile of depth.
    pub halves: Region,
    /// A row with the power of two that restores each tile of rows.
    pub scales: Region,
    /// The side of a tile, which is one cooperative matrix or a few.
    pub tile: usize,
}

impl Packed {
    /// The `f32`s of memory that a factor of this shape is packed into.
    pub fn len(height: usize, depth: usize, tile: usize) -> usize {
        let height = height.next_multiple_of(GRANULE);
        height * depth.next_multiple_of(tile) + height / tile
    }

    /// Lays a factor out in `space`, a row of at least [`Self::len`] `f32`s.
    pub fn new(space: Region, height: usize, depth: usize, tile: usize) -> Self {
        let (height, depth) = (height.next_multiple_of(GRANULE), depth.next_multiple_of(tile));
        let scales = space.columns(height * depth..height * depth + height / tile);
        Self { halves: space.reshaped(height, depth), scales, tile }
    }

    /// Some of its rows, from a multiple of [`GRANULE`] to another.
    pub fn rows(self, rows: Range<usize>) -> Self {
        let scales = self.scales.columns(rows.start / self.tile..rows.end / self.tile);
        Self { halves: self.halves.rows(rows), scales, ..self }
    }

    fn define<'a>(&self, launch: Launch<'a>, gpu: &Gpu) -> Launch<'a> {
        let [m, n, k] = pieces(gpu).shape;
        launch.define("TILE", self.tile).define("M", m).define("N", n).define("K", k)
    }

    /// The place of an entry's high half, counted in halves. Its low half is one tile further on.
    fn place(&self, row: usize, depth: usize) -> usize {
        let tile = self.tile;
        let step = row / (4 * tile) * (self.halves.width / tile) + depth / tile;
        (step * 4 + row / tile % 4) * 2 * tile * tile + row % tile * tile + depth % tile
    }

    fn pairs<'a>(&self, memory: &'a dyn Memory) -> crate::internal::layout::View<'a, u32> {
        memory.view(self.halves.reshaped(1, self.halves.height * self.halves.width))
    }

    fn unpack(&self, memory: &dyn Memory, row: usize, depth: usize) -> f64 {
        let (pairs, high) = (self.pairs(memory), self.place(row, depth));
        let half =
            |at: usize| f16::from_bits((pairs.get(0, at / 2) >> (at % 2 * 16)) as u16).to_f64();
        let scale = memory.view::<f32>(self.scales).get(0, row / self.tile);
        (half(high) + half(high + self.tile * self.tile)) * f64::from(scale)
    }
}

fn pieces(gpu: &Gpu) -> Pieces {
    gpu.pieces.expect("factors are packed only where there are tensor cores")
}

/// Packs `source`: the left factor if it `is_left`, or else the transpose of the right.
#[allow(missing_docs)]
pub struct Pack {
    pub source: Region,
    pub is_left: bool,
    pub packed: Packed,
}

impl Kernel for Pack {
    fn name(&self) -> &'static str {
        "pack"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default()
            .reads(self.source)
            .writes(self.packed.halves)
            .address(self.packed.scales, true)
    }

    fn cost(&self) -> Cost {
        Cost::moving(3 * self.source.bytes())
    }

    fn launch(&self, gpu: &Gpu) -> Launch<'_> {
        let sources = &[include_str!("halves.glsl"), include_str!("pack.comp")];
        self.packed
            .define(Launch::new(sources, self.parts()), gpu)
            .real(Dtype::F32)
            .define("IS_LEFT", self.is_left)
            .define("IS_TRANSPOSED", self.source.is_transposed)
    }

    fn parts(&self) -> usize {
        self.packed.scales.width
    }

    fn reference(&self, memory: &dyn Memory, tiles: Range<usize>) {
        let Packed { halves, scales, tile } = self.packed;
        let (source, pairs) = (memory.view::<f32>(self.source), self.packed.pairs(memory));
        let entry = |row, depth| {
            if row < self.source.height && depth < self.source.width {
                source.get(row, depth)
            } else {
                0.0
            }
        };
        for index in tiles {
            let rows = index * tile..(index + 1) * tile;
            let entries =
                rows.clone().flat_map(|row| (0..halves.width).map(move |k| entry(row, k)));
            let entries = entries.filter(|entry| entry.is_finite());
            // The largest finite entry goes to [2^13, 2^14), near the top of f16's range.
            let exponent = entries.map(|entry| entry.abs().to_bits() >> 23).max().unwrap_or(0);
            let scale = f32::from_bits((exponent.max(14) - 13) << 23);
            memory.view(scales).set(0, index, scale);
            for (row, depth) in
                rows.flat_map(|row| (0..halves.width).step_by(2).map(move |k| (row, k)))
            {
                let scaled = [0, 1].map(|next| entry(row, depth + next) / scale);
                let high = scaled.map(f16::from_f32);
                let low = [0, 1].map(|next| f16::from_f32(scaled[next] - high[next].to_f32()));
                let at = self.packed.place(row, depth) / 2;
                pairs.set(0, at, bytemuck::cast(high));
                pairs.set(0, at + tile * tile / 2, bytemuck::cast(low));
            }
        }
    }
}

/// `result` -= `left` times the transpose of `right`. The result's offset and pitch are multiples
/// of four.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct SplitProduct {
    pub result: Region,
    pub left: Packed,
    pub right: Packed,
}

impl Kernel for SplitProduct {
    fn name(&self) -> &'static str {
        "split_product"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().writes(self.result);
        let packed = [self.left.halves, self.right.halves, self.left.scales, self.right.scales];
        let arguments = packed
            .into_iter()
            .fold(arguments, |arguments, region| arguments.address(region, false));
        arguments.count(self.left.halves.width)
    }

    fn cost(&self) -> Cost {
        let operations = 2 * self.result.height * self.result.width * self.left.halves.width;
        let bytes = 2 * self.result.bytes() + self.left.halves.bytes() + self.right.halves.bytes();
        Cost::new(Arithmetic::Split, operations, bytes)
    }

    fn launch(&self, gpu: &Gpu) -> Launch<'_> {
        let result = self.result;
        assert_eq!(
            (result.height, result.width),
            (self.left.halves.height, self.right.halves.height)
        );
        let Pieces { shape: [m, n, _], held: [down, across] } = pieces(gpu);
        let groups = result.height / (2 * down * m) * (result.width / (2 * across * n));
        let sources = &[include_str!("halves.glsl"), include_str!("split_product.comp")];
        let launch = Launch::new(sources, groups).define("DOWN", down).define("ACROSS", across);
        self.left.define(launch, gpu)
    }

    fn parts(&self) -> usize {
        self.result.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let result = memory.view::<f32>(self.result);
        for row in rows {
            for column in 0..self.result.width {
                let term =
                    |k| self.left.unpack(memory, row, k) * self.right.unpack(memory, column, k);
                let sum: f64 = (0..self.left.halves.width).map(term).sum();
                result.set(row, column, result.get(row, column) - sum as f32);
            }
        }
    }
}
