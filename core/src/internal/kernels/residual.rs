//! The residuals of a few vectors, and the sizes that they are measured against, in one pass over A.

use crate::internal::accuracy::dot::sum_error;
use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use core::ops::Range;

/// The rows of A, and the most vectors, that a workgroup takes.
const TILE: usize = 4;

/// The upper half of `results` -= `x` A', and its lower half = |`x`| |A'|. Vectors are rows of `f64`.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Residual {
    /// Some rows of A.
    pub matrix: Region,
    pub x: Region,
    pub results: Region,
    /// Whether the residuals must be as if computed in twice the precision.
    pub is_precise: bool,
}

impl Kernel for Residual {
    fn name(&self) -> &'static str {
        "residual"
    }

    fn arguments(&self) -> Arguments {
        Arguments::default().reads(self.matrix).reads(self.x).writes(self.results)
    }

    fn cost(&self) -> Cost {
        let terms = self.x.height * self.matrix.height * self.matrix.width;
        let passes = self.x.height.div_ceil(TILE);
        Cost::new(
            Dtype::F64,
            terms * if self.is_precise { 20 } else { 4 },
            passes * self.matrix.bytes(),
        )
    }

    fn launch(&self, gpu: &Gpu) -> Launch<'_> {
        let [most, ahead] = if gpu.has_few_registers() { [2, 2] } else { [TILE, 4] };
        let groups = self.matrix.height.div_ceil(TILE) * self.x.height.div_ceil(most);
        Launch::new(&[include_str!("total.glsl"), include_str!("residual.comp")], groups)
            .real(Dtype::F64)
            .define("SIZE", super::product::streaming_group(gpu))
            .define("ROWS", TILE)
            .define("VECTORS", self.x.height.next_power_of_two().min(most))
            .define("AHEAD", ahead)
            .define("IS_PRECISE", self.is_precise)
    }

    fn parts(&self) -> usize {
        self.matrix.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let [matrix, x, results] =
            [self.matrix, self.x, self.results].map(|region| memory.view::<f64>(region));
        for row in rows {
            for vector in 0..self.x.height {
                let mut sum = results.get(vector, row);
                let mut lost = 0.0;
                let mut magnitude = 0.0;
                for (a, x) in matrix.row(row).zip(x.row(vector)) {
                    lost += libm::fma(-a, x, a * x) + sum_error(sum, -a * x);
                    sum -= a * x;
                    magnitude += (a * x).abs();
                }
                results.set(vector, row, sum + lost);
                results.set(self.x.height + vector, row, magnitude);
            }
        }
    }
}
