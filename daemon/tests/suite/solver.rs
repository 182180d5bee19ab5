//! Whole solves, at sizes around every block boundary and on every kind of team.

use crate::common::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::random::Random;
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::job::{Bands, Dealing, Job, Options, Precision, Strategy};
use rowband_scheduler::linalg::Factored;
use rowband_scheduler::report::{Outcome, Rung, Status};
use rowband_scheduler::runtime::Control;
use rowband_setup::config::DeviceConfig;
use std::sync::Arc;

pub fn system(order: usize, sides: usize) -> (Array, Array) {
    let mut random = Random::new(sides as u64);
    (
        Recipe::new(order, 1).make(Kind::Uniform).unwrap(),
        matrix(order, sides, |_, _| random.centred()),
    )
}

pub fn rung(outcome: &Outcome) -> Rung {
    outcome.report.solve.as_ref().unwrap().factors
}

#[test]
fn each_rung_answers_without_falling_back() {
    for options in in_every_precision(teams(&["cpu", "vk0"])) {
        for (order, sides) in [(1, 1), (31, 2), (32, 1), (33, 5), (127, 1), (129, 70), (300, 3)] {
            let (a, b) = system(order, sides);
            let outcome =
                solve_well(&a, &b, &Options { band_height: Some(128), ..options.clone() });
            assert_eq!(outcome.report.events, [], "{order}, {options:?}");
            let splits = options.devices == ["vk0"]
                && vulkan().unwrap().tensor_tile.is_some()
                && order > 128;
            match options.precision {
                Precision::Auto => {}
                Precision::Mixed if splits => assert_eq!(rung(&outcome), Rung::SplitF16),
                Precision::Mixed | Precision::F32 => assert_eq!(rung(&outcome), Rung::F32),
                Precision::F64 => assert_eq!(rung(&outcome), Rung::F64),
            }
        }
    }
}

#[test]
fn sliced_factors_take_over_where_the_split_fails() {
    if vulkan().is_none_or(|info| info.tensor_tile.and(info.integer_depth).is_none()) {
        return;
    }
    let b = system(300, 1).1;
    for options in teams(&["vk0", "vk0,cpu"]) {
        let options = Options { band_height: Some(128), precision: Precision::Mixed, ..options };
        for (condition, expected) in [(1e10, Rung::Sliced), (1e15, Rung::F64)] {
            let recipe = Recipe { condition: Some(condition), ..Recipe::new(300, 2) };
            let a = recipe.make(Kind::Conditioned).unwrap();
            let job = Job::solve(a.clone(), b.clone(), options.clone());
            let outcome = ENGINE.run(&job, &Arc::default()).unwrap();
            assert!(error_over_bound(&a, &b, &outcome.arrays[0]) <= 1.0);
            assert_eq!(rung(&outcome), expected, "{:?}", outcome.report);
        }
    }
}

/// Sound factors gain four digits a step or more, so poor ones would show in the count.
#[test]
fn refinement_takes_few_steps() {
    let (a, b) = system(400, 1);
    for options in in_every_precision(teams(&["cpu", "vk0", "vk0,cpu"])) {
        let outcome = solve_well(&a, &b, &Options { band_height: Some(128), ..options });
        let most = if rung(&outcome) == Rung::F64 { 2 } else { 4 };
        assert!(
            outcome.report.solve.as_ref().unwrap().refinement_steps <= most,
            "{:?}",
            outcome.report
        );
    }
}

