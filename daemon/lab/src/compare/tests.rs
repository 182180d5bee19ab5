//! Strategies in virtual time, where every figure can be worked out.

use super::{Experiment, Row, run};
use rowband_scheduler::routines::ROUTINES;
use std::fs;

fn rows_of(text: &str) -> Vec<Row> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("e.ron");
    fs::write(&path, text).unwrap();
    run(&Experiment::read(&path).unwrap(), folder.path(), &|_| ()).unwrap()
}

fn times(text: &str) -> Vec<f64> {
    rows_of(text).into_iter().map(|row| row.outcome.unwrap().report.time_ms.total).collect()
}

#[test]
fn virtual_time_follows_rates_and_links() {
    // 2 x 2048^3 operations at 0.01 TFLOP/s, and then 3 x 16 MiB at 0.01 GB/s.
    let [alone, pair, linked, apart, together] = times(
        r#"(operation: "matmul", sizes: [2048], strategies: [(strategy: sfr, bands: equal)], sets: [
            (simulated: [(f32_tflops: 0.01)]),
            (simulated: [(f32_tflops: 0.01, count: 2)]),
            (simulated: [(link_gbs: 0.01)]),
            (simulated: [(link_gbs: 0.01, count: 2)]),
            (simulated: [(link_gbs: 0.01, count: 2)], shared_link_gbs: 0.01),
        ])"#,
    )[..] else {
        panic!()
    };
    for (found, expected) in
        [(alone, 1718.0), (pair, 859.0), (linked, 5033.0), (apart, 3355.0), (together, 6711.0)]
    {
        assert!((found / expected - 1.0).abs() < 0.01, "{found} for {expected}");
    }
}

/// Both devices are slower than their rates say, as when those are guessed.
#[test]
fn adaptive_bands_and_first_free_make_up_for_a_slow_device() {
    for (job, fixed, flexible) in [
        (r#"operation: "matmul", sizes: [1024]"#, "sfr, bands: equal", "sfr, bands: adaptive"),
        ("sizes: [32], count: 5000", "afr, dealing: round_robin", "afr, dealing: first_free"),
    ] {
        let times = times(&format!(
            "({job}, strategies: [(strategy: {fixed}), (strategy: {flexible})], sets: [
                (simulated: [(f32_tflops: 0.01, slowdown: 5.0)]),
                (simulated: [(f32_tflops: 0.01, slowdown: 5.0), (f32_tflops: 0.01, slowdown: 15.0)]),
            ])"
        ));
        let ideal = 0.75 * times[0];
        assert!(times[2] > 1.9 * ideal && times[3] < 1.1 * ideal, "{job}: {times:?}");
    }
}

#[test]
fn auto_is_near_the_best_choice_on_any_pair() {
    for job in [
        "sizes: [256, 2048, 8192, 24576]",
        "sizes: [32], count: 100000",
        r#"operation: "matmul", sizes: [64, 1024]"#,
    ] {
        for other in
            ["()", "(f32_tflops: 8.0)", "(f32_tflops: 0.5, memory_gbs: 50.0, link_gbs: 3.0)"]
        {
            let rows = rows_of(&format!(
                "({job}, sets: [(simulated: [{other}, ()])], strategies: [(), (strategy: single),
                    (strategy: sfr), (strategy: sfr, bands: weighted)])"
            ));
            for rows in rows.chunks(4) {
                let times: Vec<_> = rows.iter().map(|row| row.milliseconds().unwrap()).collect();
                let auto = times[0];
                let best = times[1].min(times[2]).min(times[3]);
                let reason = &rows[0].outcome.as_ref().unwrap().report.reason;
                assert!(
                    auto <= (1.15 * best).max(best + 1.0),
                    "{job}, {other}: {auto} for {best}; {reason}"
                );
                assert!(reason.contains("ms on sim1"), "{reason}");
            }
        }
    }
}

#[test]
fn a_lone_gpu_factors_a_small_system_in_one_band() {
    for (order, count, is_one_band) in [(1024, 1, true), (1152, 1, false), (1024, 2, false)] {
        let [default, short, tall] = times(&format!(
            "(sizes: [{order}], sets: [(simulated: [(count: {count})])], strategies: [(strategy: sfr),
                (strategy: sfr, band_height: 512), (strategy: sfr, band_height: 1024)])"
        ))[..] else {
            panic!()
        };
        assert_ne!(short, tall);
        assert_eq!(default, if is_one_band { tall } else { short }, "{order} on {count}");
    }
}

#[test]
fn a_system_larger_than_the_host_can_be_simulated() {
    let rows = rows_of(
        "(sizes: [131072], sets: [(simulated: [()]), (simulated: [(count: 8, memory_mib: 80000)])])",
    );
    assert_eq!(rows[0].outcome.as_ref().unwrap_err().code, "no_memory");
    // 2/3 n^3 operations on eight devices of 20 TFLOP/s take 9.4 s.
    assert!(
        (9400.0..18800.0).contains(&rows[1].milliseconds().unwrap()),
        "{:?}",
        rows[1].milliseconds()
    );
}

#[test]
fn every_operation_can_be_compared() {
    for name in ROUTINES.iter().map(|routine| routine.name) {
        let times = times(&format!(
            r#"(operation: "{name}", sizes: [8], runs: 1, sets: [(devices: [(select: "cpu")]), (simulated: [(count: 2)])])"#
        ));
        assert!(times.len() == 2 && times.iter().all(|&time| time > 0.0), "{name}");
    }
}

#[test]
fn an_example_that_no_memory_holds_is_refused() {
    for operation in ["matmul", "blur", "sad", "mri-q"] {
        let rows = rows_of(&format!(
            r#"(operation: "{operation}", sizes: [1000000000], sets: [(simulated: [()])])"#
        ));
        assert_eq!(rows[0].outcome.as_ref().unwrap_err().code, "no_memory");
    }
}
