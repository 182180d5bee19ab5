//! The kernels that the CPU hands to faer, for its SIMD code.

use super::cpu::Heap;
use faer::linalg::{matmul::matmul, triangular_solve};
use faer::{Accum, MatMut, MatRef, Par};
use rayon::prelude::*;
use rowband_core::internal::element::Real;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::product::{Product, THIN};
use rowband_core::internal::kernels::substitute::Substitute;
use rowband_core::internal::layout::Region;
use rowband_core::internal::with_real;
use std::any::Any;
use std::ops::Range;

/// Whether `kernel` has a fast path.
pub fn covers(kernel: &dyn Kernel) -> bool {
    let kernel: &dyn Any = kernel;
    kernel.is::<Product>() || kernel.is::<Substitute>()
}

/// Runs `kernel` in about `shares` pieces if it has a fast path, and says whether it did.
pub fn run(kernel: &dyn Kernel, heap: &Heap, shares: usize) -> bool {
    let kernel: &dyn Any = kernel;
    if let Some(product) = kernel.downcast_ref::<Product>() {
        share_out(product.result.width, 64, shares, |columns| {
            let (result, right) =
                (product.result.columns(columns.clone()), product.right.columns(columns));
            with_real!(result.dtype, T => multiply::<T>(&Product { result, right, ..*product }, heap));
        });
    } else if let Some(&Substitute { rows, triangle }) = kernel.downcast_ref() {
        share_out(rows.height, 32, shares, |some| {
            with_real!(rows.dtype, T => trsm::<T>(&Substitute { rows: rows.rows(some), triangle }, heap));
        });
    } else {
        return false;
    }
    true
}

/// Cuts `0..count` into at most `shares` ranges of whole `granule`s, for the pool's threads.
pub fn share_out(count: usize, granule: usize, shares: usize, work: impl Fn(Range<usize>) + Sync) {
    let size = count.div_ceil(shares).max(1).next_multiple_of(granule);
    let starts = (0..count).into_par_iter().step_by(size).with_max_len(1);
    starts.for_each(|start| work(start..count.min(start + size)));
}

fn multiply<T: Real + faer::traits::RealField>(product: &Product, heap: &Heap) {
    let (mut result, [left, right]) =
        matrices::<T, 2>(heap, product.result, [product.left, product.right]);
    let (accumulate, factor) =
        if product.subtracts { (Accum::Add, -1.0) } else { (Accum::Replace, 1.0) };
    if result.nrows() > THIN {
        return matmul(result, accumulate, left, right, T::of(factor), Par::Seq);
    }
    // faer would repack `right`. Its product with one vector does not, and a slab stays in the cache.
    let slab = if product.right.is_transposed { 16 } else { right.ncols() };
    for (start, row) in (0..right.ncols())
        .step_by(slab)
        .flat_map(|start| (0..left.nrows()).map(move |row| (start, row)))
    {
        let width = slab.min(right.ncols() - start);
        let result = result.as_mut().submatrix_mut(row, start, 1, width);
        matmul(
            result,
            accumulate,
            left.subrows(row, 1),
            right.subcols(start, width),
            T::of(factor),
            Par::Seq,
        );
    }
}

fn trsm<T: Real + faer::traits::RealField>(substitute: &Substitute, heap: &Heap) {
    let par = Par::Seq;
    // faer solves T X = B, so everything is transposed.
    let triangle = substitute.triangle.transposed();
    let (sides, [square]) = matrices::<T, 1>(heap, substitute.rows.transposed(), [triangle.square]);
    match (triangle.is_lower, triangle.is_unit) {
        (true, true) => triangular_solve::solve_unit_lower_triangular_in_place(square, sides, par),
        (true, false) => triangular_solve::solve_lower_triangular_in_place(square, sides, par),
        (false, true) => triangular_solve::solve_unit_upper_triangular_in_place(square, sides, par),
        (false, false) => triangular_solve::solve_upper_triangular_in_place(square, sides, par),
    }
}

/// One region to write and some to read, as faer's views.
fn matrices<T: Real, const N: usize>(
    heap: &Heap,
    written: Region,
    read: [Region; N],
) -> (MatMut<'_, T>, [MatRef<'_, T>; N]) {
    assert!(
        written.dtype == T::DTYPE
            && read.iter().all(|region| region.dtype == T::DTYPE && !region.overlaps(written))
    );
    let parts = |region: Region| {
        let (down, across) = region.strides();
        (heap.start(region).cast::<T>(), down as isize, across as isize)
    };
    let (start, down, across) = parts(written);
    // SAFETY: each region lies within an aligned buffer of the heap, the written one shares no
    // element with the others, and nothing that runs beside it clashes with them.
    unsafe {
        let view = |region: Region| {
            let (start, down, across) = parts(region);
            MatRef::from_raw_parts(start, region.height, region.width, down, across)
        };
        (
            MatMut::from_raw_parts_mut(start, written.height, written.width, down, across),
            read.map(view),
        )
    }
}
