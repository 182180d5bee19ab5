//! What only a long life brings out: limits on time and memory, crowds, and things that go missing.

use super::*;
use rowband_core::internal::array::Dtype;
use rowband_scheduler::report::Code;
use rustix::process::{Resource, Rlimit, prlimit};
use std::fs;

fn threads(site: &Site) -> usize {
    fs::read_dir(format!("/proc/{}/task", site.pid())).unwrap().count()
}

#[test]
fn a_removed_socket_is_made_again() {
    let mut site = Site::serving("");
    fs::remove_file(site.socket()).unwrap();
    eventually(|| site.report("status").0 == 0);
    site.check();
    assert!(site.stop(Signal::TERM) && !site.socket().exists());
}

#[test]
fn a_daemon_whose_folder_is_gone_says_so_and_stops() {
    let mut site = Site::new("");
    site.start_as(site.command("serve --devices cpu --socket run/socket --json"));
    fs::remove_dir_all(site.path("run")).unwrap();
    eventually(|| site.daemon.as_mut().unwrap().try_wait().unwrap().is_some());
    assert_eq!(site.daemon.take().unwrap().wait().unwrap().code(), Some(1));
    assert!(site.log().contains("no client can reach the daemon") && !site.path("run").exists());
}

#[test]
fn a_daemon_leaves_a_newer_one_s_socket_alone() {
    let mut site = Site::serving("");
    site.signal(Signal::STOP);
    let mut old = site.daemon.take().unwrap();
    fs::remove_file(site.socket()).unwrap();
    site.start_as(site.command("serve --devices cpu --state-dir other --json"));
    for signal in [Signal::TERM, Signal::CONT] {
        kill_process(Pid::from_child(&old), signal).unwrap();
    }
    old.wait().unwrap();
    site.check();
}

#[test]
fn no_id_is_given_twice_after_a_full_disk_or_an_attached_job() {
    let mut site = Site::serving("");
    let first = site.detach("solve system.txt");
    site.report(&format!("wait {first}"));
    prlimit(Some(site.pid()), Resource::Fsize, Rlimit { current: Some(0), maximum: Some(0) })
        .unwrap();
    assert!(site.command(&format!("result {first} --remove")).output().unwrap().status.success());
    assert_eq!(site.refusal(&format!("result {first}")), "no_such_job");
    site.stop(Signal::KILL);
    site.start();
    assert!(site.detach("solve system.txt") > first);

    let mut client = site.spawn(ENDLESS);
    let running = || site.report("jobs").1["jobs"][1]["id"].as_u64();
    eventually(|| running().is_some());
    let attached = running().unwrap();
    site.stop(Signal::KILL);
    client.wait().unwrap();
    site.start();
    assert!(site.detach("solve system.txt") > attached);
}

#[test]
fn too_little_memory_fails_the_job_and_not_the_daemon() {
    let mut site = Site::new("");
    let model = site.command("serve --config config.ron --state-dir state --json");
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"ulimit -v 400000; exec "$0" "$@""#]).arg(model.get_program());
    shell.args(model.get_args()).args(["--socket", "rowband.sock"]).current_dir(site.folder.path());
    shell.env("RAYON_NUM_THREADS", "2");
    site.start_as(shell);
    let mut answered = 0;
    for order in [500, 1500, 2500, 3000, 3500, 4000, 5000, 7000] {
        let [a, b] = system(order, None, 0);
        let bytes = Array::new(&[order, order], vec![1u8; order * order]);
        for inputs in
            [[a.clone(), b.clone()], [a.with_precision(Dtype::F32), b.clone()], [bytes, b]]
        {
            match site.client().outcome(&Request::Run(JobSpec::default()), &inputs, |_| ()) {
                Err(error) if error.code == "no_memory" => assert!(order > 500, "{error}"),
                Err(error) if error.code != Code::Singular => {
                    panic!("{order}: {error:?}\n{}", site.log())
                }
                _ => answered += 1,
            }
        }
    }
    assert!((3..24).contains(&answered));
    site.check();
}

