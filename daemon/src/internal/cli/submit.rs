//! Takes a command's job to where it runs, and its result to the user.

use super::flags::Setup;
use super::output::{Console, Destination, control_with_bar};
use crate::internal::config::DeviceConfig;
use crate::internal::machine::Machine;
use rowband_scheduler::internal::engine::Patience;
use rowband_scheduler::internal::job::{Job, Precision, Strategy};
use rowband_scheduler::internal::report::{Error, Status};
use std::sync::Arc;

/// Solves with fewer bytes of input end on the CPU before a Vulkan driver could load.
const NOT_WORTH_A_DRIVER: usize = 2 << 20;

/// The flags of every command that has a job.
#[derive(clap::Args)]
pub struct Submission {
    #[command(flatten)]
    pub destination: Destination,
    /// Run in this process
    #[arg(long)]
    pub local: bool,
    #[command(flatten)]
    pub setup: Setup,
}

impl Submission {
    /// Runs `job` with the options that the flags give, and delivers its result.
    pub fn submit(&self, mut job: Job, console: &Console) -> Result<Status, Error> {
        let mut config = self.setup.config()?;
        job.options = config.options();
        let bytes: usize = job.inputs.iter().map(|input| input.bytes().len()).sum();
        let is_left_to_us = config.devices.is_empty()
            && config.strategy == Strategy::Auto
            && config.precision != Precision::Mixed;
        if is_left_to_us && job.operation == Job::SOLVE && bytes < NOT_WORTH_A_DRIVER {
            config.devices.push(DeviceConfig::plain("cpu"));
        }
        let (engine, notes) = Machine::default().engine(&config.devices, Patience::default())?;
        notes.iter().for_each(|note| console.note(note));
        let outcome = engine.run(&job, &Arc::new(control_with_bar()))?;
        console.deliver(&outcome, "process", &self.destination)
    }
}
