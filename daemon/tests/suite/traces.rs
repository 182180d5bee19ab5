//! Trace files, held against the specification of the Trace Event format.

use crate::common::*;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn events_in(path: &Path) -> Vec<Value> {
    let trace: Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
    trace["traceEvents"].as_array().unwrap().clone()
}

/// Checks every event, and gives the names of the slices that each arrow joins.
fn arrows(events: &[Value]) -> Vec<[&str; 2]> {
    let of_type = |kind| events.iter().filter(move |event| event["ph"] == kind);
    assert_eq!(["M", "X", "s", "f"].into_iter().flat_map(of_type).count(), events.len());
    assert!(events.iter().all(|event| event["pid"] == 1 && event["name"].is_string()));
    // Complete events on one thread must nest or be apart.
    let mut ends = BTreeMap::new();
    for slice in of_type("X") {
        let end = number(&slice["ts"]) + number(&slice["dur"]);
        let last = ends.insert(slice["tid"].as_u64().unwrap(), end).unwrap_or(0.0);
        assert!(last <= number(&slice["ts"]) + 1e-3 && number(&slice["dur"]) >= 0.0, "{slice}");
        assert!(of_type("M").any(|it| it["name"] == "thread_name" && it["tid"] == slice["tid"]));
    }
    // A flow's ends share an id, a name and a category. With `bp: e`, each binds to the slice around it.
    let enclosing = |end: &Value| {
        let since = |slice: &Value| number(&end["ts"]) - number(&slice["ts"]);
        let encloses = |it: &&Value| {
            it["tid"] == end["tid"] && (0.0..=number(&it["dur"])).contains(&since(it))
        };
        of_type("X").find(encloses).unwrap()["name"].as_str().unwrap()
    };
    let arrow = |start: &Value| {
        let ends = Vec::from_iter(of_type("f").filter(|end| end["id"] == start["id"]));
        let [end] = ends[..] else { panic!("{start} has {ends:?}") };
        assert!(end["bp"] == "e" && end["name"] == start["name"] && end["cat"] == start["cat"]);
        assert!(number(&start["ts"]) <= number(&end["ts"]) && start["tid"] != end["tid"]);
        [start, end].map(enclosing)
    };
    of_type("s").map(arrow).collect()
}

fn assert_bands_are_sent_and_named(events: &[Value]) {
    let arrows = arrows(events);
    for band in 0..3 {
        let ends = ["send", "receive"].map(|verb| format!("{verb} band {band}"));
        assert!(arrows.iter().any(|arrow| *arrow == ends), "{arrows:?}");
        let factor = events.iter().find(|it| it["name"] == format!("factor band {band}")).unwrap();
        let args = &factor["args"];
        assert!(args["band"] == band && args["step"] == "factor" && args["phase"] == "compute");
        assert_eq!(factor["tid"], 1 + band % 2);
    }
}

#[test]
fn a_solve_s_trace_has_its_bands_steps_and_transfers() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("c.ron"), "(name: \"mine\", pattern: [0, 1], band_height: 32)")
        .unwrap();
    report_of(rowband(folder.path()).args(["gen", "system", "--size", "128", "-o", "a.npy"]));
    let arguments = "solve a.npy --devices cpu,cpu --config c.ron --trace t.json".split(' ');
    assert_eq!(report_of(rowband(folder.path()).args(arguments)).1["name"], "mine");
    assert_bands_are_sent_and_named(&events_in(&folder.path().join("t.json")));
}

#[test]
fn compare_writes_each_case_s_trace_and_drops_only_its_own_old_ones() {
    let folder = tempfile::tempdir().unwrap();
    let traces = folder.path().join("e.traces");
    let compare = |sizes| {
        let experiment = format!(
            "(sizes: {sizes}, sets: [(simulated: [(count: 2)])], strategies: [(pattern: [0, 1], band_height: 256)])"
        );
        fs::write(folder.path().join("e.ron"), experiment).unwrap();
        report_of(rowband(folder.path()).args(["compare", "e.ron", "--trace"]))
    };
    for path in compare("[1024, 2048]").1["traces"].as_array().unwrap() {
        assert_bands_are_sent_and_named(&events_in(&folder.path().join(path.as_str().unwrap())));
    }
    assert!(traces.join("2.json").exists());
    assert!(compare("[1024]").0 == 0 && !traces.join("2.json").exists());
    fs::write(traces.join("7.json"), "{}").unwrap();
    assert!(compare("[1024]").0 == 2 && traces.join("7.json").exists());
}
