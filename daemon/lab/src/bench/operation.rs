//! `rowband bench OP`: any routine in the table, on each device beside the CPU.

use crate::generate;
use crate::resident;
use crate::testbed::{Measurement, Note, Testbed, typical};
use clap::builder::RangedU64ValueParser;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::operation::Parameters;
use rowband_core::internal::text::size_text;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Error, Status};
use rowband_scheduler::routines::Routine;
use rowband_setup::flags::Setup;
use serde::Serialize;
use serde_json::json;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

/// A sweep doubles the size from here, until a run is this long or its input this large.
const FIRST_SIZE: usize = 16;
const ENOUGH_MS: f64 = 100.0;
const ENOUGH_BYTES: usize = 128 << 20;
const LARGEST_SIZE: usize = 1 << 16;

/// Its flags.
#[derive(clap::Args)]
pub struct Arguments {
    /// The sizes of the seeded example, which stands in if there is no INPUT [default: 16,32,...]
    #[arg(long, value_name = "LIST", value_delimiter = ',', conflicts_with = "inputs")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::new().range(1..=LARGEST_SIZE as u64))]
    size: Vec<usize>,
    /// The same seed gives the same example
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Also give each kernel's time, from a further run with timestamps
    #[arg(long)]
    profile: bool,
    #[command(flatten)]
    setup: Setup,
}

/// What to time.
pub struct Work<'a> {
    /// An entry in the table.
    pub routine: &'a Routine,
    /// Those that the user gave.
    pub parameters: &'a Parameters,
    /// With none, the routine's example stands in.
    pub inputs: Vec<Array>,
    /// The precision to give that example.
    pub dtype: Option<Dtype>,
}

/// One input on one device. The rates are those of the resident run.
#[derive(Serialize)]
struct Timing {
    size: Option<usize>,
    input_bytes: usize,
    device: String,
    name: String,
    resident_ms: f64,
    host_ms: f64,
    bytes_per_second: f64,
    operations_per_second: f64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    kernels_ms: BTreeMap<String, f64>,
    #[serde(skip)]
    is_cpu: bool,
}

/// The least size from which a device beat the CPU at every size tried.
#[derive(Serialize)]
struct BreakEven<'a> {
    device: &'a str,
    resident_size: Option<usize>,
    host_size: Option<usize>,
}

/// Times the work on each device that can do it.
pub fn run(work: &Work, flags: &Arguments, note: Note) -> Result<Measurement, Error> {
    let testbed = Testbed::open(&flags.setup, note)?;
    if flags.setup.strategy.is_some() {
        note("this times one device at a time; `rowband compare` times strategies");
    }
    let mut timings = Vec::new();
    if work.inputs.is_empty() {
        let sweep: Vec<_> =
            (FIRST_SIZE.ilog2()..=LARGEST_SIZE.ilog2()).map(|power| 1 << power).collect();
        let mut sizes = if flags.size.is_empty() { sweep } else { flags.size.clone() };
        sizes.sort_unstable();
        for size in sizes {
            let mut job = generate::example(work.routine, size, flags.seed, work.parameters)?;
            if let Some(part) = work.dtype {
                job.inputs.iter_mut().for_each(|input| *input = input.with_precision(part));
            }
            timings.extend(measure(&testbed, work.routine, job, Some(size), flags.profile)?);
            let is_enough = |t: &Timing| t.host_ms >= ENOUGH_MS || t.input_bytes >= ENOUGH_BYTES;
            if flags.size.is_empty() && timings.iter().any(is_enough) {
                break;
            }
        }
    } else {
        let job = Job {
            operation: work.routine.name.into(),
            parameters: work.parameters.clone(),
            inputs: work.inputs.clone(),
            options: Options::default(),
        };
        timings = measure(&testbed, work.routine, job, None, flags.profile)?;
    }
    let break_even = break_even(&timings);
    let report = json!({
        "status": Status::Ok,
        "operation": work.routine.name,
        "results": timings,
        "break_even": break_even,
    });
    Ok(Measurement::ok(report, describe(&timings, &break_even)))
}

