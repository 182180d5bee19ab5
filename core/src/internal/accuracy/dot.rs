//! Residuals, on the host.

use pulp::{Simd, WithSimd};

/// The terms that a lane sums before they join its total. Long sums of one sign would otherwise lose
/// more than the backward error that is promised.
const BLOCK: usize = 32;

/// Gives `b` - `row` . `x`, and |`row`| . |`x`|. If it `is_precise`, the first is as if computed in
/// twice the precision (Ogita, Rump and Oishi's Dot2).
pub fn residual(b: f64, row: &[f64], x: &[f64], is_precise: bool) -> (f64, f64) {
    pulp::Arch::new().dispatch(Residual { b, row, x, is_precise })
}

struct Residual<'a> {
    b: f64,
    row: &'a [f64],
    x: &'a [f64],
    is_precise: bool,
}

impl WithSimd for Residual<'_> {
    type Output = (f64, f64);

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> (f64, f64) {
        let zeros = simd.splat_f64s(0.0);
        let mut lanes = Lanes { simd, sums: zeros, lost: zeros, magnitudes: zeros };
        let (row, row_end) = S::as_simd_f64s(self.row);
        let (x, x_end) = S::as_simd_f64s(self.x);
        if self.is_precise {
            for (&a, &x) in row.iter().zip(x) {
                lanes.add_product(a, x);
            }
        } else {
            for (row, x) in row.chunks(BLOCK).zip(x.chunks(BLOCK)) {
                lanes.add_block(row, x);
            }
        }
        lanes.add_product(simd.partial_load_f64s(row_end), simd.partial_load_f64s(x_end));

        let mut residual = self.b;
        let mut lost = -simd.reduce_sum_f64s(lanes.lost);
        for &sum in bytemuck::cast_slice::<_, f64>(&[lanes.sums]) {
            lost += sum_error(residual, -sum);
            residual -= sum;
        }
        (residual + lost, simd.reduce_sum_f64s(lanes.magnitudes))
    }
}

/// A sum in each lane of a vector register, with what rounding has taken from it.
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
    fn add_block(&mut self, row: &[S::f64s], x: &[S::f64s]) {
        let simd = self.simd;
        let mut sums = simd.splat_f64s(0.0);
        for (&a, &x) in row.iter().zip(x) {
            let term = simd.mul_f64s(a, x);
            sums = simd.add_f64s(sums, term);
            self.magnitudes = simd.add_f64s(self.magnitudes, simd.abs_f64s(term));
        }
        self.add(sums);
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
