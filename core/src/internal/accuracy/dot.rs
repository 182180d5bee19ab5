//! Residuals, on the host.

use crate::internal::simd::vectorised;

/// The terms that are summed before they join the total. Long sums of one sign would otherwise lose
/// more than the backward error that is promised.
const BLOCK: usize = 128;

/// Gives `b` - `row` . `x`, and |`row`| . |`x`|. If it `is_precise`, the first is as if computed in
/// twice the precision (Ogita, Rump and Oishi's Dot2).
pub fn residual(b: f64, row: &[f64], x: &[f64], is_precise: bool) -> (f64, f64) {
    vectorised!(if is_precise { precise(b, row, x) } else { plain(b, row, x) })
}

/// Sums are kept apart in lanes, so that the compiler can use vector instructions.
#[inline(always)]
fn plain(b: f64, row: &[f64], x: &[f64]) -> (f64, f64) {
    const LANES: usize = 4;
    let mut residual = b;
    let mut error = 0.0;
    let mut magnitudes = [0.0; LANES];
    for (row, x) in row.chunks(BLOCK).zip(x.chunks(BLOCK)) {
        let mut sums = [0.0; LANES];
        let mut add = |lane: usize, term: f64| {
            sums[lane] += term;
            magnitudes[lane] += term.abs();
        };
        let (row, row_end) = row.as_chunks::<LANES>();
        let (x, x_end) = x.as_chunks::<LANES>();
        for (a, x) in row.iter().zip(x) {
            (0..LANES).for_each(|lane| add(lane, a[lane] * x[lane]));
        }
        row_end.iter().zip(x_end).for_each(|(a, x)| add(0, a * x));
        for sum in sums {
            error += sum_error(residual, -sum);
            residual -= sum;
        }
    }
    (residual + error, magnitudes.iter().sum())
}

#[inline(always)]
fn precise(b: f64, row: &[f64], x: &[f64]) -> (f64, f64) {
    const LANES: usize = 16;
    let mut sums = [0.0; LANES];
    let mut lost = [0.0; LANES];
    let mut magnitudes = [0.0; LANES];
    for (row, x) in row.chunks(LANES).zip(x.chunks(LANES)) {
        for (lane, (&a, &x)) in row.iter().zip(x).enumerate() {
            lost[lane] += product_error(a, x) + sum_error(sums[lane], a * x);
            sums[lane] += a * x;
            magnitudes[lane] += (a * x).abs();
        }
    }
    let mut residual = b;
    let mut error = 0.0;
    for (sum, lost) in sums.into_iter().zip(lost).take(row.len()) {
        error += sum_error(residual, -sum) - lost;
        residual -= sum;
    }
    (residual + error, magnitudes.iter().sum())
}

/// The same for all rows of a column-major `matrix`. `residuals` starts as b, and `lost` is scratch.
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
