//! Copies a matrix, in the same precision or the other.

use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// `to` = `from`, or `to` += `from`. Neither is transposed.
#[allow(missing_docs)]
pub struct Convert {
    pub from: Region,
    pub to: Region,
    pub adds: bool,
}

impl Convert {
    /// `to` = `from`.
    pub fn copy(from: Region, to: Region) -> Self {
        assert_eq!((from.height, from.width), (to.height, to.width));
        Self { from, to, adds: false }
    }

    /// `to` += `from`.
    pub fn add(from: Region, to: Region) -> Self {
        Self { adds: true, ..Self::copy(from, to) }
    }
}

impl Kernel for Convert {
    fn name(&self) -> &'static str {
        "convert"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default().reads(self.from).writes(self.to).count(self.adds.into())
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

impl Convert {
    fn convert<From: Real, To: Real>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let (from, to) = (memory.view::<From>(self.from), memory.view::<To>(self.to));
        for row in rows {
            let values = from.row(row).map(|value| To::of(value.into()));
            if self.adds {
                to.set_row(row, values.zip(to.row(row)).map(|(value, old)| old + value));
            } else {
                to.set_row(row, values);
            }
        }
    }
}
