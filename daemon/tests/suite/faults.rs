//! Devices that fail, vanish, hang, run out of memory and flip bits.

use crate::common::*;
use rowband_core::internal::array::Array;
use rowband_core::internal::device::{Device, DeviceKind};
use rowband_core::internal::random::Random;
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::devices::{Cpu, Faulty, Mishap};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Bands, Dealing, Job, Options, Precision, Strategy};
use rowband_scheduler::report::{Method, Outcome, Status};
use rowband_scheduler::routines::{ROUTINES, find};
use rowband_scheduler::runtime::Timeouts;
use rowband_setup::config::{DeviceConfig, Handicap};
use std::collections::BTreeSet;
use std::sync::{Arc, mpsc};
use std::time::Duration;

/// A busy machine may make a sound device look hung too, which a job must survive all the same.
const IMPATIENT: Timeouts =
    Timeouts { hang: Duration::from_millis(15), idle: Duration::from_secs(30) };

/// A device that planners and the watchdog take for a Vulkan one, and that needs no shaders.
fn stand_in(index: usize, schedule: Vec<(usize, Mishap)>) -> Box<dyn Device> {
    Box::new(Faulty::new(Box::new(posing_cpu(index)), schedule, 1.0))
}

fn posing_cpu(index: usize) -> Cpu {
    let mut device = Cpu::default();
    device.info.id = format!("vk{index}");
    device.info.kind = DeviceKind::Software;
    device
}

/// The same with so much `memory` and a transfer lane, which takes even the least send, and some of
/// the mishaps.
pub fn stand_in_with_lanes(
    index: usize,
    schedule: Vec<(usize, Mishap)>,
    memory: usize,
) -> Box<dyn Device> {
    let mut device = posing_cpu(index);
    device.info.memory = memory;
    device.info.rates.submit = 0.0;
    let (on_transfers, schedule) =
        schedule.iter().partition(|it| it.0 % 2 == 1 && !matches!(it.1, Mishap::Flip(_)));
    let mut faulty = Faulty::new(Box::new(device), schedule, 1.0);
    faulty.transfer_schedule = Some(on_transfers);
    Box::new(faulty)
}

fn pick<T: Copy>(random: &mut Random, choices: &[T]) -> T {
    choices[random.below(choices.len())]
}

fn system(order: usize, count: Option<usize>, options: Options) -> Job {
    let recipe = Recipe { count, ..Recipe::new(order, 7) };
    Job::solve(recipe.make(Kind::Uniform).unwrap(), recipe.make(Kind::Vector).unwrap(), options)
}

fn product(size: usize, options: Options) -> Job {
    Job { options, ..find("matmul").unwrap().example_job(size, 3) }
}

fn assert_right(job: &Job, outcome: &Outcome) {
    assert_eq!(outcome.report.status, Status::Ok, "{:?}", outcome.report);
    let found = &outcome.arrays[0];
    if job.operation == Job::SOLVE {
        return assert!(error_over_bound(&job.inputs[0], &job.inputs[1], found) <= 1.0);
    }
    let options = Options { devices: vec!["cpu".into()], ..Options::default() };
    let expected =
        ENGINE.run(&Job { options, ..job.clone() }, &Arc::default()).unwrap().arrays.remove(0);
    assert!(distance(found, &expected) < 1e-4);
}

fn distance(found: &Array, expected: &Array) -> f64 {
    largest(found.to_f64().iter().zip(expected.to_f64()).map(|(a, b)| a - b))
}

/// A positive definite system, for Cholesky's method.
fn positive(order: usize, options: Options) -> Job {
    let mut job = system(order, None, options);
    job.inputs[0] = matrix(order, order, |i, j| 0.9f64.powi(i.abs_diff(j) as i32));
    job
}

/// One that only QR solves: pivots are taken along rows, and then the last few rows double at each step.
fn growing(options: Options) -> Job {
    let entry = |i: usize, j: usize| match i {
        112.. => ((i * j + i) as f64).sin(),
        _ if i == j => 1.0,
        _ => {
            if j > i {
                -0.99
            } else {
                0.0
            }
        }
    };
    let mut job = system(128, None, Options { precision: Precision::F64, ..options });
    job.inputs[0] = matrix(128, 128, entry);
    job
}

