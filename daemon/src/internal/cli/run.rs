//! `rowband run`, with a subcommand for each entry in the table of operations.

use super::flags::Input;
use super::output::Console;
use super::submit::Submission;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches};
use rowband_core::internal::operation::{Operation, Parameters};
use rowband_core::internal::operations::{OPERATIONS, find};
use rowband_scheduler::internal::job::{Job, Options};
use rowband_scheduler::internal::report::{Error, Status};

pub struct Arguments {
    operation: &'static Operation,
    parameters: Parameters,
    common: Common,
}

#[derive(Args)]
struct Common {
    inputs: Vec<String>,
    #[command(flatten)]
    submission: Submission,
    #[command(flatten)]
    input: Input,
}

fn subcommand(operation: &Operation) -> Command {
    let flags = operation.parameters.iter().map(|parameter| {
        let flag = Arg::new(parameter.name)
            .long(parameter.name)
            .help(parameter.help)
            .action(ArgAction::Set);
        if parameter.is_switch {
            flag.num_args(0).default_missing_value("true")
        } else {
            flag.allow_hyphen_values(true)
        }
    });
    let command = Common::augment_args(Command::new(operation.name).args(flags));
    command
        .about(operation.summary)
        .mut_arg("inputs", |inputs| inputs.value_name("INPUT").help(operation.inputs))
}

impl Args for Arguments {
    fn augment_args(command: Command) -> Command {
        let command = command
            .subcommand_required(true)
            .arg_required_else_help(true)
            .subcommand_value_name("OP");
        command.subcommands(OPERATIONS.iter().map(|operation| subcommand(operation)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Arguments {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (name, matches) = matches.subcommand().expect("a subcommand is required");
        let operation = find(name).expect("the subcommands come from the table");
        let given = operation.parameters.iter().filter_map(|known| {
            Some((known.name.into(), matches.get_one::<String>(known.name)?.clone()))
        });
        Ok(Self {
            operation,
            parameters: Parameters(given.collect()),
            common: Common::from_arg_matches(matches)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|arguments| *self = arguments)
    }
}

pub fn run(arguments: &Arguments, console: &Console) -> Result<Status, Error> {
    let Common { inputs, submission, input } = &arguments.common;
    submission.destination.check()?;
    let inputs =
        inputs.iter().map(|source| input.read(source, console)).collect::<Result<_, _>>()?;
    let (operation, parameters) = (arguments.operation.name.into(), arguments.parameters.clone());
    submission.submit(Job { operation, parameters, inputs, options: Options::default() }, console)
}
