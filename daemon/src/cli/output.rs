//! What a command prints and writes. Results go to standard output, and the rest to standard error.

use indicatif::{ProgressBar, ProgressStyle};
use rowband_client::report::{report_json, word};
use rowband_core::internal::array::Array;
use rowband_formats::{self as formats, Format, Trajectory};
use rowband_lab::Measurement;
use rowband_scheduler::report::{Code, Error, Outcome, Report, Status};
use rowband_setup::config::file_error;
use serde::Serialize;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

/// The terminal, or whatever stands in for it.
pub struct Console {
    pub is_json: bool,
    /// Doubts about the input, which a report in JSON repeats.
    warnings: RefCell<Vec<String>>,
}

impl Console {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, warnings: RefCell::default() }
    }

    pub fn warn(&self, text: &str) {
        self.note(&format!("warning: {text}"));
        self.warnings.borrow_mut().push(text.into());
    }

    pub fn note(&self, text: &str) {
        let _ = writeln!(io::stderr(), "rowband: {text}");
    }

    /// Prints a command's result, for programs or for people.
    pub fn print(&self, report: &Value, text: impl std::fmt::Display) -> Result<Status, Error> {
        let mut report = report.clone();
        for warning in self.warnings.take() {
            match &mut report["warnings"] {
                Value::Array(warnings) => warnings.push(warning.into()),
                absent => *absent = json!([warning]),
            }
        }
        write_out(
            |out| if self.is_json { writeln!(out, "{report}") } else { write!(out, "{text}") },
        )?;
        Ok(Status::Ok)
    }

    /// The same for a result that is too long to be made in both forms, and has no warnings.
    pub fn print_long(
        &self,
        report: impl Serialize,
        text: impl FnOnce() -> String,
    ) -> Result<Status, Error> {
        write_out(|out| match self.is_json {
            true => writeln!(out, "{}", serde_json::to_string(&report)?),
            false => out.write_all(text().as_bytes()),
        })?;
        Ok(Status::Ok)
    }

    /// Prints what a command of the lab found, and gives its status.
    pub fn show(&self, Measurement { status, report, text }: Measurement) -> Result<Status, Error> {
        self.print(&report, text).and(Ok(status))
    }

    /// Reports an error, and gives its status.
    pub fn fail(&self, error: &Error) -> Status {
        self.note(&error.message);
        let mut fields = json!(error);
        let status = fields.as_object_mut().and_then(|fields| fields.shift_remove("status"));
        let _ = self.print(&json!({"status": status, "error": fields}), "");
        error.status
    }

    /// Refuses, before any long work, a file that plainly cannot be written.
    pub fn check_output(&self, path: &Path) -> Result<(), Error> {
        if self.is_json && formats::is_standard_output(path) {
            return Err(Error::bad_input(
                "with --json, standard output is the report's: name a file",
            ));
        }
        Format::of_path(path).map(drop).map_err(file_error)
    }

    /// Writes an array, in a .mat file with its members as pages if it `has_pages`.
    pub fn save(&self, path: &Path, array: &Array, has_pages: bool) -> Result<(), Error> {
        let is_text = matches!(Format::of_path(path), Ok(Format::Text | Format::Csv | Format::Tsv));
        if is_text && array.dtype().is_complex() {
            self.note(
                "Octave reads complex text with dlmread; its load misreads it, and needs .mat",
            );
        }
        let write = if has_pages { formats::write_pages } else { formats::write };
        write(path, array).map_err(file_error)
    }

    /// Writes a job's arrays and its report.
    pub fn deliver(
        &self,
        outcome: &Outcome,
        ran_in: &str,
        destination: &Destination,
    ) -> Result<Status, Error> {
        match (&destination.output, outcome.arrays.first(), Trajectory::of(&outcome.arrays)) {
            (Some(path), _, Some(trajectory)) => trajectory.save(path).map_err(file_error)?,
            (Some(path), Some(array), _) => self.save(path, array, destination.has_pages)?,
            (Some(path), None, _) => self.note(&format!(
                "the result is all in the report, so {} is not written",
                path.display()
            )),
            _ if self.would_drop(outcome, destination) => {
                self.note("with --json, only -o writes the result")
            }
            (None, _, Some(trajectory)) => write_out(|out| trajectory.write(out))?,
            (None, Some(array), _) if !self.is_json => {
                write_out(|out| formats::write_text(out, array))?
            }
            (None, ..) => {}
        }
        if let Some(path) = &destination.trace {
            let name = outcome.report.name.as_deref().unwrap_or("rowband");
            super::trace::write(path, &outcome.trace, name)?;
        }
        self.report(outcome, ran_in)
    }

    /// Whether [`Self::deliver`] would put the result nowhere.
    pub fn would_drop(&self, outcome: &Outcome, destination: &Destination) -> bool {
        let is_in_report = outcome.arrays.is_empty() || lone_value(outcome).is_some();
        self.is_json && destination.output.is_none() && !is_in_report
    }

    /// Tells how a job went, and gives its status.
    pub fn report(&self, outcome: &Outcome, ran_in: &str) -> Result<Status, Error> {
        let report = &outcome.report;
        report.events.iter().for_each(|event| self.note(&event.message));
        report.warnings.iter().for_each(|warning| self.note(&format!("warning: {warning}")));
        if !self.is_json {
            self.note(&summary(report));
        }
        let fields: String =
            report.fields.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        let mut json = report_json(report, ran_in);
        if let Some(value) = lone_value(outcome) {
            json["value"] = value.into();
        }
        self.print(&json, fields)?;
        Ok(report.status)
    }
}

