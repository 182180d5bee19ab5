//! A subcommand for each entry in the table of routines, with a flag for each of its parameters.

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, Subcommand};
use rowband_core::internal::operation::{Parameter, Parameters};
use rowband_scheduler::routines::{ROUTINES, Routine, find};

const INPUTS: &str = "inputs";

/// The routine that a command line names, and what it gives to it.
pub struct Chosen<Flags> {
    pub routine: &'static Routine,
    pub parameters: Parameters,
    pub inputs: Vec<String>,
    /// The flags that the command has for every routine.
    pub flags: Flags,
}

/// The parameters of `routine`, except any whose name the command has a use for itself.
fn parameters<Flags: Args>(routine: &Routine) -> impl Iterator<Item = &Parameter> {
    let command = Flags::augment_args(Command::new(routine.name));
    routine.parameters.iter().filter(move |parameter| {
        command.get_arguments().all(|flag| flag.get_long() != Some(parameter.name))
    })
}

fn subcommand<Flags: Args>(routine: &Routine) -> Command {
    let flags = parameters::<Flags>(routine).map(|&Parameter { name, help, is_switch }| {
        let flag = Arg::new(name).long(name).help(help).action(ArgAction::Set);
        if is_switch {
            flag.num_args(0).default_missing_value("true")
        } else {
            flag.allow_hyphen_values(true)
        }
    });
    let inputs =
        Arg::new(INPUTS).value_name("INPUT").action(ArgAction::Append).help(routine.inputs);
    let command = Command::new(routine.name).arg(inputs).args(flags);
    Flags::augment_args(command).about(routine.summary).long_about(None)
}

impl<Flags: Args> Subcommand for Chosen<Flags> {
    fn augment_subcommands(command: Command) -> Command {
        // A subcommand that is there already knows more about its routine than the table does.
        let is_new = |routine: &&Routine| command.find_subcommand(routine.name).is_none();
        let new: Vec<_> = ROUTINES.iter().filter(is_new).map(subcommand::<Flags>).collect();
        command.subcommands(new)
    }

    fn augment_subcommands_for_update(command: Command) -> Command {
        Self::augment_subcommands(command)
    }

    fn has_subcommand(name: &str) -> bool {
        find(name).is_ok()
    }
}

impl<Flags: Args> FromArgMatches for Chosen<Flags> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let (name, matches) = matches.subcommand().expect("a subcommand is required");
        let routine = find(name).expect("the subcommands come from the table");
        let given = parameters::<Flags>(routine).filter_map(|known| {
            Some((known.name.into(), matches.get_one::<String>(known.name)?.clone()))
        });
        Ok(Self {
            routine,
            parameters: Parameters(given.collect()),
            inputs: matches.get_many(INPUTS).into_iter().flatten().cloned().collect(),
            flags: Flags::from_arg_matches(matches)?,
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|chosen| *self = chosen)
    }
}
