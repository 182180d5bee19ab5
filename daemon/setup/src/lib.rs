//! How Rowband is set up on a machine. It may change in any release.
//!
//! A [`config`] file, with [`flags`] laid over it, names devices and the daemon's [`limits`]. The
//! [`machine`] opens those devices that the environment leaves it, after a [`self_test`], and keeps their
//! calibrations in the [`cache`].

pub mod cache;
pub mod config;
pub mod document;
pub mod flags;
pub mod limits;
pub mod machine;
pub mod self_test;
mod visibility;
