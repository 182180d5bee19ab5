//! The fields of a config that say which device gets what. Each schedule is read from the trace.

use crate::common::*;
use crate::solver::system;
use rowband_core::internal::array::Array;
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::Job;
use rowband_scheduler::report::{Outcome, Phase, Span, Status, Step};
use rowband_scheduler::routines;
use rowband_setup::config::{Config, DeviceConfig};
use rowband_setup::document::from_ron;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

static CPUS: LazyLock<Engine> = LazyLock::new(|| open(&["cpu"; 7].map(DeviceConfig::plain)));

/// Runs a job on the first so many of seven devices, under these fields of a config.
fn run(job: &Job, devices: usize, fields: &str) -> Outcome {
    let mut options = from_ron::<Config>(&format!("({fields})")).unwrap().options();
    options.devices = vec!["cpu".into(); devices];
    let outcome = CPUS.run(&Job { options, ..job.clone() }, &Default::default()).unwrap();
    assert!(outcome.report.status == Status::Ok && outcome.report.events.is_empty(), "{fields}");
    if job.operation == Job::SOLVE {
        assert!(error_over_bound(&job.inputs[0], &job.inputs[1], &outcome.arrays[0]) <= 1.0);
    }
    outcome
}

/// The devices that computed for each key, in the order of the keys, as in `0 1 23`.
fn owners<K: Ord>(outcome: &Outcome, key: impl Fn(&Span) -> Option<K>) -> String {
    let mut owners = BTreeMap::<_, BTreeSet<_>>::new();
    for span in outcome.trace.spans.iter().filter(|span| span.work > 0.0) {
        key(span).map(|key| owners.entry(key).or_default().insert(span.device.to_string()));
    }
    Vec::from_iter(owners.into_values().map(String::from_iter)).join(" ")
}

fn of_factors(span: &Span) -> Option<usize> {
    span.label.band.filter(|_| span.label.step == Some(Step::Factor))
}

/// A general system and a positive definite one, of eight bands of 32 rows.
fn systems() -> [Job; 2] {
    let (a, b) = system(256, 2);
    let positive = matrix(256, 256, |i, j| 0.9f64.powi(i.abs_diff(j) as i32));
    [a, positive].map(|a| Job::solve(a, b.clone(), Default::default()))
}

fn batch(count: usize, size: usize) -> Job {
    let recipe = Recipe { count: Some(count), ..Recipe::new(size, 1) };
    let [a, b] = [Kind::Uniform, Kind::Vector].map(|kind| recipe.make(kind).unwrap());
    Job::solve(a, b, Default::default())
}

fn example(name: &str, size: usize) -> Job {
    routines::find(name).unwrap().example_job(size, 1)
}

#[test]
fn a_solve_s_bands_go_where_the_config_says() {
    for (devices, fields, expected) in [
        (2, "pattern: [0, 1, 1, 0]", "0 1 1 0 0 1 1 0"),
        (3, "pattern: [2, 2, 0]", "2 2 0 2 2 0 2 2"),
        (2, "weights: [3.0, 1.0]", "0 0 1 0 0 0 1 0"),
        (2, "weights: [5, 16], bands: weighted", "0 0 0 1 1 1 1 1"),
        (2, "weights: [16, 5], bands: weighted", "1 1 1 0 0 0 0 0"),
        (2, "tail: (bands: 4, device: 0)", "0 1 0 1 0 0 0 0"),
        (2, "tail: (bands: 2, device: 0), bands: equal", "0 0 0 1 1 1 0 0"),
        (2, "tail: (bands: 99, device: 1)", "1 1 1 1 1 1 1 1"),
        (3, "pattern: [0, 1], tail: (bands: 3, device: 2)", "0 1 0 1 0 2 2 2"),
    ] {
        for job in systems() {
            let outcome = run(&job, devices, &format!("band_height: 32, {fields}"));
            assert_eq!(owners(&outcome, of_factors), expected, "{fields}");
        }
    }
}

