//! A job's timeline in the Trace Event format, which Perfetto and chrome://tracing open.

use rowband_formats::write_atomically;
use rowband_scheduler::report::{Error, Label, Sent, Span, Trace};
use rowband_setup::config::file_error;
use serde_json::{Value, json};
use std::path::Path;
use std::time::Duration;

/// How every trace starts.
pub const START: &str = r#"{"traceEvents":[{"ph":"M","pid":1,"name":"process_name""#;

/// Writes a track for each lane that worked, with a slice for each of its lists, and an arrow for
/// each transfer between two devices.
pub fn write(path: &Path, trace: &Trace, name: &str) -> Result<(), Error> {
    let mut events =
        vec![json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": name}})];
    let lanes = |device| [false, true].map(|is_transfer| trace.lane(device, is_transfer));
    let timelines = Vec::from_iter((0..trace.devices.len()).flat_map(lanes));
    let titles = trace.devices.iter().flat_map(|id| [id.clone(), format!("{id} transfers")]);
    for (id, spans) in titles.zip(&timelines) {
        let title = |first| json!({"ph": "M", "pid": 1, "tid": track(first), "name": "thread_name", "args": {"name": id}});
        events.extend(spans.first().map(title));
        events.extend(spans.iter().map(slice));
    }
    let sender = |Sent { device, end }| {
        timelines[2 * device..][..2].iter().find_map(|spans: &Vec<Span>| {
            spans.get(spans.partition_point(|span| span.end < end)).filter(|span| span.end == end)
        })
    };
    let transfers = timelines.iter().flatten().filter_map(|to| Some([sender(to.source?)?, to]));
    for (id, [from, to]) in (1..).zip(transfers) {
        events.extend([arrow(id, "s", from), arrow(id, "f", to)]);
    }
    let file = json!({"traceEvents": events, "displayTimeUnit": "ms"});
    write_atomically(path, |out| writeln!(out, "{file}")).map_err(file_error)
}

fn slice(span: &Span) -> Value {
    let Label { step, band, frame } = span.label;
    let mut args =
        json!({"phase": span.phase, "step": step, "band": band, "frame": frame, "work": span.work});
    args.as_object_mut().into_iter().for_each(|args| args.retain(|_, value| !value.is_null()));
    let [start, length] = [span.start, span.end - span.start].map(microseconds);
    json!({"ph": "X", "pid": 1, "tid": track(span), "name": span.name(), "ts": start, "dur": length, "cat": span.phase, "args": args})
}

/// One end of a flow. It belongs to the slice that encloses it.
fn arrow(id: usize, end: &str, span: &Span) -> Value {
    let middle = microseconds((span.start + span.end) / 2);
    json!({"ph": end, "bp": "e", "id": id, "pid": 1, "tid": track(span), "name": "transfer", "cat": "transfer", "ts": middle})
}

fn track(span: &Span) -> usize {
    span.device + if span.is_on_transfer_lane { 1001 } else { 1 }
}

fn microseconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}
