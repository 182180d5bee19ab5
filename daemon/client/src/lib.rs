//! The daemon's protocol, and a client of it. It needs no Vulkan, and may change in any release.
//!
//! A [`message`] and its arrays make a [`frame`], which travels over a [`channel`] to the daemon
//! at some [`address`]. Large arrays lie in [`shared`] memory.

pub mod address;
pub mod channel;
pub mod client;
pub mod frame;
pub mod message;
pub mod report;
pub mod shared;
