//! The parts of the `rowband` binary. They may change in any release.

pub mod formats;
