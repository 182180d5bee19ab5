//! Conformance: each of the solver's kernels, on Vulkan and on the CPU's fast paths, against its
//! reference code. Whole buffers are compared, so a stray write shows too.

mod factoring;
mod import;
mod passes;
mod products;
mod rig;

use rowband_core::internal::array::Dtype;

const REALS: [Dtype; 2] = [Dtype::F32, Dtype::F64];

fn roundoffs(count: f64, dtype: Dtype) -> f64 {
    count * dtype.roundoff()
}
