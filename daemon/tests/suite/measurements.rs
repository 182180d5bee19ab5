//! `rowband bench` and `rowband precision` run, check their own answers and report what they should.

use crate::common::{report_of, rowband, vulkan};
use rowband_scheduler::routines::ROUTINES;
use serde_json::Value;

/// The report of a command on every kind of device, and how many kinds there are.
fn measure(line: &str) -> (Value, usize) {
    let folder = tempfile::tempdir().unwrap();
    let (devices, count) = if vulkan().is_some() { ("vk0,cpu", 2) } else { ("cpu", 1) };
    let (code, report) =
        report_of(rowband(folder.path()).args(line.split(' ')).args(["--devices", devices]));
    assert_eq!(code, 0, "{line}: {report}");
    (report, count)
}

fn is_positive(value: &Value) -> bool {
    value.as_f64().is_some_and(|value| value > 0.0)
}

#[test]
fn every_operation_is_timed_beside_the_cpu() {
    for routine in ROUTINES.iter().filter(|routine| routine.name != "solve") {
        let (report, devices) = measure(&format!("bench {} --size 9", routine.name));
        let results = report["results"].as_array().unwrap();
        assert_eq!((results.len(), &results[devices - 1]["device"]), (devices, &"cpu".into()));
        let is_timed =
            |result: &Value| is_positive(&result["resident_ms"]) && is_positive(&result["host_ms"]);
        assert!(results.iter().all(is_timed), "{report}");
        assert_eq!(report["break_even"].as_array().unwrap().len(), devices - 1);
    }
}

#[test]
fn every_variant_of_a_lesson_gets_the_right_answer() {
    for (lesson, on_cpu, on_vulkan) in [
        ("transfer --size 67", 4, 4),
        ("arithmetic --function sqrt --size 9", 4, 6),
        ("fibonacci --size 257", 1, 1),
        ("row-minima --size 257", 1, 3),
        ("elimination --size 35", 2, 2),
        ("histograms --size 131", 2, 12),
    ] {
        let (report, devices) = measure(&format!("bench {lesson}"));
        let results = report["results"].as_array().unwrap();
        assert_eq!(results.len(), on_cpu + (devices - 1) * on_vulkan, "{report}");
        assert!(results.iter().all(|result| is_positive(&result["per_second"])), "{report}");
    }
}

#[test]
fn precision_finds_ieee_arithmetic_on_the_cpu_and_the_stated_errors_everywhere() {
    let (report, count) = measure("precision --size 40");
    let cpu = &report["devices"][count - 1]["types"];
    assert_eq!(cpu[0]["quotients"][1]["value"], f64::from(0.003f32 / 0.0065f32));
    assert_eq!(cpu[1]["quotients"][0]["value"], 3.0 / 6.5);
    for found in cpu.as_array().unwrap() {
        assert!(found["subnormals_survive"] == true && found["fma_is_fused"] == true, "{found}");
        assert!((0.49..=0.5).contains(&found["functions"][0]["ulps"].as_f64().unwrap()), "{found}");
    }
    for device in report["devices"].as_array().unwrap() {
        for found in device["types"].as_array().unwrap() {
            let is_close = |function: &Value| function["ulps"].as_f64().unwrap() <= 2.0;
            assert!(found["functions"].as_array().unwrap().iter().all(is_close), "{found}");
        }
        let error = |name: &str| device["solves"][0][name].as_f64().unwrap();
        assert!(error("f32") < 1e-3 && error("mixed") < 1e-11 && error("f64") < 1e-11, "{device}");
    }
}
