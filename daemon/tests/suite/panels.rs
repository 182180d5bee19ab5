//! Sweeps that bands join late: out of core, and while A arrives.

use crate::common::*;
use crate::faults::stand_in_with_lanes;
use rowband_core::internal::array::Array;
use rowband_core::internal::random::Random;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options, Precision, Strategy};
use rowband_scheduler::report::{Method, Outcome, Span, Status, Step};
use rowband_setup::config::DeviceConfig;

fn random_matrix(order: usize, scale: impl Fn(usize, usize) -> f64) -> Array {
    let mut random = Random::new(order as u64);
    let entry = |at| random.centred() * scale(at / order, at % order);
    Array::new(&[order; 2], (0..order * order).map(entry).collect())
}

/// A general matrix, a positive definite one and a complex one, each of about this real order.
fn matrices(order: usize) -> [(Array, Method); 3] {
    let mut random = Random::new(1);
    let entries = (0..order / 2 * (order / 2)).map(|_| [random.centred(), random.centred()]);
    [
        (random_matrix(order, |_, _| 1.0), Method::Lu),
        (matrix(order, order, |i, j| 0.9f64.powi(i.abs_diff(j) as i32)), Method::Cholesky),
        (Array::new(&[order / 2; 2], entries.collect()), Method::Lu),
    ]
}

fn stand_ins(count: usize, memory: usize) -> Engine {
    let devices = (0..count).map(|index| stand_in_with_lanes(index, Vec::new(), memory));
    Engine::new(devices.collect(), Default::default())
}

fn job(a: &Array, options: &Options) -> Job {
    Job::solve(a.clone(), matrix(a.shape()[0], 2, |i, j| (i + j) as f64), options.clone())
}

fn solve(engine: &Engine, a: &Array, options: &Options) -> Outcome {
    let job = job(a, options);
    let outcome = engine.run(&job, &Default::default()).unwrap();
    assert_eq!(outcome.report.status, Status::Ok);
    assert!(
        a.dtype().is_complex() || error_over_bound(a, &job.inputs[1], &outcome.arrays[0]) <= 1.0
    );
    outcome
}

fn codes(outcome: &Outcome) -> Vec<&str> {
    outcome.report.events.iter().map(|event| &*event.code).collect()
}

/// Any band that met a wrong update would make the ladder fall back, or change the estimate.
#[test]
fn factors_that_rest_on_the_host_are_those_of_a_roomy_device() {
    for (a, method) in matrices(438) {
        for (count, memory, look_ahead) in
            [(1, 500_000, 0), (1, 900_000, 1), (2, 620_000, 1), (3, 640_000, 2)]
        {
            let options = Options {
                strategy: Strategy::Sfr,
                precision: Precision::F32,
                look_ahead: Some(look_ahead),
                band_height: Some(32),
                ..Options::default()
            };
            let [cramped, roomy] =
                [memory, 1 << 30].map(|it| solve(&stand_ins(count, it), &a, &options));
            assert_eq!((codes(&cramped), codes(&roomy)), (vec!["out_of_core"], vec![]));
            let [found, expected] = [cramped, roomy].map(|it| it.report.solve.unwrap());
            assert_eq!(found.method, Some(method));
            assert!((0.2..5.0).contains(&(found.rcond / expected.rcond)), "{found:?} {expected:?}");
        }
    }
}

#[test]
fn a_vulkan_device_s_limit_sends_the_factors_to_the_host() {
    if vulkan().is_none() {
        return;
    }
    let engine = open(&[DeviceConfig { memory_mib: Some(1), ..DeviceConfig::plain("vk0") }]);
    let outcome = solve(&engine, &random_matrix(450, |_, _| 1.0), &Options::default());
    assert_eq!(codes(&outcome), ["out_of_core"]);
    assert!(outcome.report.devices[0].share > 0.5, "{:?}", outcome.report.devices);
}

#[test]
fn a_device_with_no_room_for_one_band_is_named() {
    let job = job(&random_matrix(400, |_, _| 1.0), &Options::default());
    let refusal = stand_ins(1, 100 << 10).run(&job, &Default::default()).unwrap_err();
    assert!(
        refusal.code == "no_memory" && refusal.message.contains("vk0 has 100.0 KiB"),
        "{refusal}"
    );
}

/// Whether the first device worked on a band before it scaled its last.
fn starts_early(outcome: &Outcome) -> bool {
    let spans = outcome.trace.timeline(0);
    let is = |step| move |span: &Span| span.label.step == Some(step);
    let first = spans.iter().position(|span| is(Step::Factor)(span) || is(Step::Update)(span));
    first < spans.iter().rposition(is(Step::Equilibrate))
}

