//! How Rowband is set up on a machine. It may change in any release.
//!
//! A [`config`] file, with [`flags`] laid over it, names devices and the daemon's [`limits`]. The
//! [`machine`] opens those devices, and keeps their calibrations in the [`cache`].

pub mod cache;
pub mod config;
pub mod document;
pub mod flags;
pub mod limits;
pub mod machine;