/// Its rows sum to so nearly zero that `f32` cannot tell.
#[test]
fn one_singular_value_that_f32_misses_needs_no_new_factors() {
    const ORDER: usize = 4096;
    let (a, b) = system(ORDER, 1);
    let mut entries = a.to_f64();
    for row in entries.chunks_mut(ORDER) {
        let mean = row.iter().sum::<f64>() / ORDER as f64;
        row.iter_mut().for_each(|entry| *entry -= (1.0 - 1e-6) * mean);
    }
    let a = Array::new(a.shape(), entries);
    let [single, double] = [Precision::F32, Precision::F64].map(|precision| {
        solve_well(&a, &b, &Options { precision, ..teams(&["cpu"]).remove(0) })
            .report
            .solve
            .unwrap()
    });
    assert_eq!(single.factors, Rung::F32);
    assert!((0.5..2.0).contains(&(single.rcond / double.rcond)), "{single:?} {double:?}");
    assert!(single.error_bound >= double.error_bound, "{single:?} {double:?}");
}

#[test]
fn a_large_random_f32_system_does_not_warn() {
    let (a, b) = system(4096, 1);
    let [a, b] = [a, b].map(|array| array.with_precision(Dtype::F32));
    let report = solve_well(&a, &b, &teams(&["cpu"])[0]).report;
    assert!(report.warnings.is_empty(), "{report:?}");
}

#[test]
fn tall_bands_and_three_round_tournaments_work() {
    let (a, b) = system(700, 1);
    for mut options in teams(&["cpu", "vk0"]) {
        // The taller band holds the whole system, as it does by default on a GPU.
        for height in [512, 1024] {
            (options.band_height, options.precision, options.experimental.pivot_group) =
                (Some(height), Precision::Mixed, Some(128));
            assert_eq!(solve_well(&a, &b, &options).report.events, []);
        }
    }
}

#[test]
fn every_team_and_map_of_bands_gives_the_answer() {
    for team in teams(&["vk0", "vk0,vk0", "vk0,vk0,vk0", "vk0,vk0,vk0,vk0", "vk0,cpu"]) {
        for bands in [Bands::Equal, Bands::Weighted, Bands::Adaptive, Bands::Interleaved] {
            // The small system has fewer bands than most teams have devices.
            for (order, precision) in [(200, Precision::F32), (50, Precision::F64)] {
                let options = Options {
                    bands: Some(bands),
                    band_height: Some(32),
                    precision,
                    ..team.clone()
                };
                let (a, b) = system(order, 2);
                let report = solve_well(&a, &b, &options).report;
                assert_eq!(report.events, []);
                if bands == Bands::Equal {
                    assert_eq!(report.devices.len(), team.devices.len().min(order.div_ceil(32)));
                }
            }
        }
        let (a, b) = system(400, 1);
        let options = Options {
            bands: Some(Bands::Interleaved),
            band_height: Some(128),
            precision: Precision::Mixed,
            ..team
        };
        assert_eq!(solve_well(&a, &b, &options).report.events, []);
    }
}

#[test]
fn twenty_repeats_give_identical_bits() {
    for options in teams(&["vk0"]) {
        let is_hardware = vulkan().unwrap().kind == rowband_core::internal::device::DeviceKind::Gpu;
        let (a, b) = system(if is_hardware { 9000 } else { 160 }, 1);
        let options = Options { precision: Precision::Mixed, ..options };
        let first = solve_well(&a, &b, &options);
        for _ in 0..20 {
            let again = solve(&a, &b, &options).unwrap();
            assert!(again.arrays == first.arrays && again.report.solve == first.report.solve);
        }
    }
}

#[test]
fn more_right_hand_sides_than_one_pass_takes() {
    let (a, b) = system(70, 1030);
    teams(&["cpu", "vk0"]).iter().for_each(|options| drop(solve_well(&a, &b, options)));
}

#[test]
fn the_answer_has_the_inputs_type() {
    for options in teams(&["cpu", "vk0"]) {
        for order in [5, 90] {
            let (a, b) = system(order, 2);
            let (narrow_a, narrow_b) = (a.with_precision(Dtype::F32), b.with_precision(Dtype::F32));
            assert_eq!(solve_well(&narrow_a, &narrow_b, &options).arrays[0].dtype(), Dtype::F32);
            assert_eq!(solve_well(&narrow_a, &b, &options).arrays[0].dtype(), Dtype::F64);
        }
    }
}

