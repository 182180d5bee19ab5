//! What `rowband compare`, `tune`, `bench`, `precision`, `doctor` and `gen` do. It may change in any release.
//!
//! Nothing here prints, or writes a file that lasts. That is left to the command line.

pub mod bench;
pub mod compare;
pub mod doctor;
pub mod generate;
pub mod lessons;
pub mod precision;
pub mod tune;

mod kernel;
mod resident;
mod testbed;

pub use testbed::{Measurement, Note};
