//! What a comparison finds.

use rowband_scheduler::report::{Error, Outcome};

/// One case.
pub struct Row {
    /// The set's name.
    pub set: String,
    /// The makers' names for its devices.
    pub hardware: String,
    /// The settings that were asked for.
    pub strategy: String,
    /// One of the experiment's sizes.
    pub size: usize,
    /// Whether its figures come from virtual time.
    pub is_simulated: bool,
    /// The run with the median time, with no arrays.
    pub outcome: Result<Outcome, Error>,
    /// Against the first row of the same size that has a time, if both are measured or neither is.
    pub speed_up: Option<f64>,
    /// The simulator's milliseconds for a measured case.
    pub predicted: Option<f64>,
}

impl Row {
    /// From the inputs on the host to the result on the host.
    pub fn milliseconds(&self) -> Option<f64> {
        self.outcome.as_ref().ok().map(|outcome| outcome.report.time_ms.total)
    }

    /// The label that goes with every figure.
    pub fn source(&self) -> &'static str {
        if self.is_simulated { "simulated" } else { "measured" }
    }
}
