//! Products of a few vectors with each row of a matrix, which go at the speed of the memory.
//!
//! Vectors go in pairs, since refinement has two: the answer and the probe.

use super::share::share_columns;
use crate::devices::heap::Claim;
use faer::MatRef;
use rowband_core::internal::accuracy::dot;
use rowband_core::internal::element::Real;
use rowband_core::internal::kernels::{product::Product, residual::Residual};
use rowband_core::internal::simd::{AHEAD, dispatch, prefetch};
use std::array;

/// The fewest rows for a thread. A band's few rows must give every thread some.
const GRANULE: usize = 8;

/// The sums that are kept apart, so that the compiler can use vector instructions: a cache line of `f32`.
const LANES: usize = 16;

/// The terms of each that are summed on their own first. In one long sum, a substitution's rounding would
/// outgrow that of the factors, and cost steps of refinement.
const BLOCK: usize = 32;

fn row<T>(matrix: MatRef<'_, T>, index: usize) -> &[T] {
    matrix.row(index).try_as_row_major().expect("it is not transposed").as_slice()
}

pub fn residual(claim: Claim, shares: usize) {
    let &Residual { matrix, x, results, is_precise } = claim.kernel_as();
    let (results, [matrix, x]) = claim.into_matrices::<f64, 2>(results, [matrix, x]);
    share_columns(results, GRANULE, shares, |first, mut results| {
        for at in 0..results.ncols() {
            let entries = row(matrix, first + at);
            for top in (0..x.nrows()).step_by(2) {
                let pair = [top, top + 1];
                let b = |vector| results[(vector, at)];
                let x_at = |vector| row(x, vector);
                let found: &[_] = match top + 1 < x.nrows() {
                    true => &dot::residuals(pair.map(b), entries, pair.map(x_at), is_precise),
                    false => &dot::residuals([b(top)], entries, [x_at(top)], is_precise),
                };
                for (vector, &(residual, magnitude)) in (top..).zip(found) {
                    results[(vector, at)] = residual;
                    results[(x.nrows() + vector, at)] = magnitude;
                }
            }
        }
    });
}

/// A product whose right factor is transposed, and whose left one is not.
pub fn inner_products<T: Real>(claim: Claim, shares: usize) {
    let &Product { result, left, right, subtracts, .. } = claim.kernel_as();
    let (result, [x, matrix]) = claim.into_matrices::<T, 2>(result, [left, right.transposed()]);
    let lead = AHEAD.div_ceil(size_of::<T>() * matrix.ncols().max(1));
    share_columns(result, GRANULE, shares, |first, mut result| {
        let count = result.ncols();
        for at in 0..count {
            let [entries, later] =
                [at, (at + lead).min(count - 1)].map(|at| row(matrix, first + at));
            for top in (0..x.nrows()).step_by(2) {
                let found: &[_] = match top + 1 < x.nrows() {
                    true => &dots(entries, [row(x, top), row(x, top + 1)], later),
                    false => &dots(entries, [row(x, top)], later),
                };
                for (vector, &sum) in (top..).zip(found) {
                    result[(vector, at)] = if subtracts { result[(vector, at)] - sum } else { sum };
                }
            }
        }
    });
}

/// `row` times each of `x`. Meanwhile a `later` row is fetched.
fn dots<T: Real, const N: usize>(row: &[T], x: [&[T]; N], later: &[T]) -> [T; N] {
    let (chunks, end) = row.as_chunks::<LANES>();
    let x = x.map(|x| x[..row.len()].as_chunks::<LANES>());
    let sums = dispatch(
        #[inline(always)]
        || {
            let mut totals = [[T::of(0.0); LANES]; N];
            for (block, first) in chunks.chunks(BLOCK).zip((0..).step_by(BLOCK)) {
                let mut sums = [[T::of(0.0); LANES]; N];
                for (chunk, index) in block.iter().zip(first..) {
                    prefetch(later.as_ptr().wrapping_add(index * LANES));
                    for (sums, (x, _)) in sums.iter_mut().zip(x) {
                        let x = x[index];
                        for lane in 0..LANES {
                            sums[lane] = sums[lane] + chunk[lane] * x[lane];
                        }
                    }
                }
                for (total, &sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
                    *total = *total + sum;
                }
            }
            totals
        },
    );
    array::from_fn(|vector| {
        let terms = end.iter().zip(x[vector].1).map(|(&a, &x)| a * x);
        terms.chain(sums[vector]).fold(T::of(0.0), |sum, term| sum + term)
    })
}

#[cfg(test)]
mod tests {
    use super::dots;
    use rowband_core::internal::random::Random;

    #[test]
    fn a_long_row_loses_few_roundoffs() {
        let mut random = Random::new(1);
        let mut draw = || Vec::from_iter((0..65536).map(|_| random.centred() as f32));
        let [mut errors, mut sizes] = [0.0; 2];
        for _ in 0..20 {
            let [row, x] = [draw(), draw()];
            let terms = row.iter().zip(&x).map(|(&a, &x)| f64::from(a) * f64::from(x));
            let [found] = dots(&row, [&x], &row);
            errors += (f64::from(found) - terms.clone().sum::<f64>()).powi(2);
            sizes += terms.map(|term| term * term).sum::<f64>();
        }
        let roundoffs = (errors / sizes).sqrt() / f64::from(f32::EPSILON / 2.0);
        assert!(roundoffs < 6.0, "{roundoffs}");
    }
}
