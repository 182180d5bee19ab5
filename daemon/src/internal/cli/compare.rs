//! `rowband compare`.

use super::output::Console;
use crate::internal::compare::{self, Experiment, page, table};
use crate::internal::formats::write_atomically;
use rowband_scheduler::internal::report::{Error, Status};
use serde_json::json;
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
    let rows = compare::run(&experiment, path.parent().unwrap_or(Path::new(".")), &|text| {
        console.note(text)
    })?;

    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    let [csv, html] = ["csv", "html"].map(|extension| output.join(format!("{name}.{extension}")));
    write_atomically(&csv, |out| out.write_all(table::csv(&rows).as_bytes()))?;
    write_atomically(&html, |out| out.write_all(page::html(&experiment, &rows).as_bytes()))?;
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
