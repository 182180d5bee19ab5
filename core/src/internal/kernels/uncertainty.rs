//! Reduces many residuals to the one vector that their common error bound is made from.

use crate::internal::accuracy::ROUNDOFF;
use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use core::ops::Range;

/// The vectors that a workgroup takes.
const VECTORS: usize = 32;

/// Raises each entry of `largest` to that of |residual| + roundoff (|A| |x| + |b|), times its
/// vector's weight, for each vector.
#[allow(missing_docs)]
pub struct Uncertainty {
    pub b: Region,
    /// The residuals, and below them each |A| |x|.
    pub results: Region,
    /// A row of `f64`. A vector of weight 0 is left out.
    pub weights: Region,
    /// A row of [`Real::magnitude_bits`].
    pub largest: Region,
}

impl Kernel for Uncertainty {
    fn name(&self) -> &'static str {
        "uncertainty"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().reads(self.b).reads(self.results);
        arguments.address(self.weights, false).address(self.largest, true).value(ROUNDOFF)
    }

    fn cost(&self) -> Cost {
        Cost::moving(3 * self.b.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let groups = self.b.width.div_ceil(256) * self.b.height.div_ceil(VECTORS);
        Launch::new(&[include_str!("uncertainty.comp")], groups)
            .real(Dtype::F64)
            .define("VECTORS", VECTORS)
    }

    fn parts(&self) -> usize {
        self.b.width
    }

    fn reference(&self, memory: &dyn Memory, entries: Range<usize>) {
        let [b, results] =
            [self.b, self.results].map(|all| memory.view::<f64>(all.columns(entries.clone())));
        let largest = memory.view::<u32>(self.largest.columns(entries));
        let weights = memory.view::<f64>(self.weights).row(0).enumerate();
        for (vector, weight) in weights.filter(|&(_, weight)| weight > 0.0) {
            let magnitudes = results.row(self.b.height + vector);
            let sizes = magnitudes.zip(b.row(vector)).map(|(magnitude, b)| magnitude + b.abs());
            let weighted = results
                .row(vector)
                .zip(sizes)
                .map(|(r, size)| (r.abs() + ROUNDOFF * size) * weight);
            let pairs = weighted.zip(largest.row(0));
            largest.set_row(0, pairs.map(|(new, old)| new.magnitude_bits().max(old)));
        }
    }
}
