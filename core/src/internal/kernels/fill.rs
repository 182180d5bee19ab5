//! Writes the two patterns that a factorisation starts from.

use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// Sets a row to `first`, `first + step`, ... With no step, on a diagonal, that makes an identity.
#[allow(missing_docs)]
pub struct Fill {
    pub target: Region,
    /// Whether to fill the diagonal of `target` instead of its first row.
    pub is_diagonal: bool,
    pub first: usize,
    pub step: usize,
}

impl Fill {
    /// Puts ones on the diagonal of a square.
    pub fn ones_on_diagonal(target: Region) -> Self {
        Self { target, is_diagonal: true, first: 1, step: 0 }
    }

    /// Numbers the columns of a row from zero.
    pub fn counting(target: Region) -> Self {
        Self { target, is_diagonal: false, first: 0, step: 1 }
    }
}

impl Kernel for Fill {
    fn name(&self) -> &'static str {
        "fill"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().writes(self.target);
        arguments.count(self.is_diagonal.into()).count(self.first).count(self.step)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.target.rows(..1).bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        Launch::new(&[include_str!("fill.comp")], self.target.width.div_ceil(256))
            .real(self.target.dtype)
    }

    fn parts(&self) -> usize {
        self.target.width
    }

    fn reference(&self, memory: &dyn Memory, columns: Range<usize>) {
        with_real!(self.target.dtype, T => {
            let target = memory.view::<T>(self.target);
            for column in columns {
                let row = if self.is_diagonal { column } else { 0 };
                target.set(row, column, T::of((self.first + column * self.step) as f64));
            }
        })
    }
}