#[test]
fn look_ahead_is_the_bands_factored_before_an_update_is_done() {
    for job in systems() {
        for ahead in 0..5 {
            let fields =
                format!("band_height: 32, pattern: [0, 0, 0, 0, 0, 0, 0, 1], look_ahead: {ahead}");
            let mut spans = run(&job, 2, &fields).trace.timeline(0);
            let is_first_update =
                |span: &Span| (span.label.step, span.label.band) == (Some(Step::Update), Some(0));
            spans.truncate(spans.iter().rposition(is_first_update).unwrap());
            assert_eq!(spans.iter().filter_map(of_factors).max(), Some(ahead));
        }
    }
}

/// Each band gets the same updates in the same order, whoever owns it and however late they come.
#[test]
fn no_schedule_changes_the_factors() {
    for job in systems() {
        let quality = |outcome: Outcome| outcome.report.solve.unwrap().rcond;
        let expected = quality(run(&job, 1, "band_height: 32"));
        for pattern in ["[0]", "[0, 1, 2]", "[0, 0, 1, 2, 1]", "[2, 1, 1, 1, 0]"] {
            for ahead in [0, 1, 2, 3, 16] {
                let fields = format!("band_height: 32, pattern: {pattern}, look_ahead: {ahead}");
                let found = quality(run(&job, 3, &fields));
                assert!((found / expected - 1.0).abs() < 1e-4, "{fields}: {found} for {expected}");
            }
        }
    }
}

/// With pivots from a window, devices also share the passes through U. A block that was missed there, or
/// taken twice, would spoil the estimate or make the ladder fall back.
#[test]
fn no_schedule_changes_a_solve_with_the_factors() {
    let (a, b) = system(640, 1);
    let job = Job::solve(a, b, Default::default());
    let quality = |pattern| {
        let fields = format!(
            "band_height: 32, pattern: {pattern}, precision: f64, experimental: (pivot_group: 128)"
        );
        run(&job, 7, &fields).report.solve.unwrap().rcond
    };
    let alone = quality("[0]");
    for shared in
        ["[0, 1, 1, 2]", "[0, 1, 2, 3, 4, 5, 6]", "[1, 1, 0, 2, 0, 3, 4, 4, 5]"].map(quality)
    {
        assert!((shared / alone - 1.0).abs() < 1e-6, "{shared} for {alone}");
    }
}

#[test]
fn a_batch_s_members_go_where_the_config_says() {
    for job in [batch(6, 8), batch(6, 130)] {
        for (fields, expected) in [
            ("pattern: [1, 1, 0]", "1 1 0 1 1 0"),
            ("strategy: afr, weights: [2.0, 1.0]", "0 1 0 0 1 0"),
            ("tail: (bands: 3, device: 1)", "0 1 0 1 1 1"),
        ] {
            assert_eq!(
                owners(&run(&job, 2, fields), |span| span.label.frame),
                expected,
                "{fields}"
            );
        }
    }
}

#[test]
fn teams_take_frames_in_turn_and_split_each() {
    let film =
        |name| Job { inputs: vec![example(name, 40).inputs[0].clone(); 3], ..example(name, 40) };
    let mut drawn = example("raster", 40);
    drawn.parameters = drawn.parameters.with("frames", 3);
    for job in [batch(3, 130), film("blur"), film("grey"), drawn] {
        let outcome = run(&job, 4, "teams: 2, band_height: 32");
        assert_eq!(owners(&outcome, |span| span.label.frame), "01 23 01", "{}", job.operation);
        if job.operation != Job::SOLVE {
            assert_eq!(outcome.arrays[0].bytes(), run(&job, 1, "").arrays[0].bytes());
        }
    }
    // Small systems cannot be split, so a team's frame is one for each of its devices.
    let outcome = run(&batch(6, 8), 4, "teams: 2");
    assert_eq!(owners(&outcome, |span| span.label.frame), "0 1 2 3 0 1");
}

