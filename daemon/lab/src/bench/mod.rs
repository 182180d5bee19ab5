//! The benchmarks that users size their work by.

pub mod daemon;
pub mod operation;
pub mod soak;
pub mod solve;
