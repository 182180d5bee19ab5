//! Many right-hand sides, and batches of large members.

use crate::common::*;
use crate::solver::system;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::random::Random;
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::devices::Cpu;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options, Precision};
use rowband_scheduler::report::{Rung, Status};

const ORDER: usize = 150;
const SIDES: usize = 100;

fn column(matrix: &Array, index: usize) -> Vec<f64> {
    matrix.to_f64().into_iter().skip(index).step_by(matrix.shape()[1]).collect()
}

#[test]
fn a_block_is_as_good_as_its_columns_alone_on_every_rung_and_team() {
    let (a, b) = system(ORDER, SIDES);
    for options in in_every_precision(teams(&["cpu", "vk0", "vk0,vk0,cpu"])) {
        for part in [Dtype::F64, Dtype::F32] {
            let [a, b] = [&a, &b].map(|array| array.with_precision(part));
            let options = Options { band_height: Some(64), ..options.clone() };
            let block = solve_well(&a, &b, &options).report;
            let first = Array::new(&[ORDER], column(&b, 0)).with_precision(part);
            let alone = solve_well(&a, &first, &options).report.solve.unwrap();
            let found = block.solve.as_ref().unwrap();
            let bounds = found.error_bound / alone.error_bound;
            assert!(
                block.events.is_empty() && (0.2..50.0).contains(&bounds),
                "{block:?} {alone:?}"
            );
            assert!((0.01..13.0).contains(&(found.componentwise_error.unwrap() / part.roundoff())));
        }
    }
}

#[test]
fn each_column_of_a_block_is_judged_on_its_own() {
    let a = matrix(ORDER, ORDER, |i, j| [4.0, -1.0, 0.0][i.abs_diff(j).min(2)]);
    let plain = system(ORDER, SIDES).1.to_f64();
    let sizes = [0.0, 1e300, 1e-300, 1e-320];
    let b = matrix(ORDER, SIDES, |i, j| match j {
        0..4 => plain[i * SIDES + j] * sizes[j],
        4 => f64::from(i == 0),
        _ => plain[i * SIDES + j],
    });
    for options in in_every_precision(teams(&["cpu", "vk0"])) {
        let x = solve(&a, &b, &options).unwrap().arrays.remove(0);
        for index in [0, 1, 2, 3, 4, 99] {
            let alone = solve(&a, &Array::new(&[ORDER], column(&b, index)), &options).unwrap();
            let alone = alone.arrays[0].to_f64();
            // The response to an impulse decays to 1e-86, and each entry of it must be right.
            let size = |own: f64| if index == 4 { own } else { largest(alone.clone()) };
            for (found, &expected) in column(&x, index).iter().zip(&alone) {
                assert!((found - expected).abs() <= 1e-12 * size(expected) + 5e-324, "{index}");
            }
        }
        let overflowing = matrix(ORDER, SIDES, |_, j| if j == 50 { 1e308 } else { 1.0 });
        let small = matrix(ORDER, ORDER, |i, j| f64::from(i == j) / 8.0);
        assert_eq!(solve(&small, &overflowing, &options).unwrap_err().code, "out_of_range");
    }
}

#[test]
fn sides_that_do_not_fit_at_once_go_in_slabs() {
    let (a, b) = system(ORDER, 250);
    let complex = |real: &Array| {
        let entries = real.to_f64().into_iter().map(|real| [real, real * real]);
        Array::new(real.shape(), entries.collect())
    };
    for (a, b) in [(a.clone(), b.clone()), (complex(&a), complex(&b))] {
        let mut device = Cpu::default();
        device.info.memory = 20 * a.byte_len();
        let mut options = Options { band_height: Some(64), ..Options::default() };
        options.experimental.profile = true;
        let engine = Engine::new(vec![Box::new(device)], Default::default());
        let outcome = engine.run(&Job::solve(a.clone(), b.clone(), options), &Default::default());
        let outcome = outcome.unwrap();
        assert!(outcome.trace.kernels["survey_sides"].0 > 1);
        let whole = solve(&a, &b, &teams(&["cpu"])[0]).unwrap().arrays[0].to_f64();
        let errors = outcome.arrays[0].to_f64().into_iter().zip(&whole).map(|(x, other)| x - other);
        assert!(largest(errors) < 1e-11 * largest(whole.clone()));
    }
}

