//! What the host's own factorisations, on the library faer, have in common.

use faer::traits::ComplexField;
use faer::{Par, c64};

/// The operations that make it worth waking other threads: about 0.5 ms of one core's work.
const SHARED_OPERATIONS: usize = 1 << 24;

/// A real or complex number in `f64`.
pub trait Field: ComplexField<Real = f64> + bytemuck::Pod + From<f64> + Into<c64> {
    /// The reals in one.
    const PARTS: usize = size_of::<Self>() / size_of::<f64>();
}

impl Field for f64 {}
impl Field for c64 {}

/// The threads for about so many `operations`.
pub fn threads_for(operations: usize) -> Par {
    if operations < SHARED_OPERATIONS { Par::Seq } else { Par::rayon(0) }
}
