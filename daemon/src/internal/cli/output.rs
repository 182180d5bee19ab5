//! What a command prints and writes. Results go to standard output, and the rest to standard error.

use crate::internal::formats::{self, Format, Trajectory};
use crate::internal::report::{report_json, word};
use indicatif::{ProgressBar, ProgressStyle};
use rowband_scheduler::internal::job::Control;
use rowband_scheduler::internal::report::{Error, Outcome, Report, Status};
use serde_json::{Value, json};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

/// The terminal, or whatever stands in for it.
pub struct Console {
    pub is_json: bool,
}

impl Console {
    pub fn note(&self, text: &str) {
        let _ = writeln!(io::stderr(), "rowband: {text}");
    }

    /// Prints a command's result, for programs or for people.
    pub fn print(&self, report: &Value, text: impl std::fmt::Display) -> Result<Status, Error> {
        write_out(
            |out| if self.is_json { writeln!(out, "{report}") } else { write!(out, "{text}") },
        )?;
        Ok(Status::Ok)
    }

    /// Reports an error, and gives its status.
    pub fn fail(&self, error: &Error) -> Status {
        self.note(&error.message);
        let _ = self.print(&json!({"status": error.status, "error": {"code": error.code, "message": error.message}}), "");
        error.status
    }

    /// Writes a job's arrays and its report.
    pub fn deliver(
        &self,
        outcome: &Outcome,
        ran_in: &str,
        destination: &Destination,
    ) -> Result<Status, Error> {
        match (&destination.output, outcome.arrays.first(), Trajectory::of(&outcome.arrays)) {
            (Some(path), _, Some(trajectory)) => trajectory.save(path)?,
            (Some(path), Some(array), _) => formats::write(path, array)?,
            (None, _, Some(trajectory)) if !self.is_json => write_out(|out| trajectory.write(out))?,
            (None, Some(array), _) if !self.is_json => {
                write_out(|out| formats::write_text(out, array))?
            }
            _ => {}
        }
        if let Some(path) = &destination.trace {
            crate::internal::trace::write(path, &outcome.trace)?;
        }
        self.report(&outcome.report, ran_in)
    }

    /// Tells how a job went, and gives its status.
    pub fn report(&self, report: &Report, ran_in: &str) -> Result<Status, Error> {
        report.events.iter().for_each(|event| self.note(&event.message));
        report.warnings.iter().for_each(|warning| self.note(&format!("warning: {warning}")));
        if !self.is_json {
            self.note(&summary(report));
        }
        let fields: String =
            report.fields.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
        self.print(&report_json(report, ran_in), fields)?;
        Ok(report.status)
    }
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
}

impl Destination {
    /// Refuses, before any long work, a file that plainly cannot be written.
    pub fn check(&self) -> Result<(), Error> {
        self.output.as_deref().map(Format::of_path).transpose()?;
        Ok(())
    }
}

/// Writes to standard output. A reader that has seen enough, such as `head`, is no error.
pub fn write_out(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<(), Error> {
    let mut out = BufWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::failed("output", format!("cannot print: {error}")))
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

/// A job's control, with such a bar.
pub fn control_with_bar() -> Control {
    Control::with_progress(progress_bar())
}