/// Its products are deep enough to be made in pieces. Wrong ones would show in the count of steps.
#[test]
fn a_block_that_would_not_fill_a_gpu_takes_few_steps() {
    let (a, b) = system(900, 40);
    for options in teams(&["vk0"]) {
        let options = Options { precision: Precision::F64, band_height: Some(512), ..options };
        assert_eq!(solve_well(&a, &b, &options).report.solve.unwrap().refinement_steps, 1);
    }
}

/// Neither its order nor its right-hand sides make whole tiles. Wrong residuals would cost steps.
#[test]
fn a_device_with_slow_f64_slices_the_early_residuals() {
    let (a, b) = system(300, 130);
    let [plain, sliced] = [None, Some(32)].map(|integer_depth| {
        let mut device = Cpu::default();
        device.info.tensor_tile = Some(16);
        device.info.integer_depth = integer_depth;
        device.info.rates.double /= 100.0;
        let mut options = Options { band_height: Some(128), ..Options::default() };
        options.precision = Precision::F32;
        options.experimental.profile = true;
        let job = Job::solve(a.clone(), b.clone(), options);
        let engine = Engine::new(vec![Box::new(device)], Default::default());
        let outcome = engine.run(&job, &Default::default()).unwrap();
        assert!(error_over_bound(&a, &b, &outcome.arrays[0]) <= 1.0);
        assert_eq!(outcome.trace.kernels.contains_key("slice"), integer_depth.is_some());
        outcome.report.solve.unwrap()
    });
    assert!(sliced.factors == Rung::F32 && sliced.refinement_steps <= plain.refinement_steps + 1);
}

/// B is exact, since A and X are whole numbers. Plain residuals would leave errors of about 1e-8.
#[test]
fn a_poorly_conditioned_block_gets_its_digits_back() {
    let mut random = Random::new(1);
    let mut whole = move || random.below(1 << 20) as f64;
    let first = Vec::from_iter((0..ORDER).map(|_| whole()));
    let a =
        matrix(ORDER, ORDER, |i, j| if i < 2 { first[j] + f64::from(i * j == 1) } else { whole() });
    let x = matrix(ORDER, SIDES, |_, _| whole());
    let [left, right] = [&a, &x].map(Array::to_f64);
    let b = matrix(ORDER, SIDES, |i, j| {
        (0..ORDER).map(|k| left[i * ORDER + k] * right[k * SIDES + j]).sum()
    });
    for options in teams(&["cpu", "vk0", "vk0,cpu"]) {
        let options = Options { precision: Precision::F64, band_height: Some(64), ..options };
        let found = solve_well(&a, &b, &options).arrays[0].to_f64();
        let error = largest(
            found.iter().zip(&right).map(|(found, exact)| found - exact).collect::<Vec<_>>(),
        );
        assert!(error < 1e-12 * largest(right.clone()), "{error} with {options:?}");
    }
}

#[test]
fn an_ill_conditioned_block_goes_down_the_ladder_and_warns() {
    let b = system(ORDER, SIDES).1;
    for options in teams(&["cpu", "vk0"]) {
        let options = Options { precision: Precision::F32, ..options };
        for (condition, status) in [(1e10, Status::Ok), (1e18, Status::IllConditioned)] {
            let recipe = Recipe { condition: Some(condition), ..Recipe::new(ORDER, 2) };
            let report =
                solve(&recipe.make(Kind::Conditioned).unwrap(), &b, &options).unwrap().report;
            assert!(report.status == status && report.solve.unwrap().factors > Rung::F32);
        }
    }
}

#[test]
fn large_members_are_answered_beside_bad_ones() {
    for options in teams(&["cpu", "vk0", "vk0,vk0"]) {
        let recipe = Recipe { count: Some(6), ..Recipe::new(131, 3) };
        let [a, b] = [Kind::Uniform, Kind::Vector].map(|kind| recipe.make(kind).unwrap());
        let sound = solve_well(&a, &b, &options);
        // One by one, they would have had `f32` factors.
        assert_eq!(sound.report.solve.unwrap().factors, Rung::F64);

        // The second member has two equal rows, and the fourth a row that is tiny.
        let mut entries = a.to_f64();
        entries.copy_within(131 * 131..131 * 132, 131 * 140);
        entries[3 * 131 * 131..][..131].iter_mut().for_each(|entry| *entry *= 1e-200);
        let outcome = solve(&Array::new(a.shape(), entries), &b, &options).unwrap();
        let failed = outcome.report.solve.unwrap().failed.unwrap();
        assert_eq!(Vec::from_iter(failed.iter().map(|member| member.index)), [1]);
        assert_eq!(outcome.arrays[0].to_f64()[4 * 131..], sound.arrays[0].to_f64()[4 * 131..]);
    }
}
