//! `rowband status`.

use super::output::Console;
use super::submit::Daemon;
use rowband_client::client::unexpected;
use rowband_client::message::{DeviceState, Overview, Reply, Request};
use rowband_client::report::word;
use rowband_core::internal::text::size_text;
use rowband_lab::compare::table::aligned;
use rowband_scheduler::report::{Error, Status};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::json;
use std::io::{self, IsTerminal};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show it afresh each second, with the load over that second
    #[arg(long)]
    watch: bool,
    /// Print metrics in Prometheus's text format
    #[arg(long, conflicts_with = "watch")]
    prometheus: bool,
    #[command(flatten)]
    daemon: Daemon,
}

pub fn run(arguments: &Arguments, console: &Console) -> Result<Status, Error> {
    let mut client = arguments.daemon.connect()?;
    let mut before = None;
    let clear = if arguments.watch && io::stdout().is_terminal() { "\x1b[H\x1b[J" } else { "" };
    loop {
        let Reply::Status(now) = client.ask(&Request::Status)? else { return Err(unexpected()) };
        let text = if arguments.prometheus { metrics(&now) } else { table(&now, before.as_ref()) };
        let mut report = json!(now);
        report["status"] = json!(Status::Ok);
        console.print(&report, format!("{clear}{text}"))?;
        if !arguments.watch || reader_leaves_within_a_second() {
            return Ok(Status::Ok);
        }
        before = Some(now);
    }
}

fn reader_leaves_within_a_second() -> bool {
    let second = Timespec { tv_sec: 1, tv_nsec: 0 };
    poll(&mut [PollFd::new(&io::stdout(), PollFlags::empty())], Some(&second)) == Ok(1)
}

/// The load is that since `before`, or else since the daemon started.
fn table(now: &Overview, before: Option<&Overview>) -> String {
    let Overview { release, uptime_seconds, connections, queued, running, .. } = now;
    let ended = now.ended.iter().map(|(status, count)| format!("{count} {}", word(status)));
    let text = format!(
        "rowband {release}\nuptime: {uptime_seconds:.0} s\nconnections: {connections}\n\
         jobs now: {running} running, {queued} queued\njobs ended since the start: {}\n\
         kept factors: {}\n\n",
        Vec::from_iter(ended).join(", "),
        size_text(now.kept_bytes),
    );
    let busy = if before.is_some() { "busy, last second" } else { "busy since the start" };
    let headings = ["device", busy, "jobs on it", "memory reserved", "memory in all", "name"];
    let mut lines = vec![Vec::from(headings.map(String::from))];
    let period = uptime_seconds - before.map_or(0.0, |before| before.uptime_seconds);
    for (index, device) in now.devices.iter().enumerate() {
        let earlier = before.and_then(|before| before.devices.get(index));
        let busy = device.busy_seconds - earlier.map_or(0.0, |earlier| earlier.busy_seconds);
        let fault = device.fault.as_ref().map(|fault| format!(", which {fault}"));
        lines.push(vec![
            device.id.clone(),
            format!("{:.0}%", 100.0 * (busy / period).clamp(0.0, 1.0)),
            device.jobs.to_string(),
            size_text(device.reserved_bytes),
            size_text(device.memory_bytes),
            device.name.clone() + &fault.unwrap_or_default(),
        ]);
    }
    text + &aligned(&lines)
}

fn metrics(now: &Overview) -> String {
    let alone = |value: f64| vec![(String::new(), value)];
    let by_device = |value: fn(&DeviceState) -> f64| -> Vec<_> {
        // An id that was opened twice needs its index to be a series of its own.
        let labels = |index, id: &str| format!("{{index=\"{index}\",device={}}}", json!(id));
        let devices = now.devices.iter().enumerate();
        devices.map(|(index, device)| (labels(index, &device.id), value(device))).collect()
    };
    let ended = now.ended.iter();
    let ended =
        ended.map(|(status, &count)| (format!("{{status=\"{}\"}}", word(status)), count as f64));
    let families = [
        ("uptime_seconds", "Time since the start", alone(now.uptime_seconds)),
        ("connections", "Open connections", alone(now.connections as f64)),
        ("jobs_queued", "Jobs that wait", alone(now.queued as f64)),
        ("jobs_running", "Jobs that run", alone(now.running as f64)),
        ("jobs_ended_total", "Jobs that have ended", ended.collect()),
        ("kept_bytes", "Memory of kept factors", alone(now.kept_bytes as f64)),
        ("device_up", "1 unless it failed", by_device(|it| it.fault.is_none().into())),
        ("device_jobs", "Jobs on it", by_device(|it| it.jobs as f64)),
        ("device_memory_bytes", "Its memory", by_device(|it| it.memory_bytes as f64)),
        ("device_reserved_bytes", "Held by jobs", by_device(|it| it.reserved_bytes as f64)),
        ("device_busy_seconds_total", "Time at work", by_device(|it| it.busy_seconds)),
    ];
    let mut text = String::new();
    for (name, help, series) in families {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        text += &format!("# HELP rowband_{name} {help}.\n# TYPE rowband_{name} {kind}\n");
        text.extend(
            series.iter().map(|(labels, value)| format!("rowband_{name}{labels} {value}\n")),
        );
    }
    text
}
