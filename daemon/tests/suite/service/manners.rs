//! Signals, the socket's file, and systemd.

use super::*;
use std::os::fd::OwnedFd;
use std::os::unix::net::{UnixDatagram, UnixListener};

#[test]
fn a_stale_socket_is_replaced_and_a_live_one_or_a_file_is_not() {
    let mut site = Site::serving("");
    assert_eq!(site.refusal("serve --devices cpu"), "socket");
    assert_eq!(
        site.refusal("serve --devices cpu --socket state/other --state-dir state"),
        "storage"
    );
    assert_eq!(site.refusal("serve --devices cpu --socket system.txt"), "socket");
    assert_eq!(site.report("solve system.txt").1["ran_in"], "daemon");
    site.stop(Signal::KILL);
    assert!(site.socket().exists());
    site.start();
    site.check();
    assert!(site.stop(Signal::INT) && !site.socket().exists());
}

#[test]
fn a_reload_applies_a_good_config_and_survives_a_bad_one() {
    let site = Site::serving("");
    site.report("gen system --size 400 -o a.npy");
    let mut old = site.client();
    let [a, b] = system(70, None, 0);
    old.outcome(&Request::Factor(JobSpec::default()), &[a], |_| ()).unwrap();
    let config = r#"(devices: [(select: "cpu"), (select: "cpu")], daemon: (job_mib: 1))"#;
    std::fs::write(site.path("config.ron"), config).unwrap();
    site.signal(Signal::HUP);
    eventually(|| site.overview().devices.len() == 2);
    for (count, bad) in ["job_mib: 0", "colour: 1", "group: \"no such group\""].iter().enumerate() {
        site.configure(bad);
        site.signal(Signal::HUP);
        eventually(|| site.log().matches("the old config stays").count() > count);
    }
    assert_eq!(site.refusal("solve a.npy"), "too_large");
    old.outcome(&Request::SolveFactored(JobSpec::default()), &[b], |_| ()).unwrap();
}

#[test]
fn stopping_finishes_attached_jobs_and_keeps_detached_ones() {
    let mut site = Site::serving("running_jobs: 1");
    std::fs::write(site.path("square.txt"), "1 2\n3 4\n").unwrap();
    let mut blocker = site.spawn(ENDLESS);
    let _idle = site.client();
    eventually(|| site.overview().running == 1);
    let mut queued = site.spawn("run matmul square.txt square.txt");
    let stored = site.detach("run matmul square.txt square.txt");
    eventually(|| site.overview().queued == 2);
    site.signal(Signal::TERM);
    eventually(|| !site.socket().exists());
    blocker.kill().unwrap();
    blocker.wait().unwrap();
    assert!(queued.wait().unwrap().success());
    assert!(site.daemon.take().unwrap().wait().unwrap().success());
    assert!(site.path(&format!("state/{stored}.job")).exists());
    site.start();
    assert_eq!(site.report(&format!("wait {stored}")).0, 0);
}

#[test]
fn what_a_package_installs_is_sound() {
    use rowband_setup::config::{Config, read};
    let shipped = include_str!("../../../../configs/daemon.ron");
    let site = Site::new("");
    std::fs::write(site.path("config.ron"), shipped).unwrap();
    assert_eq!(read::<Config>(&site.path("config.ron")), Ok(Config::default()));
    assert_eq!(site.report("man-pages .").0, 0);
    assert!(site.path("rowband.1").exists() && site.path("rowband-serve.1").exists());
    let script = site.command("completions bash").output().unwrap().stdout;
    assert!(String::from_utf8(script).unwrap().contains("--state-dir"));
}

#[test]
fn systemd_can_pass_the_socket_and_is_told_of_each_state() {
    let mut site = Site::new("");
    let listener = OwnedFd::from(UnixListener::bind(site.socket()).unwrap());
    let manager = UnixDatagram::bind(site.path("notify")).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let expect = |state: &str| {
        let mut message = [0; 256];
        manager.recv(&mut message).unwrap();
        assert!(message.starts_with(state.as_bytes()), "{}", message.escape_ascii());
    };
    let mut early = site.client();
    let model = site.command("serve --devices cpu --json");
    let mut shell = Command::new("sh");
    shell.args(["-c", r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" "$@" 3<&0"#]);
    shell.arg(model.get_program()).args(model.get_args()).stdin(listener);
    shell.env("NOTIFY_SOCKET", site.path("notify")).env("STATE_DIRECTORY", site.path("state"));
    shell.env("ROWBAND_SOCKET", site.path("unused"));
    site.start_as(shell);
    expect("READY=1");
    solve_well(&mut early, &system(3, None, 0));
    site.signal(Signal::HUP);
    ["RELOADING=1\nMONOTONIC_USEC=", "READY=1"].into_iter().for_each(&expect);
    assert!(site.stop(Signal::TERM) && site.socket().exists() && !site.path("unused").exists());
    expect("STOPPING=1");
}
