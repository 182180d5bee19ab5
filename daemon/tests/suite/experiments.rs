//! Configs, calibration, and `rowband compare`, through the binary.

use crate::common::*;
use rowband_lab::compare::Study;
use rowband_scheduler::calibration::Calibration;
use rowband_setup::config::{self, Config};
use rustix::process::{Pid, Signal, kill_process};
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

/// Reads every config, experiment and calibration under `root`.
pub fn assert_configs_load(root: &Path) {
    let files = |folder, least| {
        let paths = fs::read_dir(root.join(folder)).unwrap().map(|entry| entry.unwrap().path());
        let files: Vec<_> = paths.filter(|path| path.extension() == Some("ron".as_ref())).collect();
        assert!(files.len() >= least, "{folder}");
        files.into_iter()
    };
    files("", 5).for_each(|path| Config::read(&path).unwrap().check().unwrap());
    files("experiments", 5).for_each(|path| drop(Study::read(&path).unwrap()));
    for path in files("calibrations", 1) {
        assert!(config::read::<Calibration>(&path).unwrap().is_sound());
    }
}

#[test]
fn every_example_loads() {
    assert_configs_load(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../configs"));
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
        ("name: \"two\\nlines\"", "one line", false),
        ("weights: [1.0, 0.0]", "a positive number", false),
        ("weights: [1.0, NaN]", "a positive number", false),
        ("pattern: []", "from 1 to", false),
        ("look_ahead: 17", "from 0 to 16", false),
        ("teams: 0", "at least 1", false),
        ("tail: (bands: 4)", "`device`", false),
        ("weights: [1.0],\ndevices: [(), ()]", "`weights` needs one entry a device", false),
        ("pattern: [0, 2],\ndevices: [(), ()]", "`pattern` names device 2", false),
        ("tail: (bands: 1, device: 1),\ndevices: [()]", "`tail` names device 1", false),
        ("teams: 2,\ndevices: [(), (), ()]", "`teams` asks for 2 equal", false),
        ("pattern: [0],\nweights: [1.0]", "`pattern` contradicts `weights`", false),
        ("pattern: [0],\nbands: equal", "`pattern` contradicts `bands`", false),
        ("weights: [1.0],\nbands: equal", "`weights` contradicts `bands: equal`", false),
        ("teams: 2,\nstrategy: single", "`teams` contradicts `strategy: single`", false),
        ("strategies: [(look_ahead: 1)],\noperation: \"blur\"", "nothing for blur", true),
        ("strategies: [(pattern: [0])],\noperation: \"md\"", "nothing for md", true),
        ("sets: [(strategies: [(teams: 1)])]", "no batch or frames", true),
        ("sweep: {\"height\": [\"32\"]}", "band_height, weights", true),
        ("sweep: {\"band_height\": [\"33\"]}", "multiple of 32", true),
        ("sweep: {\"teams\": [\"1, strategy: afr\"]}", "cannot be", true),
        ("sweep: {\"tail\": []}", "at least one value", true),
        ("sweep: {\"look_ahead\": [1]},\noperation: \"map\"", "nothing for map", true),
        ("sizes: [8],\ninputs: [\"a.npy\"]", "`sizes` contradicts `inputs`", true),
        ("inputs: [\"absent.npy\"]", "absent.npy", true),
        ("kind: \"vector\"", "uniform, dominant", true),
        ("sides: 2,\noperation: \"blur\"", "`sides` means nothing", true),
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
    assert_eq!(html.matches(", simulated</h2>").count(), 2);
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
fn a_field_that_does_not_suit_a_job_is_refused_with_its_line() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.txt"), "2 4\n").unwrap();
    for (field, command, why) in [
        ("look_ahead: 2", "run reduce a.txt", "`look_ahead` means nothing for reduce"),
        ("teams: 1", "solve a.txt", "no batch or frames"),
        ("pattern: [99]", "solve a.txt", "`pattern` names device 99"),
    ] {
        fs::write(folder.path().join("c.ron"), format!("(\n    {field},\n)")).unwrap();
        let mut rowband = rowband(folder.path());
        let (code, report) =
            report_of(rowband.args(command.split(' ')).args(["--config", "c.ron"]));
        let message = report["error"]["message"].as_str().unwrap();
        assert!(
            code == 2 && message.starts_with("c.ron, line 2: ") && message.contains(why),
            "{message}"
        );
        assert!(field.starts_with(report["error"]["fields"][0].as_str().unwrap()));
    }
}

#[test]
fn an_interrupt_keeps_the_finished_rows() {
    let folder = tempfile::tempdir().unwrap();
    // The second set would take hours.
    let experiment = r#"(sizes: [600], runs: 1000, sweep: {"band_height": [32, 64, 96]}, sets: [
        (simulated: [()]),
        (devices: [(select: "cpu", experimental: (slowdown: 1000.0))]),
    ])"#;
    fs::write(folder.path().join("e.ron"), experiment).unwrap();
    let mut command = rowband(folder.path());
    let mut compare = command.args(["compare", "e.ron"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut notes = BufReader::new(compare.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert!(notes.next().unwrap().starts_with("rowband: 6 cases, which should take about"));
    notes.find(|note| note.ends_with("size 600 on cpu")).unwrap();
    kill_process(Pid::from_child(&compare), Signal::INT).unwrap();
    assert!(notes.last().unwrap().contains("interrupted; 3 of 6 cases are in"));
    assert_eq!(compare.wait().unwrap().code(), Some(1));
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert!(read("e.csv").lines().count() == 4 && read("e.html").contains("Only 3 of 6 cases"));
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
