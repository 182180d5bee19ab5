//! Configs, calibration, simulation, `rowband compare` and `--trace`. Times here are all virtual.

use crate::common::*;
use rowband_lab::compare::{self, Experiment, Row};
use rowband_scheduler::calibration::Calibration;
use rowband_scheduler::routines::ROUTINES;
use rowband_setup::config::{self, Config};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

fn configs(folder: &str) -> Vec<PathBuf> {
    let entries =
        fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../configs").join(folder));
    let paths = entries.unwrap().map(|entry| entry.unwrap().path());
    paths.filter(|path| path.extension() == Some("ron".as_ref())).collect()
}

fn rows_of(text: &str) -> Vec<Row> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("e.ron");
    fs::write(&path, text).unwrap();
    compare::run(&Experiment::read(&path).unwrap(), folder.path(), &|_| ()).unwrap()
}

fn times(text: &str) -> Vec<f64> {
    rows_of(text).into_iter().map(|row| row.outcome.unwrap().report.time_ms.total).collect()
}

#[test]
fn every_example_loads() {
    assert!(configs("").len() >= 5 && configs("experiments").len() >= 5);
    configs("").iter().for_each(|path| drop(config::read::<Config>(path).unwrap()));
    configs("experiments").iter().for_each(|path| drop(Experiment::read(path).unwrap()));
    configs("calibrations")
        .iter()
        .for_each(|path| assert!(config::read::<Calibration>(path).unwrap().is_sound()));
}

#[test]
fn a_bad_file_is_refused_with_its_line_and_what_is_allowed() {
    let folder = tempfile::tempdir().unwrap();
    for (field, allowed, is_experiment) in [
        ("stratgy: sfr", "`strategy`", false),
        ("strategy: sli", "`afr`", false),
        ("strategy: \"sfr\"", "without quotes", false),
        ("band_height: 0", "multiple of 32", false),
        ("band_height: 100", "multiple of 32", false),
        ("band_height: -32", "whole number", false),
        ("devices: [(select: \" \")]", "UUID", false),
        ("devices: [(memory_mib: 0)]", "from 1 to", false),
        ("devices: [(f64: no)]", "true or false", false),
        ("devices: [(experimental: (slowdown: NaN))]", "from 1 to 1000", false),
        ("experimental: (pivot_group: 7)", "128, 256 or 512", false),
        ("operation: \"fft\"", "solve, ", true),
        ("sizes: []", "at least one", true),
        ("runs: 0", "from 1 to", true),
        ("sets: [(simulated: [(link_gbs: 0.0)])]", "a rate is from", true),
        ("sets: [(simulated: [()], devices: [()])]", "no mixture", true),
        ("strategies: [(devices: [()])]", "belong in `sets`", true),
    ] {
        fs::write(folder.path().join("c.ron"), format!("// A comment\n(\n    {field},\n\n)\n"))
            .unwrap();
        let mut command = rowband(folder.path());
        command.args(["config", "check", "c.ron"]).args(is_experiment.then_some("--experiment"));
        let (code, report) = report_of(&mut command);
        let message = report["error"]["message"].as_str().unwrap();
        assert!(
            code == 2 && message.starts_with("c.ron, line 3: ") && message.contains(allowed),
            "{message}"
        );
    }
}