/// Runs the schedule of one seed, and gives the codes of its events or its error, and what a loss struck.
fn run_schedule(seed: u64) -> Vec<String> {
    let random = &mut Random::new(seed);
    let options = Options {
        strategy: pick(
            random,
            &[Strategy::Sfr, Strategy::Sfr, Strategy::Afr, Strategy::Auto, Strategy::Single],
        ),
        bands: Some(pick(
            random,
            &[Bands::Equal, Bands::Weighted, Bands::Adaptive, Bands::Interleaved],
        )),
        dealing: pick(random, &[Dealing::RoundRobin, Dealing::FirstFree]),
        precision: pick(random, &[Precision::F32, Precision::F64]),
        band_height: Some(32),
        ..Options::default()
    };
    let mut memory = 1 << 30;
    let job = match random.below(16) {
        _ if seed % 25 == 4 => growing(options),
        8..10 => positive(33 + random.below(130), options),
        10..12 => {
            // Room for its workspace, and for one band or a few.
            memory = 440_000;
            let options = Options { precision: Precision::F64, ..options };
            pick(random, &[positive, |order, options| system(order, None, options)])(160, options)
        }
        // With four bands each, a team starts while A arrives.
        12 => {
            pick(random, &[positive, |order, options| system(order, None, options)])(260, options)
        }
        0 => system(129, Some(3), options),
        1..4 => system(5, Some(1 + random.below(200)), options),
        4..8 => product(65 + random.below(140), options),
        _ => system(33 + random.below(90), None, options),
    };
    let mut devices = Vec::new();
    for index in 0..1 + random.below(4) {
        let entry = |_| {
            // Nothing checks a product's numbers.
            let flip = if job.operation == Job::SOLVE {
                Mishap::Flip(random.bits())
            } else {
                Mishap::Fail
            };
            let mishaps =
                [Mishap::Fail, Mishap::OutOfMemory, Mishap::Vanish, Mishap::Hang(25), flip, flip];
            let horizon = pick(random, &[4, 12, 60]);
            (random.below(horizon), pick(random, &mishaps))
        };
        let schedule = Vec::from_iter((0..(seed as usize + index) % 4).map(entry));
        devices.push(match seed / 4 % 4 {
            0 => stand_in(index, schedule),
            _ => stand_in_with_lanes(index, schedule, memory),
        });
    }
    let has_sound_device = random.below(3) == 0;
    if has_sound_device {
        let mut cpu = Cpu::default();
        cpu.info.rates.single /= 8.0;
        devices.push(Box::new(cpu));
    }
    let engine = Engine::new(devices, IMPATIENT);
    let result = engine.run(&job, &Arc::default());
    assert!(engine.loads().iter().all(|load| load.reserved == 0));
    match result {
        Ok(outcome) => {
            assert_right(&job, &outcome);
            let mut codes = Vec::from_iter(outcome.report.events.into_iter().map(|it| it.code));
            let is_loss = |code: &String| code == "device_lost" || code == "device_hung";
            if let Some(solve) = outcome.report.solve.filter(|_| codes.iter().any(is_loss)) {
                let was_streaming =
                    codes.windows(2).any(|it| it[0] == "out_of_core" && is_loss(&it[1]));
                codes.extend(was_streaming.then(|| "lost while streaming".into()));
                codes.extend(solve.method.map(|method| format!("lost in {method:?}")));
            }
            codes
        }
        Err(error) => {
            let names_all =
                engine.devices().iter().all(|device| error.message.contains(&device.id));
            assert!(error.code == "no_device" && names_all && !has_sound_device, "{error}");
            vec![error.code.to_string()]
        }
    }
}

