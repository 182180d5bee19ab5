//! Shares a kernel's result among threads.

use faer::MatMut;
use rayon::prelude::*;
use rowband_core::internal::element::Real;

/// Cuts `matrix` into at most `shares` runs of whole `granule`s of columns, for the pool's threads.
/// `work` gets each with its first column.
pub fn share_columns<T: Real>(
    matrix: MatMut<T>,
    granule: usize,
    shares: usize,
    work: impl Fn(usize, MatMut<T>) + Sync,
) {
    let width = matrix.ncols().div_ceil(shares).max(1).next_multiple_of(granule);
    let runs = matrix.par_col_chunks_mut(width).enumerate().with_max_len(1);
    runs.for_each(|(index, run)| work(index * width, run));
}
