//! `rowband compare`.

use super::output::Console;
use super::{interrupt, trace};
use rowband_formats::write_atomically;
use rowband_lab::compare::{self, Row, Study, page, table};
use rowband_scheduler::report::{Code, Error, Status};
use rowband_setup::config::file_error;
use serde_json::json;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Arguments {
    /// A RON file, such as those in configs/experiments
    experiment: PathBuf,
    /// The folder for NAME.csv and NAME.html
    #[arg(short, long, value_name = "FOLDER", default_value = ".")]
    output: PathBuf,
    /// Also write each case's timeline for Perfetto, as NAME.traces/ROW.json
    #[arg(long)]
    trace: bool,
}

pub fn run(arguments: &Arguments, console: &Console) -> Result<Status, Error> {
    let study = Study::read(&arguments.experiment)?;
    study.remarks.iter().for_each(|remark| console.note(remark));
    let name = arguments.experiment.file_stem().unwrap_or_default().to_string_lossy();
    let [csv, html, traces] = ["csv", "html", "traces"]
        .map(|extension| arguments.output.join(format!("{name}.{extension}")));
    let folder = if arguments.trace { &traces } else { &arguments.output };
    std::fs::create_dir_all(folder).map_err(|error| {
        Error::bad_input(format!("cannot make the folder {}: {error}", folder.display()))
    })?;
    check_replaceable(&csv, table::CSV_START)?;
    check_replaceable(&html, page::START)?;
    let old_traces = if arguments.trace { numbered_files(&traces) } else { Vec::new() };
    old_traces.iter().try_for_each(|path| check_replaceable(path, trace::START))?;

    let stop = interrupt::watch()?;
    let rows = compare::run(&study, &stop, &|text| console.note(text))?;
    if rows.is_empty() {
        return Err(Error::failed(Code::Cancelled, "interrupted before any case was finished"));
    }
    for (path, text) in [(&csv, table::csv(&rows)), (&html, page::html(&study, &rows))] {
        write_atomically(path, |out| out.write_all(text.as_bytes())).map_err(file_error)?;
    }
    let [csv, html] = [csv, html].map(|path| path.display().to_string());
    console.note(&format!("wrote {csv} and {html}"));
    let records: Vec<_> = rows.iter().map(table::record).collect();
    let mut report = json!({"status": Status::Ok, "rows": records, "csv": csv, "html": html});
    if arguments.trace {
        old_traces.iter().for_each(|path| _ = std::fs::remove_file(path));
        report["traces"] = json!(write_traces(&traces, &rows)?);
    }

    if rows.len() < study.cases() {
        let why = format!("interrupted; {} of {} cases are in {csv}", rows.len(), study.cases());
        return Err(Error::failed(Code::Cancelled, why));
    }
    // That some cases fail is a finding. That all do is a failure.
    if let Some(Err(error)) = rows.iter().map(Row::outcome).min_by_key(Result::is_err) {
        return Err(error.clone());
    }
    console.print(&report, table::text(&rows))
}

/// Gives the file of each row that has one.
fn write_traces(folder: &Path, rows: &[Row]) -> Result<Vec<Option<String>>, Error> {
    let write = |(number, row): (usize, &Row)| {
        let Ok(outcome) = row.outcome() else { return Ok(None) };
        let path = folder.join(format!("{number}.json"));
        let name = format!("{} on {}, size {}, {}", row.strategy, row.set, row.size, row.source());
        trace::write(&path, &outcome.trace, &name).and(Ok(Some(path.display().to_string())))
    };
    (1..).zip(rows).map(write).collect()
}

/// Those in `folder` that are named as traces are.
fn numbered_files(folder: &Path) -> Vec<PathBuf> {
    let number =
        |path: &Path| path.file_name()?.to_str()?.strip_suffix(".json")?.parse::<usize>().ok();
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).filter(|path| number(path).is_some()).collect()
}

/// The user never typed this file's name, so it may replace an earlier comparison and nothing else.
fn check_replaceable(path: &Path, start: &str) -> Result<(), Error> {
    let mut found = Vec::new();
    let read =
        File::open(path).and_then(|file| file.take(start.len() as u64).read_to_end(&mut found));
    if read.is_ok() && found != start.as_bytes() {
        let path = path.display();
        return Err(Error::bad_input(format!(
            "{path} is no earlier comparison: move it, or give -o"
        )));
    }
    Ok(())
}
