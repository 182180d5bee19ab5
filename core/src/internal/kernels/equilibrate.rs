//! Scales the rows, then the columns, of an `f64` matrix by powers of two, in three passes.
//!
//! Only exponents are compared, as integers, so nothing overflows or underflows on the way.

use crate::internal::accuracy::{exponent, norm, scale};
use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use core::ops::Range;

/// What is added to a stored exponent, so that 0 can stand for a row or column of zeros.
pub const BIAS: i32 = 4096;

/// The stored exponent of a row with an infinity or a NaN.
pub const NOT_FINITE: u32 = (BIAS + 1024) as u32;

/// Which pass to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Sets each row's exponent to that of its largest entry.
    Rows,
    /// Raises each column's exponent to that of its largest entry, were the rows scaled.
    Columns,
    /// Scales the matrix by both, and sums the magnitudes in each row.
    Scale,
}

/// One pass over a band. The exponents are rows of `u32`, and the sums a row of `f64`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Equilibrate {
    pub pass: Pass,
    pub matrix: Region,
    pub row_exponents: Region,
    pub column_exponents: Region,
    pub row_sums: Region,
}

/// Columns that one workgroup, or one part, takes in the second pass.
const COLUMNS: usize = 256;

fn stored_exponent(value: f64) -> u32 {
    exponent(value).map_or(0, |exponent| (exponent + BIAS) as u32)
}

impl Kernel for Equilibrate {
    fn name(&self) -> &'static str {
        "equilibrate"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default();
        let scales = self.pass == Pass::Scale;
        if scales { arguments.writes(self.matrix) } else { arguments.reads(self.matrix) }
            .address(self.row_exponents, self.pass == Pass::Rows)
            .address(self.column_exponents, self.pass == Pass::Columns)
            .address(self.row_sums, scales)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.matrix.bytes() * if self.pass == Pass::Scale { 2 } else { 1 })
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let slabs = if self.pass == Pass::Columns { self.matrix.height.div_ceil(32) } else { 1 };
        Launch::new(&[include_str!("equilibrate.comp")], self.parts() * slabs)
            .real(Dtype::F64)
            .define("PASS", self.pass as usize)
            .define("BIAS", BIAS as usize)
    }

    fn parts(&self) -> usize {
        if self.pass == Pass::Columns {
            self.matrix.width.div_ceil(COLUMNS)
        } else {
            self.matrix.height
        }
    }

    fn reference(&self, memory: &dyn Memory, parts: Range<usize>) {
        let span = match self.pass {
            Pass::Columns => parts.start * COLUMNS..self.matrix.width.min(parts.end * COLUMNS),
            _ => 0..self.matrix.width,
        };
        let matrix = memory.view::<f64>(self.matrix.columns(span.clone()));
        let columns = memory.view::<u32>(self.column_exponents.columns(span));
        let rows = memory.view::<u32>(self.row_exponents);
        match self.pass {
            Pass::Rows => {
                parts.for_each(|row| rows.set(0, row, stored_exponent(norm(matrix.row(row)))))
            }
            Pass::Columns => (0..self.matrix.height).for_each(|row| {
                let of_row = rows.get(0, row);
                let scaled = matrix.row(row).map(|entry| match stored_exponent(entry) {
                    0 => 0,
                    stored => stored + BIAS as u32 - of_row,
                });
                columns.set_row(0, scaled.zip(columns.row(0)).map(|(new, old)| new.max(old)));
            }),
            Pass::Scale => parts.for_each(|row| {
                let shift = 2 * BIAS - rows.get(0, row) as i32;
                let entries = matrix.row(row).zip(columns.row(0));
                matrix.set_row(
                    row,
                    entries.map(|(entry, column)| scale(entry, shift - column as i32)),
                );
                memory.view(self.row_sums).set(0, row, matrix.row(row).map(f64::abs).sum::<f64>());
            }),
        }
    }
}