#[test]
fn a_device_without_f64_leaves_that_to_the_host() {
    if vulkan().is_none() {
        return;
    }
    let engine = open(&[DeviceConfig { f64: false, ..DeviceConfig::plain("vk0") }]);
    for (condition, expected) in [(1e2, Rung::F32), (1e12, Rung::F64)] {
        let (a, b) = (
            Recipe { condition: Some(condition), ..Recipe::new(100, 2) }
                .make(Kind::Conditioned)
                .unwrap(),
            system(100, 1).1,
        );
        let outcome = engine
            .run(&Job::solve(a.clone(), b.clone(), Options::default()), &Arc::default())
            .unwrap();
        assert!(error_over_bound(&a, &b, &outcome.arrays[0]) <= 1.0);
        assert_eq!((rung(&outcome), outcome.report.devices.len()), (expected, 2));
    }
}

#[test]
fn two_devices_pool_their_memory() {
    if vulkan().is_none() {
        return;
    }
    let capped = DeviceConfig { memory_mib: Some(2), ..DeviceConfig::plain("vk0") };
    let (a, b) = system(700, 1);
    let job =
        Job::solve(a.clone(), b.clone(), Options { band_height: Some(32), ..Options::default() });
    let alone = open(std::slice::from_ref(&capped)).run(&job, &Arc::default()).unwrap();
    assert_eq!(alone.report.events[0].code, "out_of_core");
    let outcome = open(&[capped.clone(), capped]).run(&job, &Arc::default()).unwrap();
    assert!(error_over_bound(&a, &b, &outcome.arrays[0]) <= 1.0);
    assert_eq!(outcome.report.devices.iter().filter(|device| device.id == "vk0").count(), 2);
    assert_eq!(outcome.report.events, []);
}

#[test]
fn batches_under_every_strategy() {
    for team in teams(&["cpu", "vk0", "vk0,vk0", "vk0,vk0,vk0", "vk0,vk0,vk0,vk0", "vk0,cpu"]) {
        for (strategy, dealing) in [
            (Strategy::Auto, Dealing::FirstFree),
            (Strategy::Single, Dealing::FirstFree),
            (Strategy::Sfr, Dealing::FirstFree),
            (Strategy::Afr, Dealing::FirstFree),
            (Strategy::Afr, Dealing::RoundRobin),
        ] {
            for (count, order) in [(1, 7), (131, 7), (2, 130)] {
                let recipe = Recipe { count: Some(count), ..Recipe::new(order, 3) };
                let (a, b) =
                    (recipe.make(Kind::Uniform).unwrap(), recipe.make(Kind::Vector).unwrap());
                let report =
                    solve_well(&a, &b, &Options { strategy, dealing, ..team.clone() }).report;
                assert_eq!(report.solve.unwrap().failed, Some(Vec::new()));
                if dealing == Dealing::RoundRobin {
                    assert_eq!(report.devices.len(), team.devices.len().min(count));
                }
            }
        }
    }
}

