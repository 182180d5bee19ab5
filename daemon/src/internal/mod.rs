//! The parts of the `rowband` binary. They may change in any release.

pub mod cli;
pub mod config;
pub mod formats;
pub mod generate;
pub mod machine;
