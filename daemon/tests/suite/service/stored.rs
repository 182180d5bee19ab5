//! Files as earlier releases stored them. A new format adds to these, and changes none.

use super::detached::stored_files;
use super::*;
use serde_json::json;

fn store(site: &Site, name: &str, version: u32, content: Value, arrays: &[Array]) {
    let user = rustix::process::geteuid().as_raw();
    let describe = |array: &Array| json!({"dtype": array.dtype(), "shape": array.shape()});
    let header = json!({
        "version": version,
        "label": {"user": user, "operation": "solve", "priority": 0, "bytes": 16},
        "content": content,
        "arrays": Vec::from_iter(arrays.iter().map(describe)),
    });
    let mut file = super::frames::framed(&header.to_string());
    arrays.iter().for_each(|array| file.extend(array.bytes()));
    std::fs::create_dir_all(site.path("state")).unwrap();
    std::fs::write(site.path("state").join(name), file).unwrap();
}

#[test]
fn a_job_of_the_first_format_is_run_and_one_of_an_unknown_format_is_left_alone() {
    let mut site = Site::new("");
    let options = json!({
        "devices": ["cpu"], "priority": 0, "strategy": "sfr", "bands": "equal",
        "dealing": "round_robin", "band_height": 64, "precision": "f32",
    });
    let order = json!({
        "operation": "solve", "parameters": {}, "options": options, "progress": true, "trace": true,
    });
    let inputs = [Array::new(&[1, 1], vec![2.0]), Array::new(&[1], vec![6.0])];
    store(&site, "5.job", 1, order.clone(), &inputs);
    store(&site, "7.job", 2, order, &inputs);
    let bare = json!({
        "operation": "solve", "parameters": {}, "options": {}, "progress": true, "trace": false,
    });
    store(&site, "6.job", 1, bare, &[Array::new(&[1, 1], vec![2u8]), Array::new(&[1], vec![6u8])]);
    site.start();
    assert_eq!(site.command("result 5").output().unwrap().stdout, b"3.0\n");
    assert_eq!(site.report("wait 5").1["factors"], "f32");
    let x = site.client().outcome(&Request::Result { id: 6 }, &[], |_| ()).unwrap().arrays;
    assert_eq!(x[0].values::<f64>(), [3.0]);
    assert_eq!(stored_files(&site), ["5.result", "6.result", "7.job"]);
    assert_eq!(site.detach("solve system.txt"), 8);
}

#[test]
fn a_result_of_the_first_format_opens_whole() {
    let mut site = Site::new("");
    let mut report = json!({
        "status": "ill_conditioned", "strategy": "afr", "reason": "as asked",
        "devices": [{"id": "vk0", "name": "GPU", "share": 1.0}],
        "time_ms": {"upload": 0.5, "compute": 1.5, "download": 0.25, "total": 3.0, "resident": 2.0},
        "n": 1, "factors": "split_f16", "refinement_steps": 2,
        "backward_error": 1e-17, "rcond": 1e-17, "error_bound": 22.0,
        "failed": [{"index": 1, "status": "ill_conditioned"}],
        "energies": {"total": -0.5}, "fields": {"found": "abc"},
        "events": [{"code": "device_lost", "message": "vk1 was lost"}], "warnings": ["beware"],
    });
    let time = |nanos: u32| json!({"secs": 0, "nanos": nanos});
    let span = json!({"device": 0, "phase": "upload", "start": time(1000), "end": time(3000), "work": 0.0});
    let trace = json!({"devices": ["vk0"], "spans": [span], "kernels": {}, "resident": time(2000)});
    let done = json!({"type": "done", "report": report, "trace": trace});
    store(&site, "1.result", 1, done, &[Array::new(&[2, 1], vec![1.5, -2.0])]);
    let error =
        json!({"type": "error", "status": "singular", "code": "singular", "message": "why"});
    store(&site, "2.result", 1, error, &[]);
    site.start();

    let (exit, found) = site.report("result 1 -o x.txt --trace t.json");
    report.as_object_mut().unwrap().remove("fields");
    report["found"] = "abc".into();
    report["ran_in"] = "daemon".into();
    for (name, value) in report.as_object().unwrap() {
        assert_eq!(&found[name], value, "{name}");
    }
    let [x, trace] =
        ["x.txt", "t.json"].map(|name| std::fs::read_to_string(site.path(name)).unwrap());
    assert_eq!((exit, &*x), (4, "1.5\n-2.0\n"));
    assert!(trace.contains(r#""name":"upload","ts":1.0,"dur":2.0"#), "{trace}");
    let (exit, found) = site.report("result 2");
    assert_eq!((exit, &found["error"]["message"]), (3, &"why".into()));
}
