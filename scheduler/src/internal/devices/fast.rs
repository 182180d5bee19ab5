//! The kernels that the CPU hands to faer, for its SIMD code.

use super::cpu::Heap;
use faer::linalg::{matmul::matmul, triangular_solve};
use faer::{Accum, MatMut, MatRef, Par};
use rowband_core::internal::element::Real;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::{product::Product, substitute::Substitute};
use rowband_core::internal::layout::Region;
use rowband_core::with_real;
use std::any::Any;

/// Runs `kernel` if it has a fast path, and says whether it did.
pub fn run(kernel: &dyn Kernel, heap: &Heap, threads: usize) -> bool {
    let par = if threads == 1 { Par::Seq } else { Par::rayon(threads) };
    let kernel: &dyn Any = kernel;
    if let Some(product) = kernel.downcast_ref::<Product>() {
        with_real!(product.result.dtype, T => multiply::<T>(product, heap, par));
    } else if let Some(substitute) = kernel.downcast_ref::<Substitute>() {
        with_real!(substitute.rows.dtype, T => divide::<T>(substitute, heap, par));
    } else {
        return false;
    }
    true
}

fn multiply<T: Real + faer::traits::RealField>(product: &Product, heap: &Heap, par: Par) {
    let (result, [left, right]) =
        matrices::<T, 2>(heap, product.result, [product.left, product.right]);
    let (accumulate, factor) =
        if product.subtracts { (Accum::Add, -1.0) } else { (Accum::Replace, 1.0) };
    matmul(result, accumulate, left, right, T::of(factor), par);
}

fn divide<T: Real + faer::traits::RealField>(substitute: &Substitute, heap: &Heap, par: Par) {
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
    // element with the others, and the device runs one kernel at a time.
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
