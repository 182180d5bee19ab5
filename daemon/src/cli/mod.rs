//! The command line. Each command has a file, with its arguments and a `run`.

mod bench;
mod calibrate;
mod compare;
mod config;
mod convert;
mod devices;
mod doctor;
mod flags;
mod generate;
mod interrupt;
mod jobs;
mod manual;
mod output;
mod run;
mod serve;
mod solve;
mod status;
mod submit;
mod table;
mod trace;
mod tune;

use clap::{CommandFactory, Parser, Subcommand};
use output::Console;
use rowband_lab::precision;
use rowband_scheduler::report::{Error, Status};
use std::process::ExitCode;

/// A dense linear solver and compute service for machines with several GPUs
#[derive(Parser)]
#[command(name = "rowband", version)]
struct Cli {
    /// Print one JSON report on standard output, and nothing else there
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Solve A X = B, and check the answer
    Solve(solve::Arguments),
    /// Run any operation
    Run(run::Arguments),
    /// Convert between file formats
    Convert(convert::Arguments),
    /// Write seeded test input
    Gen(generate::Arguments),
    /// List the devices, and why any is unusable
    Devices,
    /// Check and time each device, and write a report to attach to a bug
    Doctor(doctor::Arguments),
    /// Time work, with and without transfers
    #[command(subcommand)]
    Bench(bench::Subject),
    /// Run strategies side by side, on real or simulated devices
    Compare(compare::Arguments),
    /// Search for the best strategy for an experiment, and write it as a config
    Tune(tune::Arguments),
    /// Measure the devices afresh, for `auto` and for simulation
    Calibrate(calibrate::Arguments),
    /// Show each device's arithmetic beside the exact values
    Precision(precision::Arguments),
    /// Work with config files
    #[command(subcommand)]
    Config(config::Action),
    /// Run the daemon, in the foreground
    Serve(serve::Arguments),
    /// Show the daemon's devices, load, memory and queue
    Status(status::Arguments),
    #[command(flatten)]
    Job(jobs::Action),
    #[command(flatten)]
    Manual(manual::Action),
}

/// Runs the command in the process's arguments.
pub fn main() -> ExitCode {
    let filter = env_logger::Env::default().default_filter_or("warn,rowband::server=info");
    env_logger::Builder::from_env(filter).init();
    let console = Console::new(std::env::args_os().any(|argument| argument == "--json"));
    let result = match Cli::try_parse() {
        Ok(cli) => dispatch(cli.command, &Console::new(cli.json)),
        Err(error) if console.is_json && error.use_stderr() => {
            Err(Error::bad_input(error.to_string().trim_start_matches("error: ").trim()))
        }
        Err(error) => error.exit(),
    };
    result.unwrap_or_else(|error| console.fail(&error)).exit_code().into()
}

fn dispatch(command: Command, console: &Console) -> Result<Status, Error> {
    match command {
        Command::Solve(arguments) => solve::run(arguments, console),
        Command::Run(arguments) => run::run(&arguments, console),
        Command::Convert(arguments) => convert::run(&arguments, console),
        Command::Gen(arguments) => generate::run(&arguments, console),
        Command::Devices => devices::run(console),
        Command::Doctor(arguments) => doctor::run(&arguments, console),
        Command::Bench(subject) => bench::run(&subject, console),
        Command::Compare(arguments) => compare::run(&arguments, console),
        Command::Tune(arguments) => tune::run(&arguments, console),
        Command::Calibrate(arguments) => calibrate::run(&arguments, console),
        Command::Precision(arguments) => {
            console.show(precision::run(&arguments, &|text| console.note(text))?)
        }
        Command::Config(action) => config::run(&action, console),
        Command::Serve(arguments) => serve::run(&arguments, console),
        Command::Status(arguments) => status::run(&arguments, console),
        Command::Manual(action) => manual::run(&action, Cli::command(), console),
        Command::Job(action) => jobs::run(&action, console),
    }
}
