//! A [`job::Job`] goes to the [`engine::Engine`], whose planners write lists into a [`plan::Plan`].
//! The master hands those to one slave for each device, and a [`report::Outcome`] comes back.

pub mod calibration;
pub mod devices;
pub mod engine;
pub mod host;
pub mod job;
pub mod plan;
pub mod report;
pub mod simulation;
pub mod solver;

mod choice;
mod crew;
mod deal;
mod dynamics;
mod master;
mod pen;
