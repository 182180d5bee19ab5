//! Looks for large multipliers, which show that pivots were chosen from too few columns.

use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// Sets `found`, a `u32`, if an entry right of the diagonal is larger than `limit`, or is NaN.
#[allow(missing_docs)]
pub struct LargeMultipliers {
    /// Some factored rows, from their diagonal on.
    pub rows: Region,
    pub limit: f32,
    pub found: Region,
}

impl LargeMultipliers {
    fn has_any<T: Real>(&self, memory: &dyn Memory) -> bool {
        let largest = |row| {
            let multipliers = memory.view::<T>(self.rows.columns(row + 1..)).row(row);
            multipliers.map(T::magnitude_bits).fold(0, u32::max)
        };
        let limit = T::of(self.limit.into()).magnitude_bits();
        (0..self.rows.height.min(self.rows.width - 1)).any(|row| largest(row) > limit)
    }
}

impl Kernel for LargeMultipliers {
    fn name(&self) -> &'static str {
        "multipliers"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default().reads(self.rows).address(self.found, true).value(self.limit)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.rows.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let groups = self.rows.height * self.rows.width.div_ceil(1024);
        Launch::new(&[include_str!("multipliers.comp")], groups).real(self.rows.dtype)
    }

    fn parts(&self) -> usize {
        1
    }

    fn reference(&self, memory: &dyn Memory, _: Range<usize>) {
        if with_real!(self.rows.dtype, T => self.has_any::<T>(memory)) {
            memory.view::<u32>(self.found).set(0, 0, 1);
        }
    }
}
