//! `rowband solve`.

use super::flags::Input;
use super::output::Console;
use super::submit::Submission;
use rowband_core::internal::array::{Array, Dtype, bytes_of};
use rowband_formats::{BatchAxis, Expected, read_system};
use rowband_scheduler::job::{Job, Options};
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
    let system = read_system(&arguments.a, arguments.b.as_deref(), &options).map_err(file_error)?;
    arguments.submission.destination.has_pages = system.axis == BatchAxis::Last;
    let a = input.accept(&system.a, console);
    let (a, b) = match &system.b {
        Some(b) => (a, input.accept(b, console)),
        None if arguments.row_sums => (a.clone(), row_sums(&a)),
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
    if is_batch {
        job.parameters =
            job.parameters.with("partial", true).with("member-rcond", arguments.member_rcond);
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

/// A times ones, in A's precision. Entries that are not finite are left for the solver to find in A.
fn row_sums(a: &Array) -> Array {
    let (&width, shape) = a.shape().split_last().unwrap_or((&1, &[]));
    let parts = 1 + usize::from(a.dtype().is_complex());
    let wide = a.with_precision(Dtype::F64);
    let sum = |row: &[f64], part: usize| {
        row.iter().skip(part).step_by(parts).filter(|entry| entry.is_finite()).sum::<f64>()
    };
    let mut sums: Vec<_> = wide
        .values()
        .chunks((width * parts).max(1))
        .flat_map(|row| (0..parts).map(move |part| sum(row, part)))
        .collect();
    sums.resize(parts * shape.iter().product::<usize>(), 0.0);
    Array::from_bytes(wide.dtype(), shape, bytes_of(sums)).with_precision(a.dtype().precision())
}

/// Splits [A b] into its two parts.
fn split_augmented(both: &Array) -> Option<(Array, Array)> {
    let (&width, b_shape) = both.shape().split_last()?;
    let order = *b_shape.last().filter(|&&order| order + 1 == width)?;
    let size = both.dtype().size();
    let mut a = Vec::with_capacity(both.bytes().len());
    let mut b = Vec::new();
    for (row, last) in both.bytes().chunks(width * size).map(|row| row.split_at(order * size)) {
        a.extend_from_slice(row);
        b.extend_from_slice(last);
    }
    Some((
        Array::from_bytes(both.dtype(), &[b_shape, &[order]].concat(), a.into()),
        Array::from_bytes(both.dtype(), b_shape, b.into()),
    ))
}
