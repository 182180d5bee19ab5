//! Makes a factored band one whose update changes nothing, so that the update can be recorded before
//! the host knows whether it is wanted.

use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// If `condition`, a `u32`, is not zero, gives a band the rows of an identity and no exchanges.
#[allow(missing_docs)]
pub struct Annul {
    /// From its diagonal on, with its origins as the last row.
    pub band: Region,
    pub condition: Region,
}

impl Kernel for Annul {
    fn name(&self) -> &'static str {
        "annul"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default().writes(self.band).address(self.condition, false)
    }

    /// That of the usual case.
    fn cost(&self) -> Cost {
        Cost::moving(self.condition.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let groups = self.band.width.div_ceil(256);
        Launch::new(&[include_str!("annul.comp")], groups).real(self.band.dtype)
    }

    fn parts(&self) -> usize {
        self.band.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        if memory.view::<u32>(self.condition).get(0, 0) == 0 {
            return;
        }
        let last = self.band.height - 1;
        for row in rows {
            let entry = |column| if row == last { column as f64 } else { f64::from(column == row) };
            with_real!(self.band.dtype, T => {
                memory.view::<T>(self.band).set_row(row, (0..).map(entry).map(T::of))
            })
        }
    }
}
