//! Copies a matrix, in the same precision or the other.

use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// Writes `from` to `to`, in one of the ways below. Neither is transposed.
pub struct Convert {
    from: Region,
    to: Region,
    weights: Option<Region>,
    drops_signs: bool,
}

impl Convert {
    /// `to` = `from`.
    pub fn copy(from: Region, to: Region) -> Self {
        assert_eq!((from.height, from.width), (to.height, to.width));
        Self { from, to, weights: None, drops_signs: false }
    }

    /// `to` = |`from`|.
    pub fn magnitudes(from: Region, to: Region) -> Self {
        Self { drops_signs: true, ..Self::copy(from, to) }
    }

    /// Adds each row of `from`, times its power of two in the row `weights`, to that of `to`.
    pub fn add(weights: Region, from: Region, to: Region) -> Self {
        assert_eq!((weights.dtype, weights.width), (to.dtype, to.height));
        Self { weights: Some(weights), ..Self::copy(from, to) }
    }

    fn convert<From: Real, To: Real>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let from = memory.view::<From>(self.from);
        let to = memory.view::<To>(self.to);
        for row in rows {
            let values = from.row(row).map(|value| To::of(value.into()));
            if let Some(weights) = self.weights {
                let weight = memory.view::<To>(weights).get(0, row);
                to.set_row(row, values.zip(to.row(row)).map(|(value, old)| old + weight * value));
            } else if self.drops_signs {
                to.set_row(row, values.map(|value| To::of(value.into().abs())));
            } else {
                to.set_row(row, values);
            }
        }
    }
}

impl Kernel for Convert {
    fn name(&self) -> &'static str {
        "convert"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().reads(self.from).writes(self.to);
        arguments.address(self.weights.unwrap_or(self.from), false)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.from.bytes() + self.to.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let [from_double, to_double] =
            [self.from, self.to].map(|region| region.dtype == Dtype::F64);
        Launch::new(&[include_str!("convert.comp")], self.to.height * self.to.width.div_ceil(1024))
            .define("DOUBLE", from_double || to_double)
            .define("FROM_DOUBLE", from_double)
            .define("TO_DOUBLE", to_double)
            .define("ADDS", self.weights.is_some())
            .define("DROPS_SIGNS", self.drops_signs)
    }

    fn parts(&self) -> usize {
        self.to.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        with_real!(self.from.dtype, From => with_real!(self.to.dtype, To => {
            self.convert::<From, To>(memory, rows)
        }))
    }
}
