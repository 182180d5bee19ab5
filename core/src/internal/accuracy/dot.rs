//! Residuals, on the host.

use crate::internal::simd::{AHEAD, prefetch};
use pulp::{Simd, WithSimd};

/// The terms that a lane sums before they join its total. Long sums of one sign would otherwise lose
/// more than the backward error that is promised.
const BLOCK: usize = 32;

/// Gives `b` - `row` . `x`, and |`row`| . |`x`|. If it `is_precise`, the first is as if computed in
/// twice the precision (Ogita, Rump and Oishi's Dot2).
pub fn residual(b: f64, row: &[f64], x: &[f64], is_precise: bool) -> (f64, f64) {
    residuals([b], row, [x], is_precise)[0]
}

/// The same for several of each, in one pass through the row.
pub fn residuals<const N: usize>(
    b: [f64; N],
    row: &[f64],
    x: [&[f64]; N],
    is_precise: bool,
) -> [(f64, f64); N] {
    pulp::Arch::new().dispatch(Residuals { b, row, x, is_precise })
}

struct Residuals<'a, const N: usize> {
    b: [f64; N],
    row: &'a [f64],
    x: [&'a [f64]; N],
    is_precise: bool,
}

impl<const N: usize> WithSimd for Residuals<'_, N> {
    type Output = [(f64, f64); N];

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> Self::Output {
        let zeros = simd.splat_f64s(0.0);
        let mut all = [Lanes { simd, sums: zeros, lost: zeros, magnitudes: zeros }; N];
        let (row, row_end) = S::as_simd_f64s(self.row);
        let x = self.x.map(S::as_simd_f64s);
        for (first, block) in (0..).step_by(BLOCK).zip(row.chunks(BLOCK)) {
            let lines = block.iter().step_by(64 / size_of::<S::f64s>());
            lines.for_each(|line| prefetch(core::ptr::from_ref(line).wrapping_byte_add(AHEAD)));
            for (lanes, (x, _)) in all.iter_mut().zip(x) {
                lanes.add_block(block, &x[first..], self.is_precise);
            }
        }
        let mut results = [(0.0, 0.0); N];
        for (index, mut lanes) in all.into_iter().enumerate() {
            lanes.add_product(simd.partial_load_f64s(row_end), simd.partial_load_f64s(x[index].1));
            results[index] = lanes.take_from(self.b[index]);
        }
        results
    }
}

/// A sum in each lane of a vector register, with what rounding has taken from it.
#[derive(Clone, Copy)]
struct Lanes<S: Simd> {
    simd: S,
    sums: S::f64s,
    lost: S::f64s,
    magnitudes: S::f64s,
}

impl<S: Simd> Lanes<S> {
    /// As in [`sum_error`].
    #[inline(always)]
    fn add(&mut self, term: S::f64s) {
        let Self { simd, sums: old, .. } = *self;
        self.sums = simd.add_f64s(old, term);
        let added = simd.sub_f64s(self.sums, old);
        let of_old = simd.sub_f64s(old, simd.sub_f64s(self.sums, added));
        self.lost = simd.add_f64s(self.lost, simd.add_f64s(of_old, simd.sub_f64s(term, added)));
    }

    #[inline(always)]
    fn add_product(&mut self, a: S::f64s, x: S::f64s) {
        let simd = self.simd;
        let term = simd.mul_f64s(a, x);
        self.add(term);
        self.lost = simd.add_f64s(self.lost, simd.mul_add_f64s(a, x, simd.neg_f64s(term)));
        self.magnitudes = simd.add_f64s(self.magnitudes, simd.abs_f64s(term));
    }

    #[inline(always)]
    fn add_block(&mut self, row: &[S::f64s], x: &[S::f64s], is_precise: bool) {
        if is_precise {
            for (&a, &x) in row.iter().zip(x) {
                self.add_product(a, x);
            }
            return;
        }
        let simd = self.simd;
        let mut sums = simd.splat_f64s(0.0);
        for (&a, &x) in row.iter().zip(x) {
            let term = simd.mul_f64s(a, x);
            sums = simd.add_f64s(sums, term);
            self.magnitudes = simd.add_f64s(self.magnitudes, simd.abs_f64s(term));
        }
        self.add(sums);
    }

    /// `b` less the sums, and the magnitude.
    #[inline(always)]
    fn take_from(self, b: f64) -> (f64, f64) {
        let mut residual = b;
        let mut lost = -self.simd.reduce_sum_f64s(self.lost);
        for &sum in bytemuck::cast_slice::<_, f64>(&[self.sums]) {
            lost += sum_error(residual, -sum);
            residual -= sum;
        }
        (residual + lost, self.simd.reduce_sum_f64s(self.magnitudes))
    }
}

/// A precise [`residual`] for all rows of a column-major `matrix`. `residuals` starts as b, and `lost` is scratch.
#[inline(always)]
pub fn precise_residuals(
    matrix: &[f64],
    x: &[f64],
    residuals: &mut [f64],
    magnitudes: &mut [f64],
    lost: &mut [f64],
) {
    magnitudes.fill(0.0);
    lost.fill(0.0);
    for (column, &x) in matrix.chunks_exact(x.len()).zip(x) {
        let rows = residuals.iter_mut().zip(&mut *magnitudes).zip(&mut *lost);
        for (((residual, magnitude), lost), &a) in rows.zip(column) {
            *lost += product_error(a, -x) + sum_error(*residual, a * -x);
            *residual += a * -x;
            *magnitude += (a * -x).abs();
        }
    }
    residuals.iter_mut().zip(lost).for_each(|(residual, lost)| *residual += *lost);
}

/// What rounding takes from `a + b` (Knuth's TwoSum).
#[inline(always)]
pub fn sum_error(a: f64, b: f64) -> f64 {
    let added = (a + b) - a;
    (a - ((a + b) - added)) + (b - added)
}

/// What rounding takes from `a * b` (Dekker's TwoProduct, with halves that cannot overflow).
#[inline(always)]
fn product_error(a: f64, b: f64) -> f64 {
    let [a_high, b_high] = [a, b].map(|value| f64::from_bits(value.to_bits() & !0x7ff_ffff));
    let a_low = a - a_high;
    let b_low = b - b_high;
    (a_high * b_high - a * b) + a_high * b_low + a_low * b_high + a_low * b_low
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_precise_residual_survives_cancellation() {
        let tiny = 2f64.powi(-30);
        // (1 + t)(1 - t) = 1 - t^2, which rounds to 1.
        let row = [1.0 + tiny, 1e10, 0.0, 0.0, 0.0, -1e10];
        let x = [1.0 - tiny, 1.0, 0.0, 0.0, 0.0, 1.0];
        assert_eq!(super::residual(1.0, &row, &x, true), (tiny * tiny, 2e10 + 1.0));
        assert_eq!(super::residual(1.0, &row, &x, false), (0.0, 2e10 + 1.0));
    }
}