#[test]
fn complex_systems_in_both_precisions() {
    let complex = |random: &mut Random, shape: &[usize], is_real: bool| {
        let values: Vec<_> = (0..shape.iter().product())
            .map(|_| [0, 1].map(|_| random.below(19) as f64 - 9.0))
            .collect();
        if is_real {
            Array::new(shape, values.iter().map(|value| value[0]).collect())
        } else {
            Array::new(shape, values)
        }
    };
    let at = |array: &Array, index: usize| {
        if array.dtype().is_complex() {
            array.values::<[f64; 2]>()[index]
        } else {
            [array.values::<f64>()[index], 0.0]
        }
    };
    for options in teams(&["cpu", "vk0"]) {
        for (count, order, is_a_real) in [
            (None, 3, false),
            (None, 50, false),
            (None, 70, true),
            (Some(5), 4, false),
            (Some(3), 6, true),
        ] {
            let (mut random, lead) = (Random::new(4), count.as_slice());
            let (a, x) = (
                complex(&mut random, &[lead, &[order, order]].concat(), is_a_real),
                complex(&mut random, &[lead, &[order, 3]].concat(), false),
            );
            let product = |index: usize| {
                let (row, first) = (index / 3, index / 3 / order * order);
                let terms = (0..order)
                    .map(|k| (at(&a, row * order + k), at(&x, (first + k) * 3 + index % 3)));
                terms.fold([0.0; 2], |sum, (a, x)| {
                    [sum[0] + a[0] * x[0] - a[1] * x[1], sum[1] + a[0] * x[1] + a[1] * x[0]]
                })
            };
            let b = Array::new(x.shape(), (0..x.len()).map(product).collect());
            for (part, tolerance) in [(Dtype::F64, 1e-11), (Dtype::F32, 1e-6)] {
                let found = solve(&a.with_precision(part), &b.with_precision(part), &options)
                    .unwrap()
                    .arrays
                    .remove(0);
                assert_eq!(
                    (found.dtype(), found.shape()),
                    (x.with_precision(part).dtype(), x.shape())
                );
                assert!(
                    largest(found.to_f64().iter().zip(x.to_f64()).map(|(found, x)| found - x))
                        < tolerance
                );
            }
        }
        let (i, real_b) =
            (Array::new(&[1, 1], vec![[0.0, 1.0f64]]), Array::new(&[1, 2], vec![2.0, 3.0f64]));
        assert_eq!(
            solve(&i, &real_b, &options).unwrap().arrays[0].to_f64(),
            [0.0, -2.0, 0.0, -3.0]
        );
    }
}

#[test]
fn kept_factors_serve_many_solves_and_free_their_memory() {
    for options in teams(&["cpu", "vk0"]) {
        let (engine, a) = (open(&[DeviceConfig::plain(&options.devices[0])]), system(150, 1).0);
        let context = || engine.context(&options, &Arc::default()).unwrap();
        let (mut factored, outcome) = Factored::new(context(), &a, Default::default()).unwrap();
        assert!(outcome.report.status == Status::Ok && engine.loads()[0].reserved > 0);
        for sides in [1, 6] {
            let b = system(150, sides).1;
            assert!(
                error_over_bound(&a, &b, &factored.solve(context(), &b).unwrap().arrays[0]) <= 1.0
            );
        }
        drop(factored);
        assert_eq!(engine.loads()[0].reserved, 0);
    }
}

#[test]
fn a_cancelled_solve_stops_and_frees_its_memory() {
    let (engine, (a, b)) = (open(&[DeviceConfig::plain("cpu")]), system(600, 1));
    let control = Arc::new_cyclic(|control: &std::sync::Weak<Control>| {
        let control = control.clone();
        Control::with_progress(move |_| control.upgrade().unwrap().cancel())
    });
    assert_eq!(
        engine.run(&Job::solve(a, b, Options::default()), &control).unwrap_err().code,
        "cancelled"
    );
    assert_eq!(engine.loads()[0].reserved, 0);
}

/// In a common pool of threads, two devices that download into one result would deadlock.
#[test]
fn two_devices_fill_one_large_result() {
    let engine = open(&["cpu", "cpu"].map(DeviceConfig::plain));
    let (column, row) = (matrix(4096, 1, |i, _| i as f64), matrix(1, 2048, |_, j| j as f64));
    let options =
        Options { strategy: Strategy::Sfr, bands: Some(Bands::Interleaved), ..Options::default() };
    let job = Job { operation: "matmul".into(), ..Job::solve(column, row, options) };
    let expected = matrix(4096, 2048, |i, j| (i * j) as f64);
    for _ in 0..10 {
        assert!(engine.run(&job, &Arc::default()).unwrap().arrays[0] == expected);
    }
}
