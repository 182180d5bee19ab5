//! `rowband run`.

use super::flags::Input;
use super::output::Console;
use super::submit::Submission;
use super::table::Chosen;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Error, Status};

#[derive(clap::Args)]
#[command(subcommand_value_name = "OP", arg_required_else_help = true)]
pub struct Arguments {
    #[command(subcommand)]
    chosen: Chosen<Flags>,
}

#[derive(clap::Args)]
struct Flags {
    #[command(flatten)]
    submission: Submission,
    #[command(flatten)]
    input: Input,
}

pub fn run(arguments: &Arguments, console: &Console) -> Result<Status, Error> {
    let Chosen { routine, parameters, inputs, flags } = &arguments.chosen;
    let Flags { submission, input } = flags;
    submission.destination.check(console)?;
    let mut parameters = parameters.clone();
    let read = |source: &String| {
        let loaded = input.load(source)?;
        for (name, value) in &loaded.settings {
            parameters.0.entry((*name).into()).or_insert(value.clone());
        }
        Ok(input.accept(&loaded, console))
    };
    let inputs = inputs.iter().map(read).collect::<Result<_, Error>>()?;
    // A file may hold settings that are for another operation.
    parameters.0.retain(|name, _| routine.parameters.iter().any(|known| known.name == name));
    let operation = routine.name.into();
    submission.submit(Job { operation, parameters, inputs, options: Options::default() }, console)
}
