//! The rows of a comparison as JSON, as CSV and as aligned text.

use super::row::Row;
use rowband_client::report::word;
use serde_json::{Value, json};

/// How every CSV of a comparison starts.
pub const CSV_START: &str = "size,set,strategy,source,";

/// A row's fields. Their names and order are those of the CSV's columns.
pub fn record(row: &Row) -> Value {
    let report = row.outcome().ok().map(|outcome| &outcome.report);
    let timed = row.timed.as_ref().ok();
    let status = row.outcome().map_or_else(|error| error.status, |outcome| outcome.report.status);
    json!({
        "size": row.size,
        "set": row.set,
        "strategy": row.strategy,
        "source": row.source(),
        "status": status,
        "total_ms": row.milliseconds(),
        "speed_up": row.speed_up,
        "simulated_ms": if row.is_simulated { row.milliseconds() } else { row.predicted },
        "ran_as": report.map(|report| report.strategy),
        "shares": shares(row),
        "hardware": row.hardware,
        "note": note(row),
        "runs": timed.map(|timed| timed.runs),
        "least_ms": timed.map(|timed| timed.range[0]),
        "most_ms": timed.map(|timed| timed.range[1]),
    })
}

fn shares(row: &Row) -> String {
    let devices = row.outcome().into_iter().flat_map(|outcome| &outcome.report.devices);
    devices
        .map(|device| format!("{} {:.0}%", device.id, 100.0 * device.share))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Why a case failed, or what it met on the way.
pub fn note(row: &Row) -> String {
    match row.outcome() {
        Ok(outcome) => {
            outcome.report.events.iter().map(|event| &*event.message).collect::<Vec<_>>().join("; ")
        }
        Err(error) => error.message.clone(),
    }
}

/// With a header.
pub fn csv(rows: &[Row]) -> String {
    let records: Vec<_> = rows.iter().map(record).collect();
    let fields = |record: &Value| record.as_object().cloned().unwrap_or_default();
    let header =
        records.iter().take(1).map(|record| fields(record).keys().cloned().collect::<Vec<_>>());
    let lines = records.iter().map(|record| fields(record).values().map(csv_cell).collect());
    header.chain(lines).map(|cells| cells.join(",") + "\n").collect()
}

fn csv_cell(value: &Value) -> String {
    let Some(text) = value.as_str() else {
        return if value.is_null() { String::new() } else { value.to_string() };
    };
    // A spreadsheet would take these as the start of a formula.
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    match text.contains([',', ';', '"', '\t', '\n', '\r']) {
        true => format!("\"{guard}{}\"", text.replace('"', "\"\"")),
        false => format!("{guard}{text}"),
    }
}

/// The cells that people see, under their headings. Columns that are all empty are left out.
pub fn cells(rows: &[Row]) -> Vec<Vec<String>> {
    let headings =
        ["size", "set", "strategy", "source", "ms", "speed-up", "simulated ms", "ran", "note"];
    let line = |row: &Row| {
        let prediction = |(predicted, measured): (f64, f64)| {
            format!("{} ({:+.0}%)", figure(predicted), 100.0 * (predicted / measured - 1.0))
        };
        let ran = row
            .outcome()
            .map(|outcome| format!("{}: {}", word(outcome.report.strategy), shares(row)));
        [
            row.size.to_string(),
            row.set.clone(),
            row.strategy.clone(),
            row.source().into(),
            row.milliseconds().map(figure).unwrap_or_default(),
            row.speed_up.map(|speed_up| format!("{speed_up:.2}")).unwrap_or_default(),
            row.predicted.zip(row.milliseconds()).map(prediction).unwrap_or_default(),
            ran.unwrap_or_else(|error| word(error.status)),
            note(row),
        ]
    };
    let lines: Vec<_> = rows.iter().map(line).collect();
    let is_used = |&column: &usize| lines.iter().any(|line| !line[column].is_empty());
    let columns: Vec<_> = (0..headings.len()).filter(is_used).collect();
    let pick = |line: &[String; 9]| {
        columns.iter().map(|&column| line[column].replace(char::is_control, " ")).collect()
    };
    [headings.map(String::from)].iter().chain(&lines).map(pick).collect()
}

/// For a terminal.
pub fn text(rows: &[Row]) -> String {
    aligned(&cells(rows))
}

/// Lines of cells, in columns.
pub fn aligned(cells: &[Vec<String>]) -> String {
    let width =
        |column: usize| cells.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: Vec<_> = (0..cells[0].len()).map(width).collect();
    let line = |line: &Vec<String>| {
        let padded: Vec<_> =
            line.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        padded.join("  ").trim_end().to_owned() + "\n"
    };
    cells.iter().map(line).collect()
}

/// A time, to three digits at least.
pub fn figure(milliseconds: f64) -> String {
    let decimals = (2.0 - milliseconds.log10().floor()).clamp(0.0, 4.0) as usize;
    format!("{milliseconds:.decimals$}")
}
