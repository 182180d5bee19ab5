//! What the table-driven test cannot see of the workloads: known answers, their other settings,
//! inputs that need several dispatches, and bad input.

mod dynamics;
mod raster;
mod searches;
mod sums;

use crate::common::{ENGINE, teams};
use rowband_core::internal::array::Array;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Outcome, Status};
use std::sync::Arc;

/// A job from a line such as `sad block=8 range=2`.
fn job(line: &str, inputs: &[Array], options: &Options) -> Job {
    Job { options: options.clone(), ..crate::operations::job(line, inputs.into()) }
}

fn run(line: &str, inputs: &[Array], options: &Options) -> Outcome {
    let outcome = ENGINE.run(&job(line, inputs, options), &Arc::default());
    let outcome = outcome.unwrap_or_else(|error| panic!("{line} with {options:?}: {error}"));
    assert_eq!(outcome.report.events, [], "{line}");
    outcome
}

fn cpu() -> Options {
    teams(&["cpu"]).remove(0)
}

/// The CPU, and a Vulkan device if there is one.
fn each_kind() -> Vec<Options> {
    teams(&["cpu", "vk0"])
}

#[track_caller]
fn assert_refused(line: &str, inputs: &[Array], cause: &str) {
    for options in each_kind() {
        let error =
            ENGINE.run(&job(line, inputs, &options), &Arc::default()).map(drop).expect_err(line);
        assert!(
            error.status == Status::BadInput && error.message.contains(cause),
            "{line}: {error}"
        );
    }
}