#[test]
fn a_config_means_the_same_however_it_was_saved() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let text = "// caf\u{e9}\n(band_height:\u{a0}64)\n";
    for bytes in [
        format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
        text.replace('\n', "\r").into_bytes(),
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        b"// caf\xe9\n(band_height: 64)".to_vec(),
    ] {
        fs::write(&file, bytes).unwrap();
        assert_eq!(config::read::<Config>(file.path()).unwrap().band_height, Some(64));
    }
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
fn compare_labels_what_is_simulated_and_keeps_text_as_text() {
    let folder = tempfile::tempdir().unwrap();
    let experiment = r#"(title: "<script>", sizes: [100, 200], runs: 1, sets: [
        (name: "=1,\"<script>", devices: [(select: "cpu")]), (simulated: [(count: 2)])])"#;
    fs::write(folder.path().join("e.ron"), experiment).unwrap();
    let (code, report) = report_of(rowband(folder.path()).args(["compare", "e.ron", "-o", "out"]));
    let rows = report["rows"].as_array().unwrap();
    assert_eq!(code, 0);
    assert_eq!(
        Vec::from_iter(rows.iter().map(|row| row["source"].as_str().unwrap())),
        ["measured", "simulated"].repeat(2)
    );

    let [csv, html] = ["out/e.csv", "out/e.html"]
        .map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    let lines: Vec<_> = csv.lines().collect();
    assert!(lines[0].starts_with("size,set,strategy,source,status,total_ms,speed_up,"));
    assert!(lines[1].starts_with(r#"100,"'=1,""<script>",auto,measured,ok,"#), "{csv}");
    assert!(lines[2].starts_with(r#"100,"sim0,sim1",auto,simulated,ok,"#), "{csv}");
    assert!(!html.contains("<script") && !html.contains(" src=") && !html.contains(" href="));
    assert_eq!(html.matches("class=\"lane\"").count(), 4);
    assert_eq!(html.matches("ms, simulated").count(), 2);
}

#[test]
fn a_calibration_is_kept_copied_and_rebuilt_if_damaged() {
    let folder = tempfile::tempdir().unwrap();
    let run = |arguments: &[&str]| {
        let (code, report) =
            report_of(rowband(folder.path()).env("XDG_CACHE_HOME", folder.path()).args(arguments));
        assert_eq!(code, 0, "{report}");
        report
    };
    let experiment =
        r#"(sizes: [512], sets: [(simulated: [(like: "cpu")]), (simulated: [(like: "cpu.ron")])])"#;
    fs::write(folder.path().join("e.ron"), experiment).unwrap();
    fs::write(folder.path().join("a.txt"), "2 4\n").unwrap();
    run(&["solve", "a.txt"]);
    assert!(!folder.path().join("rowband").exists(), "a tiny solve calibrates nothing");

    run(&["calibrate", "--devices", "cpu", "-o", "cpu.ron"]);
    assert!(
        fs::read_to_string(folder.path().join("cpu.ron")).unwrap().contains("\"pivot_round\": [(")
    );
    let rows = &run(&["compare", "e.ron"])["rows"];
    assert_eq!(rows[0]["total_ms"], rows[1]["total_ms"]);

    let kept = fs::read_dir(folder.path().join("rowband")).unwrap().next().unwrap().unwrap().path();
    let damaged =
        fs::read(&kept).unwrap().into_iter().map(|byte| if byte == b'1' { b'9' } else { byte });
    let damaged: Vec<_> = damaged.collect();
    fs::write(&kept, &damaged).unwrap();
    run(&["compare", "e.ron"]);
    assert_ne!(fs::read(&kept).unwrap(), damaged);
}

#[test]
fn a_trace_has_a_track_for_each_device() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("c.ron"), "(strategy: sfr, bands: equal, band_height: 32)")
        .unwrap();
    report_of(rowband(folder.path()).args(["gen", "system", "--size", "128", "-o", "a.npy"]));
    let arguments =
        ["solve", "a.npy", "--devices", "cpu,cpu", "--config", "c.ron", "--trace", "t.json"];
    assert_eq!(report_of(rowband(folder.path()).args(arguments)).0, 0);
    let trace: Value =
        serde_json::from_slice(&fs::read(folder.path().join("t.json")).unwrap()).unwrap();
    for track in [1, 2] {
        let events: Vec<_> = trace["traceEvents"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|event| event["tid"] == track)
            .collect();
        assert_eq!(events[0]["args"]["name"], "cpu");
        assert!(events.iter().any(|event| event["name"] == "compute"));
        for pair in events[1..].windows(2) {
            let [start, length, next] = [&pair[0]["ts"], &pair[0]["dur"], &pair[1]["ts"]]
                .map(|time| time.as_f64().unwrap());
            assert!(start + length <= next + 1e-3, "{pair:?}");
        }
    }
}

#[test]
fn compare_replaces_its_own_files_and_no_others() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("e.ron"), "(sizes: [100], sets: [(simulated: [()])])").unwrap();
    let compare = || report_of(rowband(folder.path()).args(["compare", "e.ron"])).0;
    for path in ["e.csv", "e.html"].map(|name| folder.path().join(name)) {
        assert_eq!([compare(), compare()], [0, 0]);
        fs::write(&path, "1,2\n").unwrap();
        assert_eq!((compare(), fs::read_to_string(&path).unwrap()), (2, "1,2\n".into()));
        fs::remove_file(path).unwrap();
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
