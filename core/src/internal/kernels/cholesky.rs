//! Cholesky's factor of a small square on the diagonal.

use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// The side of the square.
pub const SIDE: usize = 32;

/// A pivot under this, where the diagonal is near 1, is hardly the work of rounding. Pivots of an
/// ill-conditioned matrix decay to about 1e-6 in `f32`, and the first to fail is within 1e3 of that.
const CLEARLY_NEGATIVE: f32 = -0.01;

/// What the first pivot that was not positive suggests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breakdown {
    /// More precise arithmetic might get past it.
    Doubtful = 1,
    /// The matrix is indefinite.
    Clear = 2,
}

impl Breakdown {
    /// Reads the kernel's word.
    pub fn of(word: u32) -> Option<Self> {
        [Self::Doubtful, Self::Clear].into_iter().find(|&each| each as u32 == word)
    }
}

/// Replaces the upper triangle of `square` by the R with R' R = `square`, or else by an identity.
pub struct Cholesky {
    /// Its other triangle is ignored.
    pub square: Region,
    /// One `u32`, which keeps the first [`Breakdown`].
    pub breakdown: Region,
}

impl Cholesky {
    fn factor<T: Real>(&self, memory: &dyn Memory) {
        let square = memory.view::<T>(self.square);
        let breakdown = memory.view::<u32>(self.breakdown);
        let upper = || (0..SIDE).flat_map(|row| (row..SIDE).map(move |column| (row, column)));
        for (row, column) in upper() {
            let known = (0..row).map(|k| square.get(k, row).into() * square.get(k, column).into());
            let rest = square.get(row, column).into() - known.sum::<f64>();
            if row < column {
                square.set(row, column, T::of(rest / square.get(row, row).into()));
            } else if rest > 0.0 {
                square.set(row, row, T::of(libm::sqrt(rest)));
            } else {
                let is_clear = rest < CLEARLY_NEGATIVE.into();
                let found = if is_clear { Breakdown::Clear } else { Breakdown::Doubtful };
                breakdown.set(0, 0, Breakdown::of(breakdown.get(0, 0)).unwrap_or(found) as u32);
                return upper().for_each(|(i, j)| square.set(i, j, T::of(f64::from(i == j))));
            }
        }
    }
}

impl Kernel for Cholesky {
    fn name(&self) -> &'static str {
        "cholesky"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().writes(self.square);
        arguments.address(self.breakdown, true).value(CLEARLY_NEGATIVE)
    }

    fn cost(&self) -> Cost {
        Cost::new(self.square.dtype, SIDE.pow(3) / 3, 2 * self.square.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        Launch::new(&[include_str!("cholesky.comp")], 1).real(self.square.dtype)
    }

    fn parts(&self) -> usize {
        1
    }

    fn reference(&self, memory: &dyn Memory, _: Range<usize>) {
        with_real!(self.square.dtype, T => self.factor::<T>(memory))
    }
}