/// Each of three devices gets enough bands for an early start.
const ORDER: usize = 421;

fn thin_bands() -> Options {
    Options { strategy: Strategy::Sfr, band_height: Some(32), ..Options::default() }
}

#[test]
fn factoring_starts_before_a_has_arrived_unless_its_columns_need_scales() {
    let power = |index: usize| 2f64.powi(index as i32 % 50 * 4 - 100);
    let [general, positive, _] = matrices(ORDER).map(|it| it.0);
    let mut waiting = thin_bands();
    waiting.experimental.upload_first = true;
    for (a, is_early) in [
        (general, true),
        (positive, true),
        (random_matrix(ORDER, |row, _| power(row)), true),
        (random_matrix(ORDER, |_, column| power(column)), false),
    ] {
        let expected = solve(&stand_ins(1, 1 << 30), &a, &waiting).report.solve.unwrap().rcond;
        for (count, look_ahead) in [(1, None), (2, None), (3, Some(0)), (3, Some(3))] {
            let options = Options { look_ahead, ..thin_bands() };
            let outcome = solve(&stand_ins(count, 1 << 30), &a, &options);
            assert_eq!((starts_early(&outcome), codes(&outcome)), (is_early, vec![]));
            assert!((0.2..5.0).contains(&(outcome.report.solve.unwrap().rcond / expected)));
        }
    }
}

/// A band that was overwritten in its inbox before its last use would change the estimate.
#[test]
fn no_deal_changes_the_factors_of_an_early_start() {
    let random = &mut Random::new(19);
    let mut options = Options { precision: Precision::F64, ..thin_bands() };
    options.experimental.pivot_group = Some(128);
    for (a, _) in &matrices(768)[..2] {
        let expected = solve(&stand_ins(1, 1 << 30), a, &options).report.solve.unwrap().rcond;
        for count in [2, 2, 3, 3, 4] {
            let run = |device| vec![device; 1 + random.below(6 / count + 1)];
            let pattern = Some((0..count).flat_map(run).collect());
            let look_ahead = Some(random.below(8)).filter(|&bands| bands < 3);
            let options = Options { pattern, look_ahead, ..options.clone() };
            let outcome = solve(&stand_ins(count, 1 << 30), a, &options);
            assert!(starts_early(&outcome) && codes(&outcome).is_empty(), "{options:?}");
            let found = outcome.report.solve.unwrap().rcond;
            assert!((found / expected - 1.0).abs() < 1e-6, "{found} for {expected}: {options:?}");
        }
    }
}

#[test]
fn a_team_with_no_room_to_keep_the_first_bands_waits_for_a() {
    let a = random_matrix(ORDER, |_, _| 1.0);
    let outcomes = [1_700_000, 2_500_000].map(|it| solve(&stand_ins(2, it), &a, &thin_bands()));
    assert!(outcomes.iter().all(|outcome| outcome.report.devices.len() == 2));
    assert_eq!(outcomes.each_ref().map(starts_early), [false, true]);
}

/// It looks positive definite, and Cholesky's method breaks down before most of it has set out.
#[test]
fn a_sweep_that_fails_early_still_sees_all_of_a() {
    let entry = |i: usize, j: usize| if i != j && i.max(j) < 3 { -0.9 } else { f64::from(i == j) };
    let outcome = solve(&stand_ins(2, 1 << 30), &matrix(ORDER, ORDER, entry), &thin_bands());
    assert_eq!(codes(&outcome), Vec::<&str>::new());
    assert_eq!(outcome.report.solve.unwrap().method, Some(Method::Lu));
}

/// Every fifth row is sampled, and only the others show that one column dwarfs the rest.
#[test]
fn a_sample_that_misleads_costs_only_time() {
    let a = random_matrix(200, |row, column| if row % 5 != 0 && column == 7 { 1e40 } else { 1.0 });
    solve(&stand_ins(1, 1 << 30), &a, &thin_bands());
}

#[test]
fn a_bad_entry_in_a_late_band_is_named() {
    for (value, code, count) in [
        (f64::NAN, "not_finite", 1),
        (f64::NAN, "not_finite", 3),
        (0.0, "singular", 1),
        (0.0, "singular", 3),
    ] {
        let job = job(
            &random_matrix(ORDER, |row, _| if row == 398 { value } else { 1.0 }),
            &thin_bands(),
        );
        let error = stand_ins(count, 1 << 30).run(&job, &Default::default()).unwrap_err();
        assert!(error.code == code && error.details.row == Some(398), "{error:?}");
    }
}
