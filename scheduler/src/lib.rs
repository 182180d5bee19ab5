//! Rowband's solver, its strategies, and the master that spreads work over devices.
//!
//! Everything here is for Rowband's own crates, and may change in any release.

#[doc(hidden)]
pub mod internal;