fn measure(
    testbed: &Testbed,
    routine: &Routine,
    mut job: Job,
    size: Option<usize>,
    is_profiled: bool,
) -> Result<Vec<Timing>, Error> {
    let cost = routine.check(&job)?;
    let task = routine.prepare.map(|prepare| prepare(&job.parameters, &job.inputs)).transpose()?;
    let input_bytes = job.inputs.iter().map(|input| input.bytes().len()).sum();
    let mut timings = Vec::new();
    for mut bench in
        testbed.benches().filter(|bench| task.iter().all(|task| task.suits(&bench.info)))
    {
        let info = bench.info.clone();
        job.options = testbed.only(&info);
        let times = || Ok::<_, Error>(testbed.engine.run(&job, &Arc::default())?.report.time_ms);
        let host = typical(info.kind, || Ok(times()?.total / 1e3))?;
        let resident = match &task {
            Some(task) => resident::seconds(&mut bench, &**task)?,
            None => typical(info.kind, || Ok(times()?.resident / 1e3))?,
        };
        let mut kernels_ms = BTreeMap::new();
        if is_profiled {
            job.options.experimental.profile = true;
            let kernels = testbed.engine.run(&job, &Arc::default())?.trace.kernels.into_iter();
            kernels_ms.extend(kernels.map(|(name, (_, time))| (name, time.as_secs_f64() * 1e3)));
        }
        timings.push(Timing {
            size,
            input_bytes,
            device: info.id,
            name: info.name,
            resident_ms: resident * 1e3,
            host_ms: host * 1e3,
            bytes_per_second: cost.bytes / resident,
            operations_per_second: cost.operations / resident,
            kernels_ms,
            is_cpu: info.kind == DeviceKind::Cpu,
        });
    }
    Ok(timings)
}

fn break_even(timings: &[Timing]) -> Vec<BreakEven<'_>> {
    let least_size = |device: &str, time: fn(&Timing) -> f64| {
        let wins = |own: &&Timing| {
            timings.iter().any(|cpu| cpu.is_cpu && cpu.size == own.size && time(own) < time(cpu))
        };
        timings.iter().rev().filter(|own| own.device == device).take_while(wins).last()?.size
    };
    let rivals =
        timings.iter().filter(|t| t.size.is_some() && t.size == timings[0].size && !t.is_cpu);
    rivals
        .filter(|_| timings.iter().any(|timing| timing.is_cpu))
        .map(|Timing { device, .. }| BreakEven {
            device,
            resident_size: least_size(device, |timing| timing.resident_ms),
            host_size: least_size(device, |timing| timing.host_ms),
        })
        .collect()
}

fn describe(timings: &[Timing], break_even: &[BreakEven]) -> String {
    let mut text =
        "  size       input  resident ms      host ms      GB/s     Gop/s  device\n".to_owned();
    for timing in timings {
        let _ = writeln!(
            text,
            "{:>6} {:>11} {:>12.4} {:>12.4} {:>9.1} {:>9.1}  {} ({})",
            timing.size.map_or("-".into(), |size| size.to_string()),
            size_text(timing.input_bytes),
            timing.resident_ms,
            timing.host_ms,
            timing.bytes_per_second / 1e9,
            timing.operations_per_second / 1e9,
            timing.device,
            timing.name,
        );
        for (kernel, ms) in &timing.kernels_ms {
            let _ = writeln!(text, "{kernel:>18} {ms:>12.4}");
        }
    }
    for BreakEven { device, resident_size, host_size } in break_even {
        let [resident, host] = [resident_size, host_size].map(|size| {
            size.map_or("loses at the largest size".into(), |size| format!("wins from size {size}"))
        });
        let _ = writeln!(
            text,
            "against the CPU, {device} {resident} with its data resident, and {host} with transfers"
        );
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_win_counts_only_if_it_lasts() {
        let timing = |size, device: &str, resident_ms, host_ms| Timing {
            size: Some(size),
            input_bytes: 0,
            device: device.into(),
            name: String::new(),
            resident_ms,
            host_ms,
            bytes_per_second: 0.0,
            operations_per_second: 0.0,
            kernels_ms: BTreeMap::new(),
            is_cpu: device == "cpu",
        };
        let timings: Vec<_> = [(16, 0.5, 0.5), (32, 2.0, 0.5), (64, 0.5, 0.5), (128, 0.5, 2.0)]
            .into_iter()
            .flat_map(|(size, resident, host)| {
                [timing(size, "vk0", resident, host), timing(size, "cpu", 1.0, 1.0)]
            })
            .collect();
        let expected = json!([{"device": "vk0", "resident_size": 64, "host_size": null}]);
        assert_eq!(json!(break_even(&timings)), expected);
    }
}
