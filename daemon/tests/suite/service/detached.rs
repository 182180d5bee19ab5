//! Detached jobs, through crashes and full disks.

use super::*;
use rowband_core::internal::random::Random;
use rustix::process::{Resource, Rlimit, prlimit};

/// Those of jobs.
pub fn stored_files(site: &Site) -> Vec<String> {
    let entries = std::fs::read_dir(site.path("state")).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| !name.starts_with("last-id.") && name != "history.jsonl");
    names.sort();
    names
}

#[test]
fn a_result_waits_until_it_is_removed_or_expires_and_its_id_is_never_reused() {
    let mut site = Site::serving("");
    assert_eq!(site.command("solve system.txt --detach").output().unwrap().stdout, b"1\n");
    assert_eq!(site.report("wait 1").1["n"], 2);
    site.stop(Signal::KILL);
    site.start();
    assert_eq!(site.report("jobs").1["jobs"][0]["status"], "ok");
    assert_ne!(site.report("result 1 --remove -o absent/x.txt").0, 0);
    assert_eq!(site.refusal("result 1 --remove"), "bad_input");
    assert_eq!(site.report("cancel 1").0, 0);
    let lone = site.command("solve system.txt --local").output().unwrap().stdout;
    assert_eq!(site.command("result 1 --remove").output().unwrap().stdout, lone);
    assert_eq!(site.refusal("result 1"), "no_such_job");

    site.stop(Signal::KILL);
    site.configure("retention_seconds: 1");
    site.start();
    assert_eq!(site.detach("solve system.txt"), 2);
    eventually(|| stored_files(&site).is_empty());
}

#[test]
fn a_job_with_bad_arguments_is_refused_and_never_stored() {
    let site = Site::serving("");
    for line in
        ["solve system.txt --row-sums", "run matmul system.txt system.txt", "run md5 --digest 0"]
    {
        assert_eq!(site.refusal(&format!("{line} --detach")), "bad_input", "{line}");
    }
    assert_eq!(stored_files(&site), [""; 0]);
}

#[test]
fn fifty_kills_lose_no_acknowledged_job() {
    let mut site = Site::new("attempts: 51");
    let mut random = Random::new(4);
    let inputs_of = |seed: u64| system([3, 80, 200][seed as usize % 3], None, seed);
    let mut acknowledged = Vec::new();
    for round in 0..50 {
        site.start();
        let mut client = site.client();
        let submitter = std::thread::spawn(move || {
            let submit = |seed| match client.exchange(
                &Request::Detach(JobSpec::default()),
                &inputs_of(seed),
                |_| (),
            ) {
                Ok((Reply::Stored { id }, _)) => Some((id, seed)),
                other => {
                    assert_eq!(other.unwrap_err().code, "disconnected");
                    None
                }
            };
            (round * 6..round * 6 + 6).map_while(submit).collect::<Vec<_>>()
        });
        std::thread::sleep(Duration::from_micros(random.below(40_000) as u64));
        site.stop(Signal::KILL);
        acknowledged.extend(submitter.join().unwrap());
    }
    site.start();
    let mut client = site.client();
    println!("{} of 300 jobs were acknowledged", acknowledged.len());
    assert!(!acknowledged.is_empty());
    for (id, seed) in acknowledged {
        let x = client.outcome(&Request::Result { id }, &[], |_| ()).unwrap().arrays;
        let [a, b] = inputs_of(seed);
        assert!(error_over_bound(&a, &b, &x[0]) <= 1.0, "job {id}");
    }
    // Those stored but never acknowledged are whole too.
    eventually(|| site.overview().running == 0);
    let jobs = site.report("jobs").1;
    assert!(jobs["jobs"].as_array().unwrap().iter().all(|job| job["status"] == "ok"), "{jobs}");
    assert!(stored_files(&site).iter().all(|name| name.ends_with(".result")));
}

#[test]
fn a_job_that_keeps_killing_the_daemon_is_set_aside() {
    let mut site = Site::serving("attempts: 2, drain_seconds: 1");
    let id = site.detach(ENDLESS);
    // An orderly stop is not held against it.
    for signal in [Signal::KILL, Signal::TERM, Signal::KILL] {
        eventually(|| site.overview().devices[0].jobs == 1);
        site.stop(signal);
        site.start();
    }
    let error = &site.report(&format!("wait {id}")).1["error"];
    assert_eq!(error["message"], "job 1 is set aside: the daemon died 2 times running it");
    site.check();
}

#[test]
fn a_full_disk_refuses_a_job_and_postpones_a_result() {
    let mut site = Site::serving("disk_per_user_mib: 1");
    let limit = Rlimit { current: Some(8000), maximum: Some(8000) };
    prlimit(Some(site.pid()), Resource::Fsize, limit).unwrap();
    site.report("gen system --size 100 -o large.npy");
    assert_eq!(site.refusal("solve large.npy --detach"), "storage");
    site.report("gen system --size 400 -o huge.npy");
    assert_eq!(site.refusal("solve huge.npy --detach"), "quota");
    assert_eq!(stored_files(&site), [""; 0]);
    assert_eq!(site.report("solve large.npy").0, 0);

    let spec = JobSpec { operation: "matmul".into(), ..JobSpec::default() };
    let inputs = [[100, 1], [1, 100]].map(|shape| Array::new(&shape, vec![2.0; 100]));
    let stored = site.client().exchange(&Request::Detach(spec), &inputs, |_| ());
    let Ok((Reply::Stored { id }, _)) = stored else { panic!("{stored:?}") };
    assert_eq!(site.refusal(&format!("result {id}")), "storage");
    site.stop(Signal::TERM);
    site.start();
    let product = site.client().outcome(&Request::Result { id }, &[], |_| ()).unwrap().arrays;
    assert_eq!(product[0].values::<f64>(), [4.0; 10_000]);
}
