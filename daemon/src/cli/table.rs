//! A subcommand for each entry in the table of operations, with a flag for each of its parameters.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, Subcommand};
use rowband_core::internal::operation::{Operation, Parameter, Parameters};
use rowband_core::internal::operations::{OPERATIONS, find};

const INPUTS: &str = "inputs";

/// The operation that a command line names, and what it gives to it.
pub struct Chosen<Flags> {
    pub operation: &'static Operation,
    pub parameters: Parameters,
    pub inputs: Vec<String>,
    /// The flags that the command has for every operation.
    pub flags: Flags,
}

/// The parameters of `operation`, except any whose name the command has a use for itself.
fn parameters<Flags: Args>(operation: &Operation) -> impl Iterator<Item = &Parameter> {
    let command = Flags::augment_args(Command::new(operation.name));
    operation.parameters.iter().filter(move |parameter| {
        command.get_arguments().all(|flag| flag.get_long() != Some(parameter.name))
    })
}

fn subcommand<Flags: Args>(operation: &Operation) -> Command {
    let flags = parameters::<Flags>(operation).map(|&Parameter { name, help, is_switch }| {
        let flag = Arg::new(name).long(name).help(help).action(ArgAction::Set);
        if is_switch {
            flag.num_args(0).default_missing_value("true")
        } else {
            flag.allow_hyphen_values(true)
        }
    });
    let inputs =
        Arg::new(INPUTS).value_name("INPUT").action(ArgAction::Append).help(operation.inputs);
    let command = Command::new(operation.name).arg(inputs).args(flags);
    Flags::augment_args(command).about(operation.summary).long_about(None)
}

impl<Flags: Args> Subcommand for Chosen<Flags> {
    fn augment_subcommands(command: Command) -> Command {
        command.subcommands(OPERATIONS.iter().map(|operation| subcommand::<Flags>(operation)))
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        find(name).is_some()
    }
}

impl<Flags: Args> FromArgMatches for Chosen<Flags> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (name, matches) = matches.subcommand().expect("a subcommand is required");
        let operation = find(name).expect("the subcommands come from the table");
        let given = parameters::<Flags>(operation).filter_map(|known| {
            Some((known.name.into(), matches.get_one::<String>(known.name)?.clone()))
        });
        Ok(Self {
            operation,
            parameters: Parameters(given.collect()),
            inputs: matches.get_many(INPUTS).into_iter().flatten().cloned().collect(),
            flags: Flags::from_arg_matches(matches)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|chosen| *self = chosen)
    }
}