#[test]
fn a_job_over_its_time_limit_ends_and_frees_its_memory() {
    let site = Site::serving("time_limit_seconds: 0.2, most_time_limit_seconds: 5");
    for flags in ["", "--time-limit 0.1", "--time-limit 0.1 --local --devices cpu"] {
        assert_eq!(site.refusal(&format!("{ENDLESS} {flags}")), "time_limit");
    }
    let id = site.detach(ENDLESS);
    assert_eq!(site.refusal(&format!("wait {id}")), "time_limit");
    assert_eq!(site.overview().devices[0].reserved_bytes, 0);
    for limit in ["6", "0", "nan", "soon"] {
        assert_eq!(site.refusal(&format!("solve system.txt --time-limit {limit}")), "bad_input");
    }
}

#[test]
fn what_waits_has_no_thread() {
    let site = Site::serving("running_jobs: 1");
    let blocker = site.detach(ENDLESS);
    eventually(|| site.overview().devices[0].jobs == 1);
    let before = threads(&site);
    fs::write(site.path("square.txt"), "1 2\n3 4\n").unwrap();
    let line = "run reduce square.txt";
    let ids = Vec::from_iter((0..20).map(|_| site.detach(line)));
    let mut clients = Vec::from_iter(ids.iter().map(|id| site.spawn(&format!("result {id}"))));
    clients.extend((0..20).map(|_| site.spawn(line)));
    let idle = Vec::from_iter((0..20).map(|_| site.client()));
    eventually(|| site.overview().queued == 40 && site.overview().connections > 60);
    eventually(|| threads(&site) <= before + 4);
    site.report(&format!("cancel {blocker}"));
    assert!(
        clients.into_iter().all(|client| client.wait_with_output().unwrap().stdout == b"10.0\n")
    );
    idle.into_iter().for_each(|mut client| solve_well(&mut client, &system(3, None, 0)));
}

fn serving_with(handicap: &str) -> Site {
    let mut site = Site::new("");
    let devices = format!(r#"(select: "cpu"), (select: "cpu", experimental: ({handicap}))"#);
    fs::write(
        site.path("config.ron"),
        format!("(devices: [{devices}], strategy: sfr, band_height: 32)"),
    )
    .unwrap();
    site.start();
    site
}

#[test]
fn a_lost_device_comes_back_by_itself() {
    let site = serving_with("faults: [(30, vanish)]");
    let [a, b] = system(100, None, 0);
    let mut keeper = site.client();
    keeper.outcome(&Request::Factor(JobSpec::default()), std::slice::from_ref(&a), |_| ()).unwrap();
    let solve = || {
        site.client().outcome(&Request::Run(JobSpec::default()), &[a.clone(), b.clone()], |_| ())
    };
    eventually(|| solve().unwrap().report.devices.len() == 1);
    eventually(|| site.overview().devices[1].fault.is_none());
    let report = solve().unwrap().report;
    assert!(report.devices.len() == 2 && report.events.is_empty(), "{report:?}");
    // These factors went with the old opening, and are made again.
    let x = keeper.outcome(
        &Request::SolveFactored(JobSpec::default()),
        std::slice::from_ref(&b),
        |_| (),
    );
    assert!(error_over_bound(&a, &b, &x.unwrap().arrays[0]) <= 1.0);
}

#[test]
fn a_device_that_fails_its_self_test_gets_no_work_and_ever_longer_pauses() {
    let site = serving_with("lifetime_ms: 0");
    solve_well(&mut site.client(), &system(100, None, 0));
    eventually(|| site.log().contains("opened again in 4 s"));
    assert_eq!(site.log().matches("stays out of service").count(), 2);
    assert!(site.overview().devices[1].fault.is_some());
}

#[test]
fn a_short_soak_finds_nothing() {
    let (code, report) = Site::new("").report("bench soak --seconds 12");
    assert_eq!(code, 0, "{report}");
    for deed in ["attached", "detached", "devices_lost"] {
        assert!(report["counts"][deed].as_u64() > Some(0), "{report}");
    }
}
