//! Strategies: which devices do a job, and which part of it each one gets.

mod choice;
mod cut;
mod distribute;
mod landing;
mod workers;

pub use choice::{Choice, choose};
pub use distribute::{distribute, distribute_to};
pub use landing::Landing;
