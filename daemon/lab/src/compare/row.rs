//! What a comparison finds.

use super::open_set::Timed;
use rowband_scheduler::report::{Error, Outcome};

/// One case.
pub struct Row {
    /// The places of its set and of its strategy there, which are the same at every size.
    pub contender: (usize, usize),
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
    /// Its runs.
    pub timed: Result<Timed, Error>,
    /// Against the first row of the same size that has a time, if both are measured or neither is.
    pub speed_up: Option<f64>,
    /// The simulator's milliseconds for a measured case.
    pub predicted: Option<f64>,
}

impl Row {
    /// The run with the median time.
    pub fn outcome(&self) -> Result<&Outcome, &Error> {
        self.timed.as_ref().map(|timed| &timed.median)
    }

    /// What it shares with the rows that it may be compared with.
    pub fn contest(&self) -> (usize, bool) {
        (self.size, self.is_simulated)
    }

    /// From the inputs on the host to the result on the host.
    pub fn milliseconds(&self) -> Option<f64> {
        self.outcome().ok().map(|outcome| outcome.report.time_ms.total)
    }

    /// The label that goes with every figure.
    pub fn source(&self) -> &'static str {
        if self.is_simulated { "simulated" } else { "measured" }
    }
}
