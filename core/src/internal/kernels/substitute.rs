//! Solves X T = B for a small triangular T, by substitution. Transposed regions give T X = B.

use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// The widest triangle.
pub const WIDEST: usize = 128;

/// One half of a square whose side is a multiple of 32.
#[derive(Clone, Copy, Debug)]
pub struct Triangle {
    /// The square. Its other half is ignored.
    pub square: Region,
    /// Which half.
    pub is_lower: bool,
    /// Whether ones are taken in place of the diagonal.
    pub is_unit: bool,
}

impl Triangle {
    /// L in a factored square. It holds the pivots.
    pub fn lower(square: Region) -> Self {
        Self { square, is_lower: true, is_unit: false }
    }

    /// U in a factored square.
    pub fn upper(square: Region) -> Self {
        Self { square, is_lower: false, is_unit: true }
    }

    /// Its transpose.
    pub fn transposed(self) -> Self {
        Self { square: self.square.transposed(), is_lower: !self.is_lower, ..self }
    }

    /// A smaller triangle on its diagonal.
    pub fn part(self, span: Range<usize>) -> Self {
        Self { square: self.square.rows(span.clone()).columns(span), ..self }
    }
}

/// `rows` = `rows` times the inverse of `triangle`.
#[allow(missing_docs)]
pub struct Substitute {
    pub rows: Region,
    pub triangle: Triangle,
}

impl Kernel for Substitute {
    fn name(&self) -> &'static str {
        "substitute"
    }

    fn arguments(&self) -> Arguments {
        let Triangle { square, is_lower, is_unit } = self.triangle;
        Arguments::default()
            .writes(self.rows)
            .reads(square)
            .count(is_lower.into())
            .count(is_unit.into())
    }

    fn cost(&self) -> Cost {
        let rows = self.rows;
        Cost::new(rows.dtype, 2 * rows.height * rows.width * rows.width, 2 * rows.bytes())
    }

    fn launch(&self, gpu: &Gpu) -> Launch<'_> {
        let Region { height, width, dtype, .. } = self.rows;
        if width == 32 && (dtype == Dtype::F32 || !gpu.has_few_registers()) {
            let source = &[include_str!("narrow_substitute.comp")];
            return Launch::new(source, height.div_ceil(128)).real(dtype);
        }
        let span = width.next_power_of_two();
        // For each lane, a padded row of the triangle and a reciprocal.
        let fits = 32 * (span + 2) * dtype.size() <= gpu.shared_memory;
        let lanes = gpu.subgroup.min(if fits { 32 } else { 16 });
        // Few rows are a matter of latency, and many of throughput.
        let each = if height <= 512 || gpu.has_few_registers() { 1 } else { 4 };
        Launch::new(&[include_str!("substitute.comp")], height.div_ceil(each * 256 / lanes))
            .real(dtype)
            .define("LANES", lanes)
            .define("EACH", each)
            .define("IS_TRANSPOSED", self.triangle.square.is_transposed)
            .define("SLOTS", span / lanes)
    }

    fn parts(&self) -> usize {
        self.rows.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        with_real!(self.rows.dtype, T => self.substitute::<T>(memory, rows))
    }
}

impl Substitute {
    fn substitute<T: Real>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let (x, triangle) = (memory.view::<T>(self.rows), memory.view::<T>(self.triangle.square));
        let width = self.rows.width;
        let column_at = |step| if self.triangle.is_lower { width - 1 - step } else { step };
        for row in rows {
            for step in 0..width {
                let column = column_at(step);
                let known = (0..step).map(column_at);
                let rest = known
                    .fold(x.get(row, column), |b, k| b - x.get(row, k) * triangle.get(k, column));
                x.set(
                    row,
                    column,
                    if self.triangle.is_unit { rest } else { rest / triangle.get(column, column) },
                );
            }
        }
    }
}
