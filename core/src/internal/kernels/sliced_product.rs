//! The `f64` product on 8-bit integer tensor cores, to about eleven digits (Ozaki's splitting).
//!
//! Each factor is first sliced: a row is scaled by a power of two, and each entry becomes a few signed
//! digits in base 256. Products of digits add up exactly, and the lightest of them are left out.

use super::split_product::GRANULE;
use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Arithmetic, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region, View};
use core::ops::Range;

/// The digits of an entry. They hold 38 bits of the largest in its row.
const SLICES: usize = 5;

/// The greatest depth at which the sums of products of digits fit in 32 bits.
const DEEPEST: usize = i32::MAX as usize / (SLICES * 128 * 128);

/// A sliced product's time over a split one's: 15 products of digits against 3 of halves, at twice
/// the rate.
pub const SLOWDOWN: f64 = 2.5;

/// The rows that a workgroup slices.
const ROWS_TOGETHER: usize = 16;

/// The shape of a cooperative matrix of digits.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Tile {
    pub height: usize,
    pub depth: usize,
}

impl Tile {
    fn define(self, launch: Launch<'_>) -> Launch<'_> {
        let launch = launch.real(Dtype::F64).define("SLICES", SLICES);
        launch.define("TILE", self.height).define("STEP", self.depth)
    }
}

/// A sliced factor, with the depth of the product along its rows.
///
/// Digits lie in the order that they are read: for each four tiles of rows, for each tile of depth,
/// for each slice from the heaviest, the four tiles.
#[derive(Clone, Copy, Debug)]
pub struct Sliced {
    /// Four to a word, with zeros up to a whole [`GRANULE`] of rows and tile of depth.
    digits: Region,
    /// For each row, the high word of the `f64` that its heaviest digits are in units of.
    scales: Region,
    tile: Tile,
}

impl Sliced {
    /// The words of memory that a factor of this shape is sliced into.
    pub fn len(height: usize, depth: usize, tile: Tile) -> usize {
        height.next_multiple_of(GRANULE) * (Self::words_in_row(depth, tile) + 1)
    }

    fn words_in_row(depth: usize, tile: Tile) -> usize {
        depth.next_multiple_of(tile.depth) * SLICES / 4
    }

    /// Lays a factor out in `space`, a row of at least [`Self::len`] words.
    pub fn new(space: Region, height: usize, depth: usize, tile: Tile) -> Self {
        assert!(depth <= DEEPEST);
        let height = height.next_multiple_of(GRANULE);
        let width = Self::words_in_row(depth, tile);
        let scales = space.columns(height * width..height * (width + 1));
        Self { digits: space.reshaped(height, width), scales, tile }
    }

    /// Some of its rows, from a multiple of [`GRANULE`] to another.
    pub fn rows(self, rows: Range<usize>) -> Self {
        Self { digits: self.digits.rows(rows.clone()), scales: self.scales.columns(rows), ..self }
    }

    fn depth(&self) -> usize {
        self.digits.width * 4 / SLICES
    }

    /// The word that has a slice's digits for four entries of a row, `depth` among them.
    fn place(&self, row: usize, depth: usize, slice: usize) -> usize {
        let strip = 4 * self.tile.height;
        let step = row / strip * (self.depth() / self.tile.depth) + depth / self.tile.depth;
        let line = (step * SLICES + slice) * strip + row % strip;
        (line * self.tile.depth + depth % self.tile.depth) / 4
    }

    fn words<'a>(&self, memory: &'a dyn Memory) -> View<'a, u32> {
        memory.view(self.digits.reshaped(1, self.digits.height * self.digits.width))
    }

    fn scale(&self, memory: &dyn Memory, row: usize) -> f64 {
        f64::from_bits(u64::from(memory.view::<u32>(self.scales).get(0, row)) << 32)
    }

    fn entry(&self, words: View<u32>, row: usize, depth: usize) -> [i32; SLICES] {
        let word = |slice| words.get(0, self.place(row, depth, slice));
        core::array::from_fn(|slice| (word(slice).to_le_bytes()[depth % 4] as i8).into())
    }
}

/// Slices `source`: the left factor, or the transpose of the right.
#[allow(missing_docs)]
pub struct Slice {
    pub source: Region,
    pub sliced: Sliced,
}

