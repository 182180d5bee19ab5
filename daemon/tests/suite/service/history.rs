//! The record of jobs that have ended.

use super::*;
use serde_json::json;
use std::fs;

#[test]
fn each_job_that_ends_is_in_the_history_and_the_log() {
    let mut site = Site::serving("history_jobs: 3");
    fs::write(site.path("singular.txt"), "1 1 1\n1 1 2\n").unwrap();
    site.report("solve system.txt");
    site.report(&format!("wait {}", site.detach("solve singular.txt")));
    site.report(&format!("{ENDLESS} --time-limit 0.5"));
    let jobs = site.report("history").1["jobs"].clone();
    let column =
        |name| Value::from_iter(jobs.as_array().unwrap().iter().map(|job| job[name].clone()));
    assert_eq!(column("status"), json!(["ok", "singular", "failed"]));
    assert_eq!(column("code"), json!([null, "singular", "time_limit"]));
    assert_eq!(column("detached"), json!([false, true, false]));
    assert_eq!([&jobs[0]["sizes"], &jobs[0]["devices"]], [&json!([[2, 2], [2]]), &json!(["cpu"])]);
    assert!(jobs[2]["run_seconds"].as_f64() >= Some(0.5));
    assert_eq!(site.log().lines().filter(|line| line.contains(" waited ")).count(), 3);
    let text = site.command("history").output().unwrap().stdout;
    assert!(String::from_utf8(text).unwrap().lines().nth(1).unwrap().contains("2x2 2"));

    // It outlives a kill in the middle of a line, and stays within its bound.
    site.stop(Signal::KILL);
    let path = site.path("state/history.jsonl");
    fs::write(&path, fs::read_to_string(&path).unwrap() + "{\"id\":4,\"us").unwrap();
    site.start();
    assert_eq!(site.report("history").1["jobs"], jobs);
    (0..20).for_each(|_| site.check());
    let latest = site.report("history").1["jobs"].clone();
    assert!(
        latest.as_array().unwrap().len() == 3
            && fs::read_to_string(&path).unwrap().lines().count() <= 6
    );
    site.stop(Signal::KILL);
    site.start();
    assert_eq!(site.report("history").1["jobs"], latest);
}
