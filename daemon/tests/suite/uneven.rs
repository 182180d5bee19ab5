//! Splits on devices of unequal speed. The times are simulated, and so exact.

use crate::common::*;
use std::fs;

/// The milliseconds of each case, in the order of the sets and then of the strategies.
fn compare(work: &str, sets: &str, strategies: &str) -> Vec<f64> {
    let folder = tempfile::tempdir().unwrap();
    let experiment = format!("({work}, sets: [{sets}], strategies: [{strategies}])");
    fs::write(folder.path().join("e.ron"), experiment).unwrap();
    let (_, report) = report_of(rowband(folder.path()).args(["compare", "e.ron"]));
    let rows = report["rows"].as_array().unwrap_or_else(|| panic!("{report}"));
    rows.iter().map(|row| row["total_ms"].as_f64().unwrap()).collect()
}

#[test]
fn auto_is_near_the_best_strategy_and_beats_the_fast_device_alone() {
    let fast = "(f32_tflops: 3.0)";
    let strategies =
        "(strategy: auto), (strategy: sfr, bands: equal), (strategy: sfr, bands: weighted),
        (strategy: sfr, bands: interleaved), (strategy: sfr, bands: adaptive), (strategy: afr)";
    for work in
        ["sizes: [12288]", "sizes: [1536], count: 9", "operation: \"matmul\", sizes: [4096]"]
    {
        let alone = compare(work, &format!("(simulated: [{fast}])"), "()")[0];
        // The second one's rates do not say that it is slow.
        for slow in ["(f32_tflops: 1.0)", "(f32_tflops: 3.0, slowdown: 3.0)"] {
            let sets = format!("(simulated: [{fast}, {slow}]), (simulated: [{slow}, {fast}])");
            for times in compare(work, &sets, strategies).chunks(6) {
                let is_near_best = times.iter().all(|&time| times[0] < 1.1 * time);
                assert!(is_near_best && times[0] < alone, "{work} with {slow}: {times:?}, {alone}");
            }
        }
    }
}

#[test]
fn a_few_chunks_go_to_whichever_device_is_free() {
    // A product's chunks have at least 128 rows.
    let times = |order: usize, team: &str| {
        let sets = format!("(simulated: [(f32_tflops: 0.002)]), (simulated: [{team}])");
        compare(&format!("operation: \"matmul\", sizes: [{order}]"), &sets, "(strategy: sfr)")
    };
    let cases = [
        (1024, "(f32_tflops: 0.002, count: 4)", 3.9),
        (1536, "(f32_tflops: 0.002, count: 8)", 5.9),
        (768, "(f32_tflops: 0.002, slowdown: 3.0), (f32_tflops: 0.002)", 1.15),
    ];
    for (order, team, least_gain) in cases {
        let times = times(order, team);
        assert!(times[0] > least_gain * times[1], "{order} on {team}: {times:?}");
    }
}

#[test]
fn a_card_whose_link_lags_too_still_adds_to_a_solve() {
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../configs/calibrations/h100.ron");
    let [fast, slow] = [1.0, 3.0].map(|it| format!("(like: {file:?}, slowdown: {it:?})"));
    let sets = format!("(simulated: [{fast}]), (simulated: [{fast}, {slow}])");
    let times = compare("sizes: [65536]", &sets, "(strategy: auto)");
    assert!(times[1] < times[0], "{times:?}");
}