/// `ROWBAND_TEST_SEED` is the first seed, for those who want another thousand.
#[test]
fn a_thousand_schedules_give_right_answers_or_a_clear_error() {
    const THREADS: usize = 4;
    let first: u64 = std::env::var("ROWBAND_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let (sender, results) = mpsc::channel();
    for thread in 0..THREADS {
        let sender = sender.clone();
        std::thread::spawn(move || {
            for seed in (first..first + 1000).skip(thread).step_by(THREADS) {
                let _ = sender.send((seed, std::panic::catch_unwind(|| run_schedule(seed))));
            }
        });
    }
    let mut open = BTreeSet::from_iter(first..first + 1000);
    let mut seen = BTreeSet::new();
    let mut failed = Vec::new();
    while let Some(oldest) = open.first() {
        let (seed, codes) = results
            .recv_timeout(Duration::from_secs(120))
            .unwrap_or_else(|_| panic!("seed {oldest} hangs"));
        open.remove(&seed);
        codes.map_or_else(|_| failed.push(seed), |codes| seen.extend(codes));
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    assert_eq!(
        Vec::from_iter(seen),
        [
            "device_hung",
            "device_lost",
            "device_refused",
            "fell_back",
            "lost in Cholesky",
            "lost in Lu",
            "lost in Qr",
            "lost while streaming",
            "no_device",
            "out_of_core",
            "out_of_memory"
        ]
    );
}

#[test]
fn compiling_does_not_count_toward_a_hang() {
    let pause = Duration::from_millis(300);
    let run = |device| {
        Engine::new(vec![device], IMPATIENT).run(&product(8, Options::default()), &Arc::default())
    };
    assert!(run(stand_in(0, vec![(0, Mishap::Hang(300))])).unwrap_err().message.contains("hung"));
    let compiling = Hooked::cpu(stand_in(0, Vec::new()).info(), move |_| std::thread::sleep(pause));
    assert!(run(Box::new(compiling)).unwrap().report.events.is_empty());
}

/// QR runs on the host, which nothing can stand in for.
#[test]
fn a_host_that_is_lost_at_any_list_of_qr_is_named() {
    let job = growing(Options { devices: vec!["vk0".into()], ..Options::default() });
    let run = |lists| {
        let host = Faulty::new(Box::new(Cpu::default()), vec![(lists, Mishap::Vanish)], 1.0);
        let devices = vec![stand_in(0, Vec::new()), Box::new(host)];
        Engine::new(devices, Timeouts::default()).run(&job, &Arc::default())
    };
    for lists in 0.. {
        match run(lists) {
            Err(error) => {
                assert!(error.code == "no_device" && error.message.contains("cpu was lost"))
            }
            Ok(outcome) => {
                assert_right(&job, &outcome);
                return assert!(
                    lists > 3 && outcome.report.solve.unwrap().method == Some(Method::Qr)
                );
            }
        }
    }
}

#[test]
fn a_vulkan_devices_work_goes_to_the_other_and_the_report_says_why() {
    if vulkan().is_none() {
        return;
    }
    let options = Options {
        strategy: Strategy::Sfr,
        bands: Some(Bands::Equal),
        band_height: Some(32),
        ..Options::default()
    };
    for (mishap, code) in [(Mishap::Vanish, "device_lost"), (Mishap::OutOfMemory, "out_of_memory")]
    {
        for job in [system(64, None, options.clone()), product(128, options.clone())] {
            let experimental = Handicap { faults: vec![(1, mishap)], ..Handicap::default() };
            let engine = open(&[
                DeviceConfig { experimental, ..DeviceConfig::plain("vk0") },
                DeviceConfig::plain("cpu"),
            ]);
            let outcome = engine.run(&job, &Arc::default()).unwrap();
            assert_right(&job, &outcome);
            let [event] = &outcome.report.events[..] else { panic!("{:?}", outcome.report) };
            assert!(event.code == code && event.message.starts_with("vk0 "), "{event:?}");
        }
    }
}

/// Each of two devices is lost in turn, and with equal bands a job must meet one of those losses.
/// It may miss the other: a small job leaves the second device idle, and a search may end there
/// before the first has failed.
#[test]
fn every_routine_survives_a_lost_device() {
    for routine in ROUTINES {
        let options =
            Options { strategy: Strategy::Sfr, bands: Some(Bands::Equal), ..Options::default() };
        let job = Job { options, ..routine.example_job(67, 5) };
        let run = |first, second| {
            let devices = vec![stand_in(0, first), stand_in(1, second)];
            Engine::new(devices, Timeouts::default()).run(&job, &Arc::default()).unwrap()
        };
        let loss = || vec![(1, Mishap::Vanish)];
        let sound = run(vec![], vec![]);
        let shaken = [run(loss(), vec![]), run(vec![], loss())];
        let events = shaken.iter().flat_map(|outcome| &outcome.report.events);
        let codes: BTreeSet<_> = events.map(|event| event.code.as_str()).collect();
        assert_eq!(codes, ["device_lost"].into(), "{}", routine.name);
        for outcome in shaken {
            assert_eq!(outcome.report.fields, sound.report.fields);
            assert_eq!(outcome.arrays.len(), sound.arrays.len());
            for (found, expected) in outcome.arrays.iter().zip(&sound.arrays) {
                let allowed = routine.tolerance * largest(expected.to_f64());
                assert!(distance(found, expected) <= allowed, "{}", routine.name);
            }
        }
    }
}

#[test]
fn bits_that_flip_on_a_vulkan_device_are_caught() {
    if vulkan().is_none() {
        return;
    }
    let faults = (0..60).map(|seed| (0, Mishap::Flip(seed))).collect();
    let experimental = Handicap { faults, ..Handicap::default() };
    let engine = open(&[DeviceConfig { experimental, ..DeviceConfig::plain("vk0") }]);
    let job = system(64, None, Options { band_height: Some(32), ..Options::default() });
    let mut redone = 0;
    for _ in 0..12 {
        let outcome = engine.run(&job, &Arc::default()).unwrap();
        assert_right(&job, &outcome);
        redone += outcome.report.events.len();
    }
    assert!(redone > 0);
}

/// The list that computes fails, and the download behind it hangs. It wakes when the first device
/// has redone that piece, and is still at work on the rest.
#[test]
fn a_device_that_wakes_from_a_hang_spoils_nothing() {
    let timeouts = Timeouts { hang: Duration::from_millis(100), ..IMPATIENT };
    let slow = Faulty::new(Box::new(Cpu::default()), vec![(8, Mishap::Hang(500))], 1.0);
    let sleeper = stand_in(0, vec![(1, Mishap::Fail), (2, Mishap::Hang(400))]);
    let engine = Engine::new(vec![Box::new(slow), sleeper], timeouts);
    let job = product(
        512,
        Options { strategy: Strategy::Sfr, bands: Some(Bands::Equal), ..Options::default() },
    );
    assert_right(&job, &engine.run(&job, &Arc::default()).unwrap());
}

#[test]
fn a_device_with_too_little_memory_is_passed_over_or_named() {
    let cramped = || {
        let mut device = Cpu::default();
        device.info.id = "small".into();
        device.info.memory = 100 << 10;
        Box::new(device)
    };
    let job = product(200, Options { strategy: Strategy::Sfr, ..Options::default() });
    let pair = Engine::new(vec![cramped(), Box::new(Cpu::default())], Timeouts::default());
    assert_right(&job, &pair.run(&job, &Arc::default()).unwrap());
    let refusal =
        Engine::new(vec![cramped()], Timeouts::default()).run(&job, &Arc::default()).unwrap_err();
    // A, B and their product take 156.25 KiB each.
    assert_eq!(refusal.message, "the job needs 468.8 KiB on a device, but small has 100.0 KiB");
}

#[test]
fn robust_factors_that_do_not_fit_the_host_are_refused() {
    let mut host = Cpu::default();
    let mut worker = Cpu::default();
    host.info.memory = 1 << 20;
    worker.info.id = "vk0".into();
    worker.info.kind = DeviceKind::Software;
    let engine = Engine::new(vec![Box::new(host), Box::new(worker)], Timeouts::default());
    // Pivots are taken along rows, so it is the transpose of Wilkinson's matrix that grows.
    let growth = Recipe::new(1100, 0).make(Kind::Growth).unwrap().to_f64();
    let a = matrix(1100, 1100, |row, column| growth[column * 1100 + row]);
    let options = Options { devices: vec!["vk0".into()], ..Options::default() };
    let job = Job::solve(a, Recipe::new(1100, 0).make(Kind::Vector).unwrap(), options);
    let refusal = engine.run(&job, &Arc::default()).unwrap_err();
    assert!(
        refusal.message.contains("need 9.2 MiB") && refusal.message.ends_with("cpu has 1.0 MiB"),
        "{refusal}"
    );
}
