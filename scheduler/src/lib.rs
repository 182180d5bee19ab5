//! Runs jobs on a set of devices. This crate is internal to Rowband, and may change in any release.
//!
//! A [`job::Job`] goes to the [`engine::Engine`]. Its routine's planner writes lists of commands into a
//! [`runtime::Plan`], the master hands those to one slave for each device, and a
//! [`report::Outcome`] comes back.

pub mod calibration;
pub mod devices;
pub mod engine;
pub mod host;
pub mod job;
pub mod linalg;
pub mod report;
pub mod routines;
pub mod runtime;

mod assignment;
mod error;
mod split;
mod trace;
