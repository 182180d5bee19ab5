//! `rowband bench`.

use super::flags::Input;
use super::output::Console;
use super::submit::Daemon;
use super::table::Chosen;
use rowband_lab::bench::{daemon, operation, soak, solve};
use rowband_lab::lessons;
use rowband_scheduler::report::{Error, Status};

#[derive(clap::Subcommand)]
pub enum Subject {
    // These come first, since a name here hides the same one in the table.
    #[command(flatten)]
    Own(Own),
    #[command(flatten)]
    Operation(Chosen<Flags>),
    #[command(flatten)]
    Lesson(lessons::Lesson),
}

#[derive(clap::Subcommand)]
pub enum Own {
    /// Time checked solves of seeded matrices
    Solve(solve::Arguments),
    /// Put a daemon of its own under a long, rough load, and check that it holds
    Soak(soak::Arguments),
    /// Time round trips to a running daemon, alone and beside a large solve
    #[group(skip)]
    Daemon {
        #[command(flatten)]
        arguments: daemon::Arguments,
        #[command(flatten)]
        daemon: Daemon,
    },
}

#[derive(clap::Args)]
pub struct Flags {
    #[command(flatten)]
    arguments: operation::Arguments,
    #[command(flatten)]
    input: Input,
}

pub fn run(subject: &Subject, console: &Console) -> Result<Status, Error> {
    let note = &|text: &str| console.note(text);
    console.show(match subject {
        Subject::Own(Own::Solve(arguments)) => solve::run(arguments, note)?,
        Subject::Own(Own::Soak(arguments)) => soak::run(arguments, note)?,
        Subject::Own(Own::Daemon { arguments, daemon }) => {
            daemon::run(arguments, daemon.socket.as_deref())?
        }
        Subject::Operation(Chosen { routine, parameters, inputs, flags }) => {
            let inputs = inputs.iter().map(|source| flags.input.read(source, console));
            let inputs = inputs.collect::<Result<_, _>>()?;
            let work = operation::Work { routine, parameters, inputs, dtype: flags.input.dtype };
            operation::run(&work, &flags.arguments, note)?
        }
        Subject::Lesson(lesson) => lessons::run(lesson, note)?,
    })
}
