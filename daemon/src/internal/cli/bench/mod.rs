//! `rowband bench`.

mod daemon;
mod lessons;
mod operation;
mod resident;
pub mod rig;
pub mod sketch;
mod solve;

use super::output::Console;
use super::table::Chosen;
use rowband_scheduler::report::{Error, Status};

#[derive(clap::Subcommand)]
pub enum Subject {
    /// Time checked solves of seeded matrices
    Solve(solve::Arguments),
    /// Time round trips to a running daemon, alone and beside a large solve
    Daemon(daemon::Arguments),
    #[command(flatten)]
    Operation(Chosen<operation::Flags>),
    #[command(flatten)]
    Lesson(lessons::Lesson),
}

pub fn run(subject: &Subject, console: &Console) -> Result<Status, Error> {
    match subject {
        Subject::Solve(arguments) => solve::run(arguments, console),
        Subject::Daemon(arguments) => daemon::run(arguments, console),
        Subject::Operation(chosen) => operation::run(chosen, console),
        Subject::Lesson(lesson) => lessons::run(lesson, console),
    }
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}
