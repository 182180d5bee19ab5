//! Reduces each of many answers and its residual to four norms, so that only those need come back.

use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::simd::vectorised;
use core::ops::Range;

/// The least value with these [`Real::magnitude_bits`]. The others are within a millionth of it.
pub fn from_magnitude_bits(bits: u32) -> f64 {
    f64::from_bits(u64::from(bits) << 32)
}

/// Measures vectors, which are rows of `f64`.
#[allow(missing_docs)]
pub struct Measure {
    pub x: Region,
    pub b: Region,
    /// The residuals, and below them each |A| |x|.
    pub results: Region,
    /// A row with the factor that gives each entry of x the user's units.
    pub units: Region,
    /// A residual so small that its row does not count.
    pub negligible: f64,
    /// For each vector, a row of four [`Real::magnitude_bits`]: the norms of the residual, of x and
    /// of x in the user's units, and the componentwise backward error.
    pub norms: Region,
}

impl Kernel for Measure {
    fn name(&self) -> &'static str {
        "measure"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().reads(self.x).reads(self.b).reads(self.results);
        arguments.address(self.units, false).address(self.norms, true).value(self.negligible)
    }

    fn cost(&self) -> Cost {
        Cost::moving(4 * self.x.bytes())
    }

    fn launch(&self, gpu: &Gpu) -> Launch<'_> {
        Launch::new(&[include_str!("measure.comp")], self.x.height)
            .real(Dtype::F64)
            .define("SIZE", super::product::streaming_group(gpu))
    }

    fn parts(&self) -> usize {
        self.x.height
    }

    fn reference(&self, memory: &dyn Memory, vectors: Range<usize>) {
        vectorised!(self.measure(memory, vectors))
    }
}

impl Measure {
    #[inline(always)]
    fn measure(&self, memory: &dyn Memory, vectors: Range<usize>) {
        let negligible = self.negligible;
        let [x, b, results, units] =
            [self.x, self.b, self.results, self.units].map(|region| memory.view::<f64>(region));
        for vector in vectors {
            let magnitudes = results.row(self.x.height + vector);
            let sizes = magnitudes.zip(b.row(vector)).map(|(magnitude, b)| magnitude + b.abs());
            let rows = results.row(vector).zip(sizes);
            let errors = rows.map(|(r, size)| if r.abs() > negligible { r / size } else { 0.0 });
            let norms = [
                largest(results.row(vector)),
                largest(x.row(vector)),
                largest(x.row(vector).zip(units.row(0)).map(|(x, unit)| x * unit)),
                largest(errors),
            ];
            memory.view::<u32>(self.norms).set_row(vector, norms.into_iter());
        }
    }
}

#[inline(always)]
fn largest(values: impl Iterator<Item = f64>) -> u32 {
    let mut largest = 0;
    for value in values {
        largest = value.magnitude_bits().max(largest);
    }
    largest
}
