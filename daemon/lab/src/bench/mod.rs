//! The benchmarks that users size their work by.

pub mod daemon;
pub mod operation;
pub mod solve;