#[test]
fn an_operation_s_rows_go_where_the_config_says() {
    let job = Job {
        inputs: vec![Array::new(&[128, 9], (0..128 * 9).map(|at| (at * 7) as u8).collect())],
        ..example("blur", 8)
    };
    let alone = run(&job, 1, "");
    for (fields, expected, first_share) in [
        ("pattern: [1, 1, 0]", "1 1 0 1", 0.25),
        ("weights: [3.0, 1.0]", "0 1", 0.75),
        ("weights: [1.0, 3.0], bands: interleaved", "1 0 1 1", 0.25),
        ("tail: (bands: 2, device: 1)", "0 1 1 1", 0.25),
        ("tail: (bands: 2, device: 0), bands: equal", "0 1 0 0", 0.75),
    ] {
        let outcome = run(&job, 2, &format!("band_height: 32, {fields}"));
        assert_eq!(owners(&outcome, |span| span.label.band), expected, "{fields}");
        assert!((outcome.report.devices[0].share - first_share).abs() < 0.01, "{fields}");
        assert_eq!(outcome.arrays[0].bytes(), alone.arrays[0].bytes());
    }
    let moved = run(&example("md", 8), 2, "weights: [3.0, 1.0]").report.devices;
    assert!(moved[0].share > 2.0 * moved[1].share, "{moved:?}");
}

#[test]
fn each_fixed_map_can_be_written_with_these_fields() {
    let [solve, _] = systems();
    let lists = |outcome: Outcome| {
        let list = |span: Span| (span.label, span.phase == Phase::Compute, span.work);
        [0, 1].map(|device| Vec::from_iter(outcome.trace.timeline(device).into_iter().map(list)))
    };
    for (job, built_in, own) in [
        (&solve, "sfr, bands: interleaved", "pattern: [0, 1]"),
        (&solve, "sfr, bands: equal", "pattern: [0, 0, 0, 0, 1, 1, 1, 1]"),
        (&solve, "sfr, bands: weighted", "weights: [1.0, 1.0], bands: weighted"),
        (&solve, "single", "pattern: [0], look_ahead: 0"),
        (&example("blur", 200), "sfr, bands: interleaved", "pattern: [0, 1]"),
        (&example("blur", 200), "sfr, bands: equal", "weights: [1.0, 1.0]"),
        (&example("blur", 200), "sfr, bands: weighted", "weights: [1.0, 1.0]"),
        (&batch(100, 8), "afr, dealing: round_robin", "pattern: [0, 1]"),
        (&batch(4, 130), "afr, dealing: round_robin", "teams: 2"),
    ] {
        let [found, expected] = [own.into(), format!("strategy: {built_in}")]
            .map(|fields| lists(run(job, 2, &format!("band_height: 32, {fields}"))));
        assert_eq!(found, expected, "{built_in}");
    }
}

#[test]
fn a_lost_device_s_part_goes_to_the_others() {
    let mut lost = DeviceConfig::plain("cpu");
    lost.experimental.faults = from_ron("[(1, vanish)]").unwrap();
    let [solve, _] = systems();
    for (job, fields) in [
        (solve, "pattern: [1, 0], tail: (bands: 2, device: 1), look_ahead: 2"),
        (batch(4, 130), "teams: 2"),
        (batch(40, 8), "pattern: [1]"),
    ] {
        let engine = open(&[DeviceConfig::plain("cpu"), lost.clone()]);
        let options =
            from_ron::<Config>(&format!("(band_height: 32, {fields})")).unwrap().options();
        let job = Job { options, ..job };
        let outcome = engine.run(&job, &Default::default()).unwrap();
        assert_eq!(outcome.report.events[0].code, "device_lost", "{fields}");
        assert!(error_over_bound(&job.inputs[0], &job.inputs[1], &outcome.arrays[0]) <= 1.0);
    }
}
