//! `rowband tune`, through the binary.

use crate::common::*;
use std::fs;

#[test]
fn the_tuned_config_beats_every_built_in_strategy_on_uneven_cards() {
    let folder = tempfile::tempdir().unwrap();
    let run = |line: &str| {
        let (code, report) = report_of(rowband(folder.path()).args(line.split(' ')));
        assert_eq!(code, 0, "{report}");
        report
    };
    // The slow cards are slower than their rates say, and so short a solve does not try them first.
    let work =
        "sizes: [4096], sets: [(name: \"a\\nb\", simulated: [(count: 2, slowdown: 3.0), ()])]";
    fs::write(folder.path().join("e.ron"), format!("({work})")).unwrap();
    let promised = &run("tune e.ron -o best.ron")["finalists"][0]["simulated_ms"];
    let best = fs::read_to_string(folder.path().join("best.ron")).unwrap();
    let rivals =
        ["equal", "weighted", "interleaved"].map(|it| format!("(strategy: sfr, bands: {it}),"));
    let experiment =
        format!("({work}, strategies: [{best}, (), (strategy: single), {}])", rivals.concat());
    fs::write(folder.path().join("e.ron"), experiment).unwrap();
    let report = run("compare e.ron");
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(rows[0]["strategy"], "tuned");
    assert!(
        (rows[0]["total_ms"].as_f64().unwrap() / promised.as_f64().unwrap() - 1.0).abs() < 1e-9
    );
    assert!(rows[1..].iter().all(|row| row["speed_up"].as_f64().unwrap() < 0.9), "{report}");
}

#[test]
fn tune_never_writes_over_its_experiment() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("e.ron"), "()").unwrap();
    for output in ["./e.ron", "absent/best.ron", "."] {
        assert_eq!(report_of(rowband(folder.path()).args(["tune", "e.ron", "-o", output])).0, 2);
    }
}
