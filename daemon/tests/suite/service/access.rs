//! Several users. Only root can act as others.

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
    as_user(site, STRANGER, group, line)
}

fn as_user(site: &Site, user: u32, group: u32, line: &str) -> Command {
    let model = site.command(line);
    let mut command = Command::new(site.path("binary"));
    command.env_clear().envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
    command.args(model.get_args()).args(["--socket", "rowband.sock"]);
    command.current_dir(site.folder.path()).uid(user).gid(group);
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
fn an_admin_sees_and_cancels_everyone_s_jobs_and_gets_none_of_their_data() {
    const ADA: u32 = 61001;
    const BOB: u32 = 61002;
    const ADMIN: u32 = 61003;
    let settings = format!(r#"group: "{GROUP}", admins: ["{ADMIN}"]"#);
    let Some(mut site) = open_site(&settings) else { return };
    std::fs::write(site.path("secret.txt"), "1 nan 4\n4 5 14\n").unwrap();
    site.start();
    let ask = |user, line: &str| report_of(&mut as_user(&site, user, GROUP, line)).1;
    let ids = |user, line| {
        Vec::from_iter(
            ask(user, line)["jobs"]
                .as_array()
                .unwrap()
                .iter()
                .map(|job| job["id"].as_u64().unwrap()),
        )
    };
    let [answered, refused, adas, bobs] =
        [(ADA, "solve system.txt"), (ADA, "solve secret.txt"), (ADA, ENDLESS), (BOB, ENDLESS)]
            .map(|(user, line)| ask(user, &format!("{line} --detach"))["id"].as_u64().unwrap());
    eventually(|| ids(ADA, "history").len() == 2 && site.overview().devices[0].jobs == 2);
    eventually(|| site.overview().running == 2);

    assert_eq!(
        [ADA, BOB, ADMIN].map(|user| ids(user, "jobs")),
        [vec![answered, refused, adas], vec![bobs], vec![]]
    );
    assert_eq!([BOB, ADMIN].map(|user| ids(user, "history").len()), [0, 0]);
    for line in ["jobs --all", "history --all"] {
        assert_eq!(ask(BOB, line)["error"]["code"], "not_admin");
    }
    for admin in [ADMIN, 0] {
        assert_eq!(ids(admin, "jobs --all"), [answered, refused, adas, bobs]);
        assert_eq!(ids(admin, "history --all").len(), 2);
        let jobs = &ask(admin, "jobs --all")["jobs"];
        assert!(jobs[3]["user"] == "61002" && jobs[3]["devices"][0] == "cpu", "{jobs}");
        assert_eq!(
            jobs[1]["error"],
            serde_json::json!({"status": "bad_input", "code": "not_finite", "message": ""})
        );
        for verb in ["wait", "result", "result --remove"] {
            for id in [answered, refused, adas] {
                assert_eq!(ask(admin, &format!("{verb} {id}"))["error"]["code"], "no_such_job");
            }
        }
    }

    assert_eq!(ask(BOB, &format!("cancel {adas}"))["error"]["code"], "no_such_job");
    for id in [adas, answered] {
        assert_eq!(ask(ADMIN, &format!("cancel {id}"))["status"], "ok");
    }
    assert_eq!(ask(ADA, &format!("wait {adas}"))["error"]["message"], "an admin cancelled the job");
    assert_eq!(ask(ADA, &format!("result {answered}"))["status"], "ok");
    assert_eq!(ask(BOB, "jobs")["jobs"][0]["state"], "running");
}

#[test]
fn one_user_s_limits_lie_over_the_general_ones() {
    let own = "(highest_priority: 2, most_time_limit_seconds: 100, jobs_per_user: 1)";
    let settings =
        format!(r#"group: "{GROUP}", most_time_limit_seconds: 1, users: {{"{STRANGER}": {own}}}"#);
    let Some(mut site) = open_site(&settings) else { return };
    site.start();
    let ask = |user, line: &str| report_of(&mut as_user(&site, user, GROUP, line)).1;
    for flags in ["--priority 2", "--time-limit 100"] {
        let statuses = [STRANGER, 61001]
            .map(|user| ask(user, &format!("solve system.txt {flags}"))["status"].clone());
        assert_eq!(statuses, ["ok", "bad_input"]);
    }
    ask(STRANGER, &format!("{ENDLESS} --detach"));
    assert_eq!(ask(STRANGER, "solve system.txt")["error"]["code"], "queue_full");
    site.configure(r#"users: {"no such user": ()}"#);
    site.signal(Signal::HUP);
    eventually(|| site.log().contains("the old config stays in force: there is no user"));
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
