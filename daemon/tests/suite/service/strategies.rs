//! A daemon whose config says which device gets what.

use super::Site;
use std::fs;

#[test]
fn a_job_goes_without_what_does_not_suit_it_in_the_daemon_s_config() {
    let mut site = Site::new("");
    let config = r#"(name: "mine", devices: [(select: "cpu"), (select: "cpu")], pattern: [1, 0], look_ahead: 2)"#;
    fs::write(site.path("config.ron"), config).unwrap();
    fs::write(site.path("own.ron"), "(\nweights: [1.0, 2.0],\nlook_ahead: 1)").unwrap();
    site.start();
    for (line, is_as_configured) in [
        ("solve system.txt", true),
        ("solve system.txt --devices cpu", false),
        ("solve system.txt --strategy single", false),
        ("solve system.txt --config own.ron", false),
        ("run reduce system.txt", false),
    ] {
        let (code, report) = site.report(line);
        assert!(code == 0 && report["ran_in"] == "daemon", "{line}: {report}");
        assert_eq!(report["name"] == "mine", is_as_configured, "{line}");
    }
    let error = &site.report("run reduce system.txt --config own.ron").1["error"];
    assert!(error["message"].as_str().unwrap().starts_with("own.ron, line 3: `look_ahead`"));
}

#[test]
fn the_daemon_takes_a_config_that_was_tuned_by_measurement() {
    let mut site = Site::new("");
    let experiment = r#"(sizes: [200], runs: 1, sets: [(devices: [
        (select: "cpu", memory_mib: 4000, experimental: (slowdown: 2.0)), (select: "cpu", memory_mib: 4000)])])"#;
    fs::write(site.path("e.ron"), experiment).unwrap();
    let (code, report) = site.report("tune e.ron -o config.ron");
    assert!(code == 0 && report["finalists"][1]["measured_ms"].is_f64(), "{report}");
    site.start();
    assert_eq!(site.report("solve system.txt").1["name"], "tuned");
}
