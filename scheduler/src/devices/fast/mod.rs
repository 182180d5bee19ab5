//! The kernels for which the CPU has SIMD code, most of it faer's.

mod batch;
mod lanes;
mod members;
mod share;
mod streaming;
mod survey;

use super::heap::Claim;
use faer::linalg::{matmul::matmul, triangular_solve};
use faer::traits::RealField;
use faer::{Accum, Mat, MatRef, Par};
use rowband_core::internal::element::Real;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::batch::SolveBatch;
use rowband_core::internal::kernels::equilibrate::{Equilibrate, Pass};
use rowband_core::internal::kernels::product::{Product, THIN};
use rowband_core::internal::kernels::residual::Residual;
use rowband_core::internal::kernels::substitute::Substitute;
use rowband_core::internal::with_real;
use share::share_columns;
use std::any::Any;

/// Runs a claim's kernel in about so many pieces.
type FastPath = fn(Claim, usize);

/// The fast path of `kernel`, if it has one.
pub fn path(kernel: &dyn Kernel) -> Option<FastPath> {
    let kernel: &dyn Any = kernel;
    if let Some(product) = kernel.downcast_ref::<Product>() {
        let Product { result, left, right, drops_signs, .. } = product;
        let streams = result.height <= THIN && right.is_transposed && !left.is_transposed;
        Some(with_real!(result.dtype, T => match (drops_signs, streams) {
            (true, _) => gemm_of_magnitudes::<T>,
            (false, true) => streaming::inner_products::<T>,
            (false, false) => gemm::<T> as FastPath,
        }))
    } else if let Some(substitute) = kernel.downcast_ref::<Substitute>() {
        Some(with_real!(substitute.rows.dtype, T => trsm::<T> as FastPath))
    } else if let Some(batch) = kernel.downcast_ref::<SolveBatch>() {
        batch::suits(batch).then_some(batch::solve)
    } else if let Some(equilibrate) = kernel.downcast_ref::<Equilibrate>() {
        (equilibrate.pass == Pass::Survey).then_some(survey::run)
    } else {
        kernel.is::<Residual>().then_some(streaming::residual)
    }
}

fn gemm<T: Real + RealField>(claim: Claim, shares: usize) {
    let &Product { result, left, right, subtracts, .. } = claim.kernel_as();
    let (result, [left, right]) = claim.into_matrices::<T, 2>(result, [left, right]);
    let accumulate = if subtracts { Accum::Add } else { Accum::Replace };
    let factor = T::of(if subtracts { -1.0 } else { 1.0 });
    share_columns(result, 64, shares, |first, mut result| {
        let right = right.subcols(first, result.ncols());
        if result.nrows() > THIN {
            return matmul(result, accumulate, left, right, factor, Par::Seq);
        }
        // faer would repack `right`. Its product with one vector does not.
        for row in 0..left.nrows() {
            let result = result.as_mut().subrows_mut(row, 1);
            matmul(result, accumulate, left.subrows(row, 1), right, factor, Par::Seq);
        }
    });
}

fn gemm_of_magnitudes<T: Real + RealField>(claim: Claim, shares: usize) {
    let &Product { result, left, right, .. } = claim.kernel_as();
    let (result, [left, right]) = claim.into_matrices::<T, 2>(result, [left, right]);
    // Both are read along their depth, as rows of x and of A lie in memory.
    let magnitudes = |matrix: MatRef<T>| {
        Mat::from_fn(matrix.nrows(), matrix.ncols(), |i, j| T::of(matrix[(i, j)].into().abs()))
    };
    let right = magnitudes(right);
    share_columns(result.transpose_mut(), 64, shares, |first, result| {
        let left = magnitudes(left.transpose().subcols(first, result.ncols()));
        matmul(result, Accum::Replace, right.transpose(), left, T::of(1.0), Par::Seq);
    });
}

fn trsm<T: Real + RealField>(claim: Claim, shares: usize) {
    let &Substitute { rows, triangle } = claim.kernel_as();
    // faer solves T X = B, so everything is transposed.
    let triangle = triangle.transposed();
    let (rhs, [square]) = claim.into_matrices::<T, 1>(rows.transposed(), [triangle.square]);
    share_columns(rhs, 32, shares, |_, rhs| {
        let solve = match (triangle.is_lower, triangle.is_unit) {
            (true, true) => triangular_solve::solve_unit_lower_triangular_in_place,
            (true, false) => triangular_solve::solve_lower_triangular_in_place,
            (false, true) => triangular_solve::solve_unit_upper_triangular_in_place,
            (false, false) => triangular_solve::solve_upper_triangular_in_place,
        };
        solve(square, rhs, Par::Seq);
    });
}
