//! What is known of a device's speed, and the time that this predicts for any list.
//!
//! `measure` and `rehearsal` time the real kernels between their barriers. No whole job's time enters a
//! calibration, so a prediction for a job is a test of the model.

mod curve;
mod measure;
mod model;
mod probe;
mod rehearsal;

pub use measure::calibrate;
pub use model::{Calibration, Simulated};
