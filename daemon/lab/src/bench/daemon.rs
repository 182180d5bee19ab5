//! `rowband bench daemon`: how long a running daemon keeps a client waiting, alone and under load.

use crate::generate::{Kind, Recipe};
use crate::testbed::{Measurement, median};
use rowband_client::client::{Client, unexpected};
use rowband_client::message::{JobSpec, Reply, Request};
use rowband_core::internal::array::Array;
use rowband_scheduler::report::{Error, Status};
use serde_json::json;
use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// Its flags.
#[derive(clap::Args)]
pub struct Arguments {
    /// The order of the urgent solves
    #[arg(long, default_value_t = 4096, value_name = "N")]
    size: usize,
    /// The order of the solves that load the daemon, at a lower priority
    #[arg(long, default_value_t = 32768, value_name = "N")]
    large: usize,
    /// How many urgent solves to time; there are 500 times as many of order 3
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

/// One system, solved over and over on one connection.
struct Caller {
    client: Client,
    request: Request,
    inputs: [Array; 2],
    /// The ids of all that have worked for it.
    devices: BTreeSet<String>,
}

impl Caller {
    /// Its first solve is a warm-up.
    fn new(socket: Option<&Path>, order: usize, priority: i32) -> Result<Self, Error> {
        let client = Client::connect(socket)?;
        let recipe = Recipe::new(order, 0);
        let mut spec = JobSpec::default();
        spec.options.set("priority", priority);
        let inputs = [recipe.make(Kind::Uniform)?, recipe.make(Kind::Vector)?];
        let mut caller =
            Self { client, request: Request::Run(spec), inputs, devices: BTreeSet::new() };
        caller.milliseconds().map(|_| caller)
    }

    fn milliseconds(&mut self) -> Result<f64, Error> {
        let started = Instant::now();
        let report = self.client.outcome(&self.request, &self.inputs, |_| ())?.report;
        let time = started.elapsed();
        self.devices.extend(report.devices.into_iter().map(|device| device.id));
        Ok(time.as_secs_f64() * 1e3)
    }

    fn is_device_busy(&mut self) -> Result<bool, Error> {
        match self.client.ask(&Request::Status)? {
            Reply::Status(now) => Ok(now.devices.iter().any(|device| device.jobs > 0)),
            _ => Err(unexpected()),
        }
    }

    /// The median, 99th percentile and worst time. Under a `load`, which says whether it goes on,
    /// only solves count that start while a job is on a device.
    fn measure(&mut self, runs: usize, load: Option<&dyn Fn() -> bool>) -> Result<[f64; 3], Error> {
        let mut times = Vec::new();
        let mut spent = Duration::ZERO;
        while times.len() < runs {
            if let Some(goes_on) = load {
                // The pause lets the large job move on, so that samples meet all its phases.
                std::thread::sleep(spent.max(Duration::from_micros(100)));
                if !goes_on() {
                    return Err(Error::cancelled());
                } else if !self.is_device_busy()? {
                    continue;
                }
            }
            let time = self.milliseconds()?;
            spent = Duration::from_secs_f64(time / 1e3);
            times.push(time);
        }
        times.sort_by(f64::total_cmp);
        Ok([median(times.clone()), times[(runs * 99).div_ceil(100) - 1], times[runs - 1]])
    }
}

/// Times the daemon at `socket`, or the one that is found.
pub fn run(arguments: &Arguments, socket: Option<&Path>) -> Result<Measurement, Error> {
    let &Arguments { size, large, runs } = arguments;
    if large < 256 {
        return Err(Error::bad_input("--large must be at least 256, to keep a device busy"));
    }
    let mut tiny = Caller::new(socket, 3, 0)?;
    let mut urgent = Caller::new(socket, size, 0)?;
    let mut heavy = Caller::new(socket, large, -1)?;
    let runs = usize::from(runs);
    let mut both = |load: Option<&dyn Fn() -> bool>| {
        Ok::<_, Error>([tiny.measure(500 * runs, load)?, urgent.measure(runs, load)?])
    };
    let alone = both(None)?;
    let is_over = AtomicBool::new(false);
    let loaded = std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            while !is_over.load(SeqCst) {
                heavy.milliseconds()?;
            }
            Ok(())
        });
        let loaded = both(Some(&|| !load.is_finished()));
        is_over.store(true, SeqCst);
        load.join().expect("the load does not panic").and(loaded)
    })?;

    let mut report = json!({"status": Status::Ok});
    let mut text = format!("{:<36}    median       p99     worst\n", "round trips, ms");
    for (state, words, figures) in
        [("alone", "alone".into(), alone), ("loaded", format!("beside n = {large}"), loaded)]
    {
        for ((name, order), [median, p99, worst]) in
            [("tiny", 3), ("urgent", size)].into_iter().zip(figures)
        {
            report[name][state] = json!({"median_ms": median, "p99_ms": p99, "worst_ms": worst});
            let case = format!("n = {order} {words}");
            text += &format!("{case:<36}{median:>10.3}{p99:>10.3}{worst:>10.3}\n");
        }
    }
    for (name, order, caller) in
        [("tiny", 3, tiny), ("urgent", size, urgent), ("large", large, heavy)]
    {
        report[name]["devices"] = json!(caller.devices);
        text += &format!("n = {order} ran on {}\n", Vec::from_iter(caller.devices).join(", "));
    }
    Ok(Measurement::ok(report, text))
}
