//! Turns a matrix as it is stored into the `f64` matrix that it stands for, a block at a time.

use crate::internal::element::{Dtype, Real};
use crate::internal::form::Form;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// Writes the entries of a block that some stored rows hold. The block starts as zeros.
pub struct Unfold {
    /// How the matrix is stored.
    pub form: Form,
    /// Whole rows of the stored array.
    pub stored: Region,
    /// The first of those rows.
    pub first: usize,
    /// The block.
    pub target: Region,
    /// The block's first row in the matrix.
    pub top: usize,
    /// Its first column.
    pub left: usize,
}

impl Unfold {
    fn unfold<T: Real>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let stored = memory.view::<T>(self.stored);
        let target = memory.view::<f64>(self.target);
        let held = self.first..self.first + self.stored.height;
        for row in rows {
            for column in 0..self.target.width {
                let place = self.form.locate(self.top + row, self.left + column);
                if let Some(place) = place.filter(|place| held.contains(&place.row)) {
                    let real = stored.get(place.row - self.first, place.column);
                    target.set(row, column, place.entry(real.into()));
                }
            }
        }
    }
}

impl Kernel for Unfold {
    fn name(&self) -> &'static str {
        "unfold"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().reads(self.stored).writes(self.target);
        arguments.count(self.first).count(self.top).count(self.left)
    }

    fn cost(&self) -> Cost {
        Cost::moving(2 * self.target.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let groups = self.target.height.div_ceil(16) * self.target.width.div_ceil(64);
        let launch = Launch::new(&[include_str!("form.glsl"), include_str!("unfold.comp")], groups);
        self.form
            .define(launch.real(Dtype::F64).define("IS_SINGLE", self.stored.dtype == Dtype::F32))
    }

    fn parts(&self) -> usize {
        self.target.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        with_real!(self.stored.dtype, T => self.unfold::<T>(memory, rows))
    }
}
