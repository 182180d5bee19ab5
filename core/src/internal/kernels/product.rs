//! The matrix product in `f32` or `f64`, at any shape.

use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// The most rows for which a product streams through `right` instead of tiling it.
pub const THIN: usize = 4;

/// The least depth that a shader covers in one turn of its loop.
pub const LEAST_SLAB: usize = 8;

/// The workgroup of a kernel that streams through a matrix. Narrow subgroups mean few cores, on
/// which a large workgroup is mostly idle invocations.
pub(super) fn streaming_group(gpu: &Gpu) -> usize {
    (gpu.subgroup * gpu.subgroup / 4).clamp(16, 256)
}

/// `result` -= `left` `right`, or `result` = `left` `right`. Either factor may be transposed.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Product {
    pub result: Region,
    pub left: Region,
    pub right: Region,
    pub subtracts: bool,
    /// Whether the magnitudes of the factors' entries are taken.
    pub drops_signs: bool,
    /// How many products like this one run side by side, and so help to fill a GPU.
    pub abreast: usize,
}

impl Product {
    /// `result` = `left` `right`.
    pub fn assign(result: Region, left: Region, right: Region) -> Self {
        assert_eq!(
            (result.height, left.width, result.width),
            (left.height, right.height, right.width)
        );
        assert!(!result.is_transposed);
        Self { result, left, right, subtracts: false, drops_signs: false, abreast: 1 }
    }

    /// `result` -= `left` `right`.
    pub fn subtract(result: Region, left: Region, right: Region) -> Self {
        Self { subtracts: true, ..Self::assign(result, left, right) }
    }

    /// `result` = |`left`| |`right`|.
    pub fn magnitudes(result: Region, left: Region, right: Region) -> Self {
        Self { drops_signs: true, ..Self::assign(result, left, right) }
    }

    fn thin_launch(&self, gpu: &Gpu) -> Launch<'_> {
        let size = streaming_group(gpu);
        let lanes = if self.right.is_transposed { 1 } else { (size / 16).min(8) };
        Launch::new(&[include_str!("thin_product.comp")], self.result.width.div_ceil(4 * lanes))
            .define("ROWS", self.result.height.next_power_of_two())
            .define("SIZE", size)
            .define("LANES", lanes)
    }

    fn tiled_launch(&self, gpu: &Gpu) -> Launch<'_> {
        let Region { height, width, offset, pitch, dtype, .. } = self.result;
        let tiles = |side| height.div_ceil(side) * width.div_ceil(side);
        // Large tiles do more for each load, but only if there are enough to fill a large GPU.
        let is_large = height > 64 && self.abreast * tiles(128) >= 128;
        let side = if is_large && !gpu.has_few_registers() { 128 } else { 64 };
        let in_vector = 16 / dtype.size();
        let fits =
            |depth: usize| 2 * depth * (side + in_vector) * dtype.size() <= gpu.shared_memory;
        let is_cramped = gpu.has_few_registers() && dtype == Dtype::F64;
        let slab = if fits(2 * LEAST_SLAB) && !is_cramped { 2 * LEAST_SLAB } else { LEAST_SLAB };
        Launch::new(&[include_str!("product.comp")], tiles(side))
            .define("SIDE", side)
            .define("SLAB", slab)
            .define("BUFFERS", if fits(2 * slab) { 2usize } else { 1 })
            .define("LEFT_TRANSPOSED", self.left.is_transposed)
            .define("RIGHT_TRANSPOSED", self.right.is_transposed)
            .define(
                "IS_ALIGNED",
                [offset, pitch, width].iter().all(|n| n.is_multiple_of(in_vector)),
            )
    }

    fn multiply<T: Real>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let [result, left, right] =
            [self.result, self.left, self.right].map(|r| memory.view::<T>(r));
        for row in rows {
            for column in 0..self.result.width {
                let terms = (0..self.left.width)
                    .map(|k| left.get(row, k).into() * right.get(k, column).into());
                let terms = terms.map(|term| if self.drops_signs { term.abs() } else { term });
                let sum = T::of(terms.sum::<f64>());
                result.set(
                    row,
                    column,
                    if self.subtracts { result.get(row, column) - sum } else { sum },
                );
            }
        }
    }
}

impl Kernel for Product {
    fn name(&self) -> &'static str {
        if self.result.height <= THIN { "thin_product" } else { "product" }
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().writes(self.result).reads(self.left).reads(self.right);
        arguments.count(self.subtracts.into())
    }

    fn cost(&self) -> Cost {
        let operations = 2 * self.result.height * self.result.width * self.left.width;
        Cost::new(
            self.result.dtype,
            operations,
            2 * self.result.bytes() + self.left.bytes() + self.right.bytes(),
        )
    }

    fn launch(&self, gpu: &Gpu) -> Launch<'_> {
        if self.result.height <= THIN { self.thin_launch(gpu) } else { self.tiled_launch(gpu) }
            .real(self.result.dtype)
            .define_text("FACTOR", if self.drops_signs { "abs" } else { "" })
    }

    fn parts(&self) -> usize {
        self.result.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        with_real!(self.result.dtype, T => self.multiply::<T>(memory, rows))
    }
}
