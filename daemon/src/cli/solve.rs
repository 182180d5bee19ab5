//! `rowband solve`.

use super::flags::Input;
use super::output::Console;
use super::submit::Submission;
use rowband_formats::{BatchAxis, Expected, read_system};
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::linalg::{Assume, Structure, row_sums, split_augmented};
use rowband_scheduler::report::{Error, Status};
use rowband_setup::config::file_error;

#[derive(clap::Args)]
#[group(id = "solve")]
pub struct Arguments {
    /// The matrix: n x n, count x n x n for a batch, or n x (n + 1) with b as its last column
    #[arg(value_name = "A")]
    a: String,
    /// The right-hand sides, with one dimension fewer than A or as many
    #[arg(value_name = "B")]
    b: Option<String>,
    /// Take b = A times ones
    #[arg(long, conflicts_with = "b")]
    row_sums: bool,
    /// What A is: auto, general, positive, positive-upper, lower or upper
    ///
    /// `positive` means Hermitian and positive definite, and reads the lower triangle. The last
    /// three read only the triangle that they name.
    #[arg(long, value_name = "KIND", default_value_t)]
    assume: Assume,
    /// Solve with the transpose of A, unconjugated
    #[arg(long)]
    transposed: bool,
    /// Use one B, of n or n x k, for every member of a batch
    #[arg(long, requires = "b")]
    shared: bool,
    /// Report the rcond of each member of a batch
    #[arg(long)]
    member_rcond: bool,
    #[command(flatten)]
    submission: Submission,
    #[command(flatten)]
    input: Input,
}

pub fn run(mut arguments: Arguments, console: &Console) -> Result<Status, Error> {
    arguments.submission.destination.check(console)?;
    let input = &arguments.input;
    let has_sides = arguments.b.is_some() || arguments.row_sums;
    let options = input.options(if has_sides { Expected::Square } else { Expected::Augmented });
    let system = read_system(&arguments.a, arguments.b.as_deref(), arguments.shared, &options)
        .map_err(file_error)?;
    let Arguments { assume, transposed, .. } = arguments;
    arguments.submission.destination.has_pages = system.axis == BatchAxis::Last;
    let a = input.accept(&system.a, console);
    let (a, b) = match &system.b {
        Some(b) => (a, input.accept(b, console)),
        None if arguments.row_sums => {
            let structure = Structure { assume, is_transposed: transposed, is_column_major: false };
            let b = row_sums(&a, structure).map_err(|error| name_files(error, &arguments))?;
            (a, b)
        }
        None => split_augmented(&a).ok_or_else(|| {
            let file = &arguments.a;
            let shape = a.shape();
            Error::bad_input(format!(
                "{file} has shape {shape:?}, not n x (n + 1): give B too, or --row-sums"
            ))
        })?,
    };
    let is_batch = a.shape().len() == 3;
    let mut job = Job::solve(a, b, Options::default());
    // A daemon of the first release refuses parameters, so only those that matter are sent.
    let switches = [
        ("partial", is_batch),
        ("member-rcond", is_batch && arguments.member_rcond),
        ("transposed", transposed),
        ("shared", arguments.shared),
    ];
    for (name, _) in switches.into_iter().filter(|&(_, is_on)| is_on) {
        job.parameters = job.parameters.with(name, true);
    }
    if assume != Assume::Auto {
        job.parameters = job.parameters.with("assume", assume);
    }
    let result = arguments.submission.submit(job, console);
    result.map_err(|error| name_files(error, &arguments))
}

/// The engine knows its inputs only by their places.
fn name_files(error: Error, arguments: &Arguments) -> Error {
    let files = [&arguments.a, arguments.b.as_ref().unwrap_or(&arguments.a)];
    let at_fault = error.details.inputs.iter().filter_map(|&input| files.get(input));
    let mut names: Vec<_> = at_fault.map(|file| file.as_str()).collect();
    names.dedup();
    if names.is_empty() { error } else { error.context(names.join(" and ")) }
}
