//! Jobs from the command line, from Rust and from a crowd.

use super::*;
use rowband_client::message::Stage;
use serde_json::json;

#[test]
fn commands_find_the_daemon_and_give_what_a_lone_process_gives() {
    let site = Site::serving("");
    site.report("gen uniform --size 300 -o a.npy");
    for line in ["solve system.txt", "solve a.npy --row-sums", "run matmul a.npy a.npy"] {
        let (exit, report) = site.report(&format!("{line} -o daemon.npy"));
        assert_eq!((exit, &report["ran_in"]), (0, &"daemon".into()), "{report}");
        let lone = site.report(&format!("{line} -o lone.npy --local --devices cpu")).1;
        assert_eq!(lone["ran_in"], "process");
        let fields =
            |report: &Value| report.as_object().unwrap().keys().cloned().collect::<Vec<_>>();
        assert_eq!(fields(&report), fields(&lone));
        let [ours, theirs] = ["daemon.npy", "lone.npy"].map(|name| std::fs::read(site.path(name)));
        assert!(ours.unwrap() == theirs.unwrap(), "{line}");
    }
    std::fs::write(site.path("singular.txt"), "1 1 1\n1 1 2\n").unwrap();
    assert_eq!(site.report("solve singular.txt").0, 3);
    assert_eq!(site.refusal("solve system.txt --devices vk0"), "bad_input");
    assert_eq!(site.refusal("solve system.txt --socket absent"), "no_daemon");

    let metrics = site.command("status --prometheus").output().unwrap().stdout;
    let metrics = String::from_utf8(metrics).unwrap();
    assert!(metrics.contains("\nrowband_jobs_ended_total{status=\"ok\"} 3\n"), "{metrics}");
    let mut watch = site.spawn("status --watch --json");
    let lines = BufReader::new(watch.stdout.take().unwrap()).lines().take(2);
    assert_eq!(lines.filter(|line| line.as_ref().unwrap().contains(r#""id":"cpu""#)).count(), 2);
    assert!(watch.wait().unwrap().success());
    let timed = site.report("bench daemon --size 70 --large 400 --runs 1").1;
    assert!(timed["urgent"]["loaded"]["median_ms"].as_f64() > Some(0.0), "{timed}");
}

#[test]
fn a_batch_s_report_has_its_componentwise_error() {
    let site = Site::serving("");
    let outcome =
        site.client().outcome(&Request::Run(JobSpec::default()), &system(5, Some(3), 0), |_| ());
    assert!(
        outcome.unwrap().report.solve.unwrap().componentwise_error.is_some_and(|it| it < 1e-15)
    );
}

#[test]
fn an_error_s_data_arrives_as_fields() {
    let site = Site::serving("job_mib: 1");
    site.report("gen system --size 400 -o large.npy");
    for (name, text) in
        [("a", "1 2\n3 4"), ("nan", "1\nnan"), ("long", "1\n2\n3"), ("zero", "1 0\n3 0")]
    {
        std::fs::write(site.path(name), text).unwrap();
    }
    for (inputs, start, expected) in [
        ("a nan", "nan: B", json!({"code": "not_finite", "inputs": [1], "row": 1, "column": 0})),
        ("long --row-sums", "long: A", json!({"code": "bad_input", "inputs": [0]})),
        ("a long", "a and long: A", json!({"code": "bad_input", "inputs": [0, 1]})),
        ("zero --row-sums", "the matrix", json!({"code": "singular", "column": 1})),
        (
            "large.npy",
            "",
            json!({"code": "too_large", "bytes": 400 * 401 * 8, "limit_bytes": 1 << 20}),
        ),
    ] {
        let mut error = site.report(&format!("solve {inputs}")).1["error"].take();
        let message = error.as_object_mut().unwrap().remove("message").unwrap();
        assert!(message.as_str().unwrap().starts_with(start), "{message}");
        assert_eq!(error, expected);
    }
    let batch = [Array::new(&[2, 1, 1], vec![1.0, f64::NAN]), Array::new(&[2, 1], vec![1.0; 2])];
    let error =
        site.client().outcome(&Request::Run(JobSpec::default()), &batch, |_| ()).unwrap_err();
    assert_eq!(error.details.member, Some(1));
}

#[test]
fn with_no_daemon_a_job_runs_here_unless_the_system_s_socket_refuses() {
    let mut site = Site::serving("");
    site.stop(Signal::KILL);
    assert_eq!(site.report("solve system.txt").1["ran_in"], "process");
    assert_eq!(site.refusal("solve system.txt --detach"), "no_daemon");
    std::fs::rename(site.socket(), site.path("system.sock")).unwrap();
    assert_eq!(site.refusal("solve system.txt"), "no_daemon");
    assert_eq!(site.report("solve system.txt --local").0, 0);
}

#[test]
fn a_job_s_own_options_override_the_daemon_s() {
    let mut site = Site::new("");
    site.start_as(site.command("serve --devices cpu,cpu --strategy sfr --precision f32 --json"));
    site.report("gen system --size 300 -o a.npy");
    let chosen = |flags: &str| {
        let report = site.report(&format!("solve a.npy {flags}")).1;
        format!("{} {}", report["strategy"], report["factors"])
    };
    assert_eq!(chosen(""), r#""sfr" "f32""#);
    assert_eq!(chosen("--strategy single --precision f64"), r#""single" "f64""#);
    assert_eq!(chosen("--strategy auto --devices cpu --precision f32"), r#""single" "f32""#);
}

#[test]
fn a_job_is_told_that_it_can_neither_add_nor_change_a_device() {
    let site = Site::serving("");
    let (exit, report) = site.report("solve system.txt --devices cpu,cpu --detach");
    assert!(exit == 2 && report.to_string().contains("rowband serve"), "{report}");
    std::fs::write(site.path("cap.ron"), r#"(devices: [(select: "cpu", memory_mib: 1)])"#).unwrap();
    let output = site.command("solve system.txt --config cap.ron").output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("keeps its own settings"));
}

#[test]
fn a_job_may_name_a_vulkan_device_as_a_config_may() {
    let Some(info) = crate::common::vulkan() else { return };
    let uuid = &rowband_setup::machine::Machine::default().find("vk0").unwrap().uuid.clone();
    let mut site = Site::new("");
    site.start_as(site.command(&format!("serve --devices cpu,GPU-{uuid} --json")));
    for select in ["vk0", &format!("GPU-{uuid}"), info.name.split(',').next().unwrap()] {
        let report = report_of(site.command("solve system.txt --devices").arg(select)).1;
        assert_eq!([&report["ran_in"], &report["devices"][0]["id"]], ["daemon", "vk0"], "{report}");
    }
}

#[test]
fn the_rust_client_and_engine_agree() {
    use rowband::{Array, Client, Engine, Job};
    let site = Site::serving("");
    let mut client = Client::connect(Some(&site.socket())).unwrap();
    let [a, b] = [&[1, 1][..], &[1]].map(|shape| Array::complex(shape, vec![0f32, 2.0]).unwrap());
    let job = Job::solve(a, b).devices(&["cpu"]).precision("f64").priority(-1);
    for outcome in [client.run(&job), Engine::open(&["cpu"]).unwrap().run(&job)] {
        assert_eq!(outcome.unwrap().arrays()[0].values(), Some(&[1f32, 0.0][..]));
    }
    assert_eq!(client.run(&job.strategy("best")).unwrap_err().code(), "bad_input");
    assert!(Array::new(&[2, 2], vec![1.0]).is_err());
}

#[test]
fn cancelling_or_going_away_stops_a_job_and_a_full_queue_refuses() {
    let site = Site::serving("running_jobs: 1, jobs_per_user: 3");
    let mut first = site.spawn(ENDLESS);
    eventually(|| site.overview().running == 1);
    let second = site.spawn(&format!("{ENDLESS} --json"));
    eventually(|| site.overview().queued == 1);
    site.check();
    let third = site.detach(ENDLESS);
    assert_eq!(site.refusal("solve system.txt"), "queue_full");
    assert_eq!(site.report(&format!("cancel {third}")).0, 0);
    assert_eq!(site.refusal(&format!("wait {third}")), "cancelled");

    first.kill().unwrap();
    first.wait().unwrap();
    eventually(|| site.overview().queued == 0);
    let Ok(Reply::Jobs { jobs, .. }) = site.client().ask(&Request::Jobs) else { panic!() };
    assert_eq!(
        jobs.iter().map(|job| job.state).collect::<Vec<_>>(),
        [Stage::Running, Stage::Ended]
    );
    site.report(&format!("cancel {}", jobs[0].id));
    assert!(
        String::from_utf8(second.wait_with_output().unwrap().stdout).unwrap().contains("cancelled")
    );
    let now = site.overview();
    assert_eq!((now.running, now.devices[0].jobs, now.devices[0].reserved_bytes), (0, 0, 0));
}

#[test]
fn a_small_job_cannot_ask_for_a_result_over_the_quota() {
    let site = Site::serving("memory_per_user_mib: 1");
    let spec = JobSpec { operation: "matmul".into(), ..JobSpec::default() };
    let inputs = [[600, 1], [1, 600]].map(|shape| Array::new(&shape, vec![1.0; 600]));
    let refusal = site.client().outcome(&Request::Run(spec), &inputs, |_| ()).unwrap_err();
    assert_eq!(refusal.message, "a result of 2.7 MiB passes your quota of 1.0 MiB");
    assert_eq!(site.refusal("run md --steps 100 --every 1 --particles 1000"), "quota");
}

#[test]
fn progress_reaches_whoever_waits() {
    let site = Site::serving("");
    let id = site.detach(ENDLESS);
    let mut fractions = Vec::new();
    let ending = site.client().outcome(&Request::Wait { id }, &[], |fraction| {
        fractions.push(fraction);
        site.client().ask(&Request::Cancel { id }).unwrap();
    });
    assert_eq!(ending.unwrap_err().code, "cancelled");
    assert!((0.0..1.0).contains(&fractions[0]));
}

/// One of several kinds of job, whose right answer no other seed shares.
fn mixed_job(client: &mut Client, seed: u64) {
    let mut ask = |request, inputs: &[Array]| client.outcome(&request, inputs, |_| ());
    match seed % 13 {
        0 => solve_well(client, &system(70, None, seed)),
        1 => solve_well(client, &system(4, Some(20), seed)),
        2 if seed.is_multiple_of(16) => solve_well(client, &system(190, None, seed)),
        3 => {
            let spec = JobSpec { operation: "matmul".into(), ..JobSpec::default() };
            let inputs = [seed as f64, 3.0].map(|value| Array::new(&[1, 1], vec![value]));
            let product = ask(Request::Run(spec), &inputs).unwrap().arrays;
            assert_eq!(product[0].values::<f64>(), [3.0 * seed as f64]);
        }
        4 => {
            let inputs = [Array::new(&[1, 1], vec![0.0]), Array::new(&[1], vec![1.0])];
            assert_eq!(
                ask(Request::Run(JobSpec::default()), &inputs).unwrap_err().code,
                "singular"
            );
        }
        5 => {
            let [a, b] = system(9, None, seed);
            ask(Request::Factor(JobSpec::default()), std::slice::from_ref(&a)).unwrap();
            let x = ask(Request::SolveFactored(JobSpec::default()), std::slice::from_ref(&b));
            assert!(error_over_bound(&a, &b, &x.unwrap().arrays[0]) <= 1.0);
        }
        kind => solve_well(client, &system(kind as usize, None, seed)),
    }
}

#[test]
fn a_crowd_gets_its_own_answers_and_leaves_nothing_behind() {
    let site = Site::serving("history_jobs: 1000");
    let process = PathBuf::from(format!("/proc/{}", site.pid().as_raw_nonzero()));
    let files = || std::fs::read_dir(process.join("fd")).unwrap().count();
    let files_at_rest = files();
    let mut resident_kib = Vec::new();
    for round in 0..5 {
        std::thread::scope(|scope| {
            for first in (0..64).map(|client| (round * 64 + client) * 32) {
                let mut client = site.client();
                scope.spawn(move || {
                    (first..first + 32).for_each(|seed| mixed_job(&mut client, seed))
                });
            }
        });
        eventually(|| files() == files_at_rest);
        let status = std::fs::read_to_string(process.join("status")).unwrap();
        let field = status.split_once("RssAnon:").unwrap().1.split_whitespace().next();
        resident_kib.push(field.unwrap().parse::<usize>().unwrap());
        assert!(!std::fs::read_to_string(process.join("maps")).unwrap().contains("memfd:rowband"));
    }
    let now = site.overview();
    assert!(now.ended.values().sum::<u64>() >= 10_000);
    assert_eq!((now.running, now.kept_bytes, now.devices[0].reserved_bytes), (0, 0, 0));
    println!("resident KiB after each round: {resident_kib:?}");
    assert!(resident_kib[4] < resident_kib[1] + 4096, "{resident_kib:?}");
}

#[test]
fn typed_calls_work_in_the_process_and_through_the_daemon() {
    use rowband::linalg::{Complex, Solver, Triangle, View};
    let site = Site::serving("");
    let client = rowband::Client::connect(Some(&site.socket())).unwrap();
    for mut solver in [Solver::from(client), Solver::from(rowband::Engine::open(&["cpu"]).unwrap())]
    {
        // [[4, 2], [2, 10]] and [[2, 0], [1, 3]], with padding that must not be read.
        let padded = [4.0, 2.0, f32::NAN, 2.0, 10.0];
        let a = View::strided(&padded, [2, 2], [1, 3]).unwrap();
        let lower = solver.cholesky(a).unwrap().value;
        assert_eq!(lower.clone().into_vec(), [2.0, 0.0, 1.0, 3.0]);
        assert_eq!(solver.det(a).unwrap().value, 36.0);
        let b = View::column(&[4.0, 6.0]);
        let x = solver.solve_triangular(lower.view().transposed(), b, Triangle::Upper).unwrap();
        assert!(x.warnings.is_empty() && x.error_bound < 1e-6);
        assert_eq!(x.value.into_vec(), [1.0, 2.0]);
        assert_eq!(solver.solve(lower.view().transposed(), b).unwrap().value[(1, 0)], 2.0);

        let entries = [Complex::new(0.0, 2.0), 0.0.into(), 1.0.into(), 4.0.into()];
        let a = View::column_major(&entries, [2, 2]).unwrap();
        assert_eq!(solver.slogdet(a).unwrap().value, (Complex::I, 8f64.ln()));
        assert_eq!(solver.inv(a).unwrap().value[(0, 1)], Complex::new(0.0, 0.125));

        let ones = View::strided(&[1.0f32], [3, 2], [0, 0]).unwrap();
        let fit = solver.lstsq(ones, View::column(&[1.0, 2.0, 3.0]), Some(1e-6)).unwrap().value;
        assert_eq!((fit.rank, fit.x.shape(), fit.x.into_vec()), (1, [2, 1], vec![1.0, 1.0]));
        assert_eq!(solver.inv(ones).unwrap_err().code(), "bad_input");
        let vast = View::strided(&[1.0], [1 << 30; 2], [0, 0]).unwrap();
        assert_eq!(solver.det(vast).unwrap_err().code(), "no_memory");
    }
    assert!(View::row_major(&[1.0; 5], [2, 3]).is_err());
    assert!(View::strided(&[1.0; 5], [3, 2], [usize::MAX / 2 + 1, 1]).is_err());
}