impl Kernel for Slice {
    fn name(&self) -> &'static str {
        "slice"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().reads(self.source).writes(self.sliced.digits);
        arguments.address(self.sliced.scales, true)
    }

    fn cost(&self) -> Cost {
        Cost::moving(3 * self.source.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let launch = Launch::new(&[include_str!("slice.comp")], self.parts() / ROWS_TOGETHER)
            .define("ROWS", ROWS_TOGETHER)
            .define("IS_TRANSPOSED", self.source.is_transposed);
        self.sliced.tile.define(launch)
    }

    fn parts(&self) -> usize {
        self.sliced.digits.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let Self { source, sliced } = *self;
        let entries = memory.view::<f64>(source);
        let words = sliced.words(memory);
        for row in rows {
            let is_given = |depth| row < source.height && depth < source.width;
            let entry = |depth| if is_given(depth) { entries.get(row, depth) } else { 0.0 };
            // The heaviest digit of the largest entry is from 32 to 64.
            let exponents = (0..source.width).map(|depth| entry(depth).abs().to_bits() >> 52);
            let exponent = exponents.fold(64, u64::max) as u32;
            memory.view(sliced.scales).set(0, row, (exponent - 5) << 20);
            let lightest = sliced.scale(memory, row) / libm::pow(256.0, (SLICES - 1) as f64);
            for depth in (0..sliced.depth()).step_by(4) {
                let four = [0, 1, 2, 3].map(|next| signed_digits(entry(depth + next) / lightest));
                for slice in 0..SLICES {
                    let word = u32::from_le_bytes(four.map(|digits| digits[SLICES - 1 - slice]));
                    words.set(0, sliced.place(row, depth, slice), word);
                }
            }
        }
    }
}

/// The digits of the nearest whole number, from the lightest, each from -128 to 127.
fn signed_digits(value: f64) -> [u8; 8] {
    let bias = i64::from_le_bytes([128; 8]);
    ((libm::rint(value) as i64).wrapping_add(bias) ^ bias).to_le_bytes()
}

/// `result` -= `left` times the transpose of `right`.
#[allow(missing_docs)]
pub struct SlicedProduct {
    pub result: Region,
    pub left: Sliced,
    pub right: Sliced,
}

impl Kernel for SlicedProduct {
    fn name(&self) -> &'static str {
        "sliced_product"
    }

    fn arguments(&self) -> Arguments {
        let read = [self.left.digits, self.right.digits, self.left.scales, self.right.scales];
        let arguments = Arguments::default().writes(self.result);
        let arguments = read.into_iter().fold(arguments, |all, region| all.address(region, false));
        arguments.count(self.left.depth())
    }

    fn cost(&self) -> Cost {
        let operations = 2 * self.result.height * self.result.width * self.left.depth();
        let bytes = 2 * self.result.bytes() + self.left.digits.bytes() + self.right.digits.bytes();
        Cost::new(Arithmetic::Split, (operations as f64 * SLOWDOWN) as usize, bytes)
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let Region { height, width, .. } = self.result;
        assert_eq!((height, width), (self.left.digits.height, self.right.digits.height));
        let tile = self.left.tile;
        let groups = height / (8 * tile.height) * (width / (4 * tile.height));
        tile.define(Launch::new(&[include_str!("sliced_product.comp")], groups))
    }

    fn parts(&self) -> usize {
        self.result.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let Self { left, right, .. } = self;
        let result = memory.view::<f64>(self.result);
        let [left_words, right_words] = [left, right].map(|factor| factor.words(memory));
        for row in rows {
            for column in 0..self.result.width {
                // Products of equal weight share a sum.
                let mut sums = [0; SLICES];
                for depth in 0..left.depth() {
                    let a = left.entry(left_words, row, depth);
                    let b = right.entry(right_words, column, depth);
                    for (weight, sum) in sums.iter_mut().enumerate() {
                        *sum += (0..=weight).map(|at| a[at] * b[weight - at]).sum::<i32>();
                    }
                }
                let total = sums.iter().rfold(0.0, |total, &sum| total / 256.0 + f64::from(sum));
                let product = total * left.scale(memory, row) * right.scale(memory, column);
                result.set(row, column, result.get(row, column) - product);
            }
        }
    }
}
