//! Two users. Only root can act as a second one.

use super::*;
use std::fs::Permissions;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;

const STRANGER: u32 = 65534;
const GROUP: u32 = 65533;

/// A site that any user can work in, with a copy of the binary that they can reach.
fn open_site(settings: &str) -> Option<Site> {
    if !rustix::process::geteuid().is_root() {
        crate::common::skip("no way to act as a second user", "ROWBAND_TEST_USERS");
        return None;
    }
    let site = Site::new(settings);
    std::fs::set_permissions(site.folder.path(), Permissions::from_mode(0o777)).unwrap();
    // In a process of its own, so that no other test's fork holds the copy open for writing.
    let mut copy = Command::new("cp");
    assert!(
        copy.arg(site.command("").get_program())
            .arg(site.path("binary"))
            .status()
            .unwrap()
            .success()
    );
    Some(site)
}

fn as_stranger(site: &Site, group: u32, line: &str) -> Command {
    let model = site.command(line);
    let mut command = Command::new(site.path("binary"));
    command.env_clear().envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(model.get_args()).args(["--socket", "rowband.sock"]);
    command.current_dir(site.folder.path()).uid(STRANGER).gid(group);
    command
}

#[test]
fn a_second_user_can_neither_list_read_nor_cancel_the_first_s_jobs() {
    let Some(mut site) = open_site("") else { return };
    site.start();
    let ask = |group, line: &str| report_of(&mut as_stranger(&site, group, line)).1;
    let mode = || site.socket().metadata().unwrap().mode() & 0o777;
    assert_eq!((mode(), &ask(GROUP, "status")["error"]["code"]), (0o600, &"no_daemon".into()));
    site.configure(&format!("group: \"{GROUP}\""));
    site.signal(Signal::HUP);
    eventually(|| mode() == 0o660);
    assert_eq!(ask(STRANGER, "status")["error"]["code"], "no_daemon");

    let ended = site.detach("solve system.txt");
    let running = site.detach(ENDLESS);
    site.report(&format!("wait {ended}"));
    assert_eq!(ask(GROUP, "jobs")["jobs"], serde_json::json!([]));
    for id in [ended, running, 99] {
        for verb in ["wait", "result", "result --remove", "cancel"] {
            let refusal = ask(GROUP, &format!("{verb} {id}"));
            assert_eq!(refusal["error"]["message"], format!("you have no job {id}"));
        }
    }
    assert_eq!(site.path("state").metadata().unwrap().mode() & 0o077, 0);
    assert_eq!(ask(GROUP, "solve system.txt --priority 1")["status"], "bad_input");
    let own = &ask(GROUP, "solve system.txt --detach")["id"];
    assert_eq!(ask(GROUP, &format!("result {own}"))["status"], "ok");
    let jobs = &site.report("jobs").1["jobs"];
    assert_eq!(
        [&jobs[0]["state"], &jobs[1]["state"], &jobs[2]],
        [&"ended".into(), &"running".into(), &Value::Null]
    );
}

#[test]
fn a_client_refuses_a_stranger_s_socket() {
    let Some(mut site) = open_site("") else { return };
    site.start_as(as_stranger(&site, GROUP, "serve --config config.ron --json"));
    assert_eq!(site.refusal("solve system.txt"), "untrusted");
    std::os::unix::fs::chown(site.socket(), None, Some(0)).unwrap();
    std::fs::set_permissions(site.socket(), Permissions::from_mode(0o660)).unwrap();
    assert_eq!(site.report("solve system.txt").1["ran_in"], "daemon");
}
