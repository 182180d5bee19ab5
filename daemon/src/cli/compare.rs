//! `rowband compare`.

use super::output::Console;
use rowband_formats::write_atomically;
use rowband_lab::compare::{self, Experiment, page, table};
use rowband_scheduler::report::{Error, Status};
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
}

pub fn run(
    Arguments { experiment: path, output }: &Arguments,
    console: &Console,
) -> Result<Status, Error> {
    let experiment = Experiment::read(path)?;
    std::fs::create_dir_all(output).map_err(|error| {
        Error::bad_input(format!("cannot make the folder {}: {error}", output.display()))
    })?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let [csv, html] = ["csv", "html"].map(|extension| output.join(format!("{name}.{extension}")));
    check_replaceable(&csv, table::CSV_START)?;
    check_replaceable(&html, page::START)?;
    let rows = compare::run(&experiment, path.parent().unwrap_or(Path::new(".")), &|text| {
        console.note(text)
    })?;

    write_atomically(&csv, |out| out.write_all(table::csv(&rows).as_bytes()))
        .map_err(file_error)?;
    write_atomically(&html, |out| out.write_all(page::html(&experiment, &rows).as_bytes()))
        .map_err(file_error)?;
    let [csv, html] = [csv, html].map(|path| path.display().to_string());
    console.note(&format!("wrote {csv} and {html}"));

    // That some cases fail is a finding. That all do is a failure.
    if let Some(Err(error)) =
        rows.iter().map(|row| &row.outcome).min_by_key(|outcome| outcome.is_err())
    {
        return Err(error.clone());
    }
    let records: Vec<_> = rows.iter().map(table::record).collect();
    console.print(
        &json!({"status": Status::Ok, "rows": records, "csv": csv, "html": html}),
        table::text(&rows),
    )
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
