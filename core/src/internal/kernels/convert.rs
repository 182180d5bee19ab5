//! Copies a matrix, in the same precision or the other.

use crate::internal::accuracy::round_to_single;
use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::simd::vectorised;
use crate::internal::with_real;
use core::ops::Range;

/// Writes `from` to `to`, in one of the ways below. Neither is transposed.
pub struct Convert {
    from: Region,
    to: Region,
    way: Way,
    weights: Region,
}

#[derive(Clone, Copy)]
enum Way {
    Copy,
    Round,
    Scale,
    Add,
    Sum,
    High,
    Low,
}

impl Convert {
    /// `to` = `from`.
    pub fn copy(from: Region, to: Region) -> Self {
        assert_eq!((from.height, from.width), (to.height, to.width));
        Self { from, to, way: Way::Copy, weights: from }
    }

    /// Applies [`round_to_single`] to a matrix of `f64`.
    pub fn round(matrix: Region) -> Self {
        assert_eq!(matrix.dtype, Dtype::F64);
        Self { way: Way::Round, ..Self::copy(matrix, matrix) }
    }

    /// Each row of `to` = that of `from`, times its power of two in `weights`, a row of `f64`.
    pub fn scale(weights: Region, from: Region, to: Region) -> Self {
        assert_eq!((weights.dtype, weights.width), (Dtype::F64, to.height));
        Self { way: Way::Scale, weights, ..Self::copy(from, to) }
    }

    /// The same with +=.
    pub fn add(weights: Region, from: Region, to: Region) -> Self {
        Self { way: Way::Add, ..Self::scale(weights, from, to) }
    }

    /// `to` += `from`.
    pub fn sum(from: Region, to: Region) -> Self {
        Self { way: Way::Sum, ..Self::copy(from, to) }
    }

    /// Each row of `to` = that of `from`, rounded to the last place of its far larger number in
    /// `offsets`. All are `f64`.
    pub fn high_part(offsets: Region, from: Region, to: Region) -> Self {
        Self { way: Way::High, ..Self::scale(offsets, from, to) }
    }

    /// What that leaves out.
    pub fn low_part(offsets: Region, from: Region, to: Region) -> Self {
        Self { way: Way::Low, ..Self::scale(offsets, from, to) }
    }

    #[inline(always)]
    fn convert<From: Real, To: Real>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let from = memory.view::<From>(self.from);
        let to = memory.view::<To>(self.to);
        for row in rows {
            let values = from.row(row).map(From::into);
            let weight = match self.way {
                Way::Copy | Way::Round | Way::Sum => 1.0,
                _ => memory.view::<f64>(self.weights).get(0, row),
            };
            let weighted = from.row(row).map(move |value| weight * value.into());
            let high = |value: f64| (value + weight) - weight;
            let add = |(new, old): (f64, To)| To::of(new + old.into());
            match self.way {
                Way::Copy => to.set_row(row, values.map(To::of)),
                Way::Round => to.set_row(row, values.map(round_to_single).map(To::of)),
                Way::Scale => to.set_row(row, weighted.map(To::of)),
                Way::Add => to.set_row(row, weighted.zip(to.row(row)).map(add)),
                Way::Sum => to.set_row(row, values.zip(to.row(row)).map(add)),
                Way::High => to.set_row(row, values.map(high).map(To::of)),
                Way::Low => to.set_row(row, values.map(|value| To::of(value - high(value)))),
            }
        }
    }
}

impl Kernel for Convert {
    fn name(&self) -> &'static str {
        "convert"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default().reads(self.from).writes(self.to).address(self.weights, false)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.from.bytes() + self.to.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let is_double = |region: Region| region.dtype == Dtype::F64;
        Launch::new(&[include_str!("convert.comp")], self.to.height * self.to.width.div_ceil(1024))
            .define("DOUBLE", [self.from, self.to, self.weights].into_iter().any(is_double))
            .define("FROM_DOUBLE", is_double(self.from))
            .define("TO_DOUBLE", is_double(self.to))
            .define("WAY", self.way as usize)
    }

    fn parts(&self) -> usize {
        self.to.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        with_real!(self.from.dtype, From => with_real!(self.to.dtype, To => {
            vectorised!(self.convert::<From, To>(memory, rows))
        }))
    }
}