/// A result that is one number, if JSON can hold it.
fn lone_value(outcome: &Outcome) -> Option<f64> {
    let scalar = outcome.arrays.first().filter(|array| array.shape().is_empty())?;
    let [value] = scalar.to_f64()[..] else { return None };
    value.is_finite().then_some(value)
}

/// Where a result goes.
#[derive(clap::Args)]
pub struct Destination {
    /// The file to write, whose extension picks its format [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write a timeline of every device, which Perfetto opens
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
    /// Whether the input had the members of a batch as MATLAB's pages.
    #[arg(skip)]
    pub has_pages: bool,
}

impl Destination {
    /// As [`Console::check_output`].
    pub fn check(&self, console: &Console) -> Result<(), Error> {
        if let Some(trace) = &self.trace {
            let place = |path| std::path::absolute(path).ok();
            if self.output.as_ref().is_some_and(|output| place(output) == place(trace)) {
                return Err(Error::bad_input("-o and --trace name the same file"));
            }
            // Any other name will do for a trace, which is always JSON.
            if formats::is_standard_output(trace) {
                console.check_output(trace)?;
            }
        }
        self.output.as_ref().map_or(Ok(()), |output| console.check_output(output))
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn write_out(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed(Code::Output, format!("cannot print: {error}")))
        }
        _ => Ok(()),
    }
}

fn summary(report: &Report) -> String {
    let devices: Vec<_> =
        report.devices.iter().map(|device| format!("{} ({})", device.id, device.name)).collect();
    let mut text = format!(
        "{} in {:.1} ms on {}",
        word(report.status),
        report.time_ms.total,
        devices.join(", ")
    );
    text.extend(report.name.iter().map(|name| format!(", as \"{name}\"")));
    if !report.energies.is_empty() {
        let named: Vec<_> = report
            .energies
            .iter()
            .map(|(name, &value)| format!("{name} {}", value as f32))
            .collect();
        text += &format!("\n  {}", named.join(", "));
    }
    if let Some(solve) = &report.solve {
        text += &format!(
            "\n  n {}, {} factors, refinement steps {}, backward error {:.1e}, rcond {:.1e}, error bound {:.1e}",
            solve.n,
            solve.factors,
            solve.refinement_steps,
            solve.backward_error,
            solve.rcond,
            solve.error_bound
        );
        text.extend(solve.rank.map(|rank| format!(", rank {rank}")));
        text.extend(solve.singular_values.iter().map(|all| format!("\n  singular values {all:?}")));
    }
    text
}

/// Shows a job's progress as a bar on a terminal, once the work has gone on for a while.
pub fn progress_bar() -> impl Fn(f64) + Send + Sync {
    let style = ProgressStyle::with_template("{wide_bar} {percent:>3}% {elapsed}")
        .expect("the template is valid");
    let bar =
        ProgressBar::new(1000).with_style(style).with_finish(indicatif::ProgressFinish::AndClear);
    move |fraction| {
        if bar.elapsed() > Duration::from_millis(500) {
            bar.set_position((fraction * 1000.0) as u64);
        }
    }
}
