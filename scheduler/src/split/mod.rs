//! Strategies: which devices do a job, and which part of it each one gets.

mod choice;
mod cut;
mod distribute;
mod workers;

pub use choice::{Choice, choose};
pub use distribute::distribute;
