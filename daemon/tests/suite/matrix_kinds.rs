//! LAPACK's kinds of test matrix, in every precision and strategy.

use crate::common::*;
use crate::{solver::system, wide};
use rowband_core::internal::array::{Array, Dtype};
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::job::{Bands, Options, Strategy};
use rowband_scheduler::report::{Outcome, Status};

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

/// rcond of the equilibrated matrix.
fn true_rcond(a: &[f64], order: usize) -> f64 {
    let scaled = equilibrated(a, order).0;
    let inverse = wide::solve(&scaled, &matrix(order, order, |i, j| f64::from(i == j)).to_f64());
    let norm = |entries: &[f64]| {
        largest(entries.chunks(order).map(|row| row.iter().map(|it| it.abs()).sum()))
    };
    1.0 / (norm(&scaled) * norm(&inverse))
}

fn check_every_kind(order: usize, is_batch: bool, setups: &[Options]) {
    let x = system(order, 2).1.to_f64();
    for part in [Dtype::F64, Dtype::F32] {
        for (name, a, is_regular) in kinds(order, part) {
            let entries = a.with_precision(part).to_f64();
            let b = matrix(order, 2, |i, k| {
                (0..order).map(|j| entries[i * order + j] * x[2 * j + k]).sum()
            });
            let [a, b] = [a, b].map(|array| {
                let lead = if is_batch { &[1][..] } else { &[] };
                array.with_precision(part).reshaped(&[lead, array.shape()].concat())
            });
            let truth = is_regular
                .then(|| (true_rcond(&entries, order), wide::solve(&entries, &b.to_f64())));
            for options in setups {
                let result = solve(&a, &b, options);
                let case = format!("{name} of order {order} in {part:?} with {options:?}");
                let Some((rcond, exact)) = &truth else {
                    assert_eq!(status(&result), Status::Singular, "{case}");
                    continue;
                };
                let Outcome { arrays, report, .. } =
                    result.unwrap_or_else(|error| panic!("{case}: {error}"));
                let figures = report.solve.unwrap();
                let case = format!("{case}: {figures:?}");
                assert!(error_over_bound(&a, &b, &arrays[0]) <= 1.0, "{case}");
                assert!(
                    (0.1..10.0).contains(&(figures.rcond / rcond)),
                    "{case}: rcond is {rcond:e}"
                );
                // b = A x keeps no trace of the unknowns whose columns are tiny.
                let is_easy = *rcond > 1e3 * part.roundoff() && name != "badly scaled columns";
                if report.status == Status::Ok {
                    assert!(
                        wide::error(&arrays[0].to_f64(), exact) <= figures.error_bound,
                        "{case}"
                    );
                    assert!(*rcond > part.roundoff() / 100.0, "{case}");
                } else {
                    assert!(report.status == Status::IllConditioned && !is_easy, "{case}");
                }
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
