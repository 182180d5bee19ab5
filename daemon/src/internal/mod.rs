//! The parts of the `rowband` binary. They may change in any release.

pub mod cli;
pub mod compare;
pub mod config;
pub mod generate;
pub mod machine;
pub mod rates;
pub mod report;
pub mod service;
pub mod trace;
