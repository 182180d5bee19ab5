//! A job's timeline in the Trace Event format, which Perfetto and chrome://tracing open.

use rowband_formats::write_atomically;
use rowband_scheduler::report::{Error, Trace};
use rowband_setup::config::file_error;
use serde_json::json;
use std::path::Path;

/// Writes a track for each device that worked, with a slice for each of its lists.
pub fn write(path: &Path, trace: &Trace) -> Result<(), Error> {
    let mut events =
        vec![json!({"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "rowband"}})];
    for (device, id) in trace.devices.iter().enumerate() {
        let track = device + 1;
        let spans = trace.timeline(device);
        if !spans.is_empty() {
            events.push(json!({"ph": "M", "pid": 1, "tid": track, "name": "thread_name", "args": {"name": id}}));
        }
        events.extend(spans.iter().map(|span| {
            let [start, length] = [span.start, span.end - span.start].map(|time| time.as_nanos() as f64 / 1e3);
            json!({"ph": "X", "pid": 1, "tid": track, "name": span.phase, "ts": start, "dur": length, "args": {"work": span.work}})
        }));
    }
    let file = json!({"traceEvents": events, "displayTimeUnit": "ms"});
    write_atomically(path, |out| writeln!(out, "{file}")).map_err(file_error)
}
