//! Reference answers, by Gauss-Jordan elimination in twice the precision of `f64`.

use crate::common::largest;

/// A number as an unevaluated sum.
type Wide = (f64, f64);

fn normalised(high: f64, low: f64) -> Wide {
    (high + low, low - ((high + low) - high))
}

/// c - a b
fn subtract_product(c: Wide, a: Wide, b: Wide) -> Wide {
    let product = a.0 * b.0;
    let sum = c.0 - product;
    let lost = (c.0 - (sum - (sum - c.0))) - (product + (sum - c.0));
    normalised(sum, lost + c.1 - a.0.mul_add(b.0, -product) - a.0 * b.1 - a.1 * b.0)
}

fn divide(a: Wide, b: Wide) -> Wide {
    let rough = a.0 / b.0;
    normalised(rough, subtract_product(a, (rough, 0.0), b).0 / b.0)
}

/// X for a row-major A and B. Each row is first scaled by a power of two.
pub fn solve(a: &[f64], b: &[f64]) -> Vec<f64> {
    let order = a.len().isqrt();
    let augmented = |(a, b): (&[f64], &[f64])| {
        let unit = largest(a.iter().copied()).log2().floor().exp2();
        a.iter().chain(b).map(|entry| (entry / unit, 0.0)).collect()
    };
    let mut rows: Vec<Vec<Wide>> =
        a.chunks(order).zip(b.chunks(b.len() / order)).map(augmented).collect();
    for step in 0..order {
        let best =
            (step..order).max_by(|&i, &j| rows[i][step].0.abs().total_cmp(&rows[j][step].0.abs()));
        rows.swap(step, best.unwrap());
        let pivot: Vec<_> =
            rows[step].iter().map(|&entry| divide(entry, rows[step][step])).collect();
        for row in &mut rows {
            let factor = row[step];
            (step..row.len()).for_each(|j| row[j] = subtract_product(row[j], factor, pivot[j]));
        }
        rows[step] = pivot;
    }
    rows.iter().flat_map(|row| row[order..].iter().map(|entry| entry.0)).collect()
}

/// The error of `x`, relative to the largest entry of the true one.
pub fn error(x: &[f64], truth: &[f64]) -> f64 {
    largest(x.iter().zip(truth).map(|(x, truth)| x - truth)) / largest(truth.iter().copied())
}

/// The largest entry of b - A x.
pub fn residual(a: &[f64], b: &[f64], x: &[f64]) -> f64 {
    largest(a.chunks(x.len()).zip(b).map(|(row, &b)| {
        row.iter()
            .zip(x)
            .fold((b, 0.0), |sum, (&a, &x)| subtract_product(sum, (a, 0.0), (x, 0.0)))
            .0
    }))
}
