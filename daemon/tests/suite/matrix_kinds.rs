//! LAPACK's kinds of test matrix, in every precision and strategy.

use crate::common::*;
use crate::solver::system;
use rowband_core::internal::array::{Array, Dtype};
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::job::{Bands, Options, Strategy};
use rowband_scheduler::report::Status;

/// Each kind's name and matrix, and whether it is regular.
fn kinds(order: usize, part: Dtype) -> Vec<(&'static str, Array, bool)> {
    let conditioned = |condition| {
        Recipe { condition: Some(condition), ..Recipe::new(order, order as u64) }
            .make(Kind::Conditioned)
            .unwrap()
    };
    let base = conditioned(2.0).to_f64();
    let from_base = |change: &dyn Fn(usize, usize, f64) -> f64| {
        matrix(order, order, |i, j| change(i, j, base[i * order + j]))
    };
    let triangle = |keeps: fn(usize, usize) -> bool| {
        from_base(&|i, j, entry| {
            if i == j {
                1.0 + entry.abs()
            } else if keeps(i, j) {
                entry
            } else {
                0.0
            }
        })
    };
    let zero_column = |column| from_base(&|_, j, entry| if j == column { 0.0 } else { entry });
    let extreme = if part == Dtype::F32 { 1e36f64 } else { 1e306 };
    let spread = |index: usize| extreme.powf((index % 7) as f64 / 12.0 - 0.25);
    vec![
        ("diagonal", triangle(|_, _| false), true),
        ("upper triangular", triangle(|i, j| i < j), true),
        ("lower triangular", triangle(|i, j| i > j), true),
        ("condition 2", conditioned(2.0), true),
        ("condition 1e8", conditioned(1e8), true),
        ("condition 1e15", conditioned(1e15), true),
        ("zero first column", zero_column(0), false),
        ("zero middle column", zero_column(order / 2), false),
        ("zero last column", zero_column(order - 1), false),
        ("near underflow", from_base(&|_, _, entry| entry / extreme), true),
        ("near overflow", from_base(&|_, _, entry| entry * extreme), true),
        ("badly scaled rows", from_base(&|i, _, entry| entry * spread(i)), true),
        ("badly scaled columns", from_base(&|_, j, entry| entry * spread(j)), true),
    ]
}

/// rcond of the equilibrated matrix, from a Gauss-Jordan inverse in twice the precision of `f64`.
fn true_rcond(a: &Array) -> f64 {
    type Wide = (f64, f64);
    let normalised = |high: f64, low: f64| (high + low, low - ((high + low) - high));
    let subtract_product = |c: Wide, a: Wide, b: Wide| {
        let (product, sum) = (a.0 * b.0, c.0 - a.0 * b.0);
        let lost = (c.0 - (sum - (sum - c.0))) - (product + (sum - c.0));
        normalised(sum, lost + c.1 - a.0.mul_add(b.0, -product) - a.0 * b.1 - a.1 * b.0)
    };
    let order = a.shape()[0];
    let scaled = equilibrated(&a.to_f64(), order).0;
    let augmented = |(i, row): (usize, &[f64])| {
        row.iter()
            .copied()
            .chain((0..order).map(|j| f64::from(i == j)))
            .map(|entry| (entry, 0.0))
            .collect()
    };
    let mut rows: Vec<Vec<Wide>> = scaled.chunks(order).enumerate().map(augmented).collect();
    for step in 0..order {
        let best = (step..order)
            .max_by(|&i, &j| rows[i][step].0.abs().total_cmp(&rows[j][step].0.abs()))
            .unwrap();
        rows.swap(step, best);
        let pivot = rows[step].clone();
        for (_, row) in rows.iter_mut().enumerate().filter(|row| row.0 != step) {
            let rough = row[step].0 / pivot[step].0;
            let factor = normalised(
                rough,
                subtract_product(row[step], (rough, 0.0), pivot[step]).0 / pivot[step].0,
            );
            row.iter_mut()
                .zip(&pivot)
                .for_each(|(entry, &above)| *entry = subtract_product(*entry, factor, above));
        }
    }
    let inverse_norm =
        largest(rows.iter().enumerate().map(|(i, row)| {
            row[order..].iter().map(|entry| entry.0.abs()).sum::<f64>() / row[i].0
        }));
    1.0 / (inverse_norm
        * largest(scaled.chunks(order).map(|row| row.iter().map(|entry| entry.abs()).sum())))
}

fn check_every_kind(order: usize, is_batch: bool, setups: &[Options]) {
    for (part, roundoff) in [(Dtype::F64, 2f64.powi(-53)), (Dtype::F32, 2f64.powi(-24))] {
        for (name, a, is_regular) in kinds(order, part) {
            let (a, x) = (a.with_precision(part), system(order, 2).1.to_f64());
            let (entries, truth) = (a.to_f64(), if is_regular { true_rcond(&a) } else { 0.0 });
            let b = matrix(order, 2, |i, side| {
                (0..order).map(|j| entries[i * order + j] * x[2 * j + side]).sum()
            })
            .with_precision(part);
            let [a, b] = [a, b].map(|array| {
                if is_batch { array.reshaped(&[&[1], array.shape()].concat()) } else { array }
            });
            for options in setups {
                let (result, case) = (
                    solve(&a, &b, options),
                    format!("{name} of order {order} in {part:?} with {options:?}"),
                );
                if !is_regular {
                    assert_eq!(status(&result), Status::Singular, "{case}");
                    continue;
                }
                let outcome = result.unwrap_or_else(|error| panic!("{case}: {error}"));
                let (ratio, rcond) = (
                    error_over_bound(&a, &b, &outcome.arrays[0]),
                    outcome.report.solve.unwrap().rcond,
                );
                assert!(ratio <= 1.0, "{case}: the backward error is {ratio} of its bound");
                assert!(
                    (0.1..10.0).contains(&(rcond / truth)),
                    "{case}: rcond is {rcond:e}, not {truth:e}"
                );
                assert_eq!(
                    outcome.report.status,
                    if rcond >= roundoff { Status::Ok } else { Status::IllConditioned },
                    "{case}"
                );
            }
        }
    }
}

#[test]
fn on_one_device() {
    let banded = |options| Options { band_height: Some(128), ..options };
    let setups: Vec<_> =
        in_every_precision(teams(&["cpu", "vk0"])).into_iter().map(banded).collect();
    [5, 50, 135].into_iter().for_each(|order| check_every_kind(order, false, &setups));
}

#[test]
fn under_every_strategy() {
    let mut setups = Vec::new();
    for team in in_every_precision(teams(&["vk0,cpu"])) {
        let options = |strategy| Options {
            strategy,
            bands: Some(Bands::Equal),
            band_height: Some(32),
            ..team.clone()
        };
        setups
            .extend([Strategy::Auto, Strategy::Single, Strategy::Sfr, Strategy::Afr].map(options));
    }
    check_every_kind(70, false, &setups);
    check_every_kind(12, true, &setups);
}

#[test]
fn in_batches() {
    [3, 30, 40]
        .into_iter()
        .for_each(|order| check_every_kind(order, true, &teams(&["cpu", "vk0"])));
}
