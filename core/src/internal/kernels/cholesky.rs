//! Cholesky's factor of a small square on the diagonal.

use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::scalar::Scalar;
use core::ops::Range;
use num_complex::Complex;

/// The reals along the side of the square.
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

/// Replaces the upper triangle of `square` by the R with R' R = `square`, and the lower one by R'. Where
/// there is no such R, it leaves an identity.
pub struct Cholesky {
    /// Only its upper triangle is read. If it has half as many rows as reals in a row, it is complex.
    pub square: Region,
    /// One `u32`, which keeps the first [`Breakdown`].
    pub breakdown: Region,
}

impl Cholesky {
    fn is_complex(&self) -> bool {
        self.square.height < SIDE
    }

    fn factor<S: Scalar>(&self, memory: &dyn Memory) {
        let square = memory.view(self.square);
        let breakdown = memory.view::<u32>(self.breakdown);
        let side = self.square.height;
        let upper = || (0..side).flat_map(|row| (row..side).map(move |column| (row, column)));
        let get = |row, column| S::get(&square, row, column);
        let set = |row, column, entry: S| {
            entry.conjugate().set(&square, column, row);
            entry.set(&square, row, column);
        };
        for (row, column) in upper() {
            let known = (0..row).map(|k| get(row, k) * get(k, column));
            let rest = known.fold(get(row, column), |rest, term| rest - term);
            let pivot = rest.real().into();
            if row < column {
                set(row, column, get(row, row).divider()(rest));
            } else if pivot > 0.0 {
                set(row, row, S::from_real(libm::sqrt(pivot)));
            } else {
                let is_clear = pivot < CLEARLY_NEGATIVE.into();
                let found = if is_clear { Breakdown::Clear } else { Breakdown::Doubtful };
                breakdown.set(0, 0, Breakdown::of(breakdown.get(0, 0)).unwrap_or(found) as u32);
                return upper().for_each(|(i, j)| set(i, j, S::from_real(f64::from(i == j))));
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
        Launch::new(&[include_str!("scalar.glsl"), include_str!("cholesky.comp")], 1)
            .real(self.square.dtype)
            .define("IS_COMPLEX", self.is_complex())
    }

    fn parts(&self) -> usize {
        1
    }

    fn reference(&self, memory: &dyn Memory, _: Range<usize>) {
        match (self.square.dtype, self.is_complex()) {
            (Dtype::F32, false) => self.factor::<f32>(memory),
            (_, false) => self.factor::<f64>(memory),
            (Dtype::F32, true) => self.factor::<Complex<f32>>(memory),
            (_, true) => self.factor::<Complex<f64>>(memory),
        }
    }
}
