//! What is known of a device's speed, and the time that this predicts for any list.
//!
//! `measure` times the real kernels between their barriers. No whole job's time enters a
//! calibration, so a prediction for a job is a test of the model.

mod curve;
mod measure;
mod model;
mod passes;
mod probe;

pub use measure::calibrate;
pub use model::{Calibration, Simulated};
