//! The daemon.
//!
//! The `event_loop` takes each `connection`. Jobs wait their turn in the `queue`, under the `policy`, and
//! `detached` ones live in the `store`. Whatever waits has no thread: the `launcher` gives it one when
//! its request or its turn comes. Jobs that have ended go into the `history`.

mod buffers;
mod connection;
mod detached;
mod event_loop;
mod filling;
mod history;
mod ids;
mod launcher;
mod listener;
mod names;
mod peer;
mod policy;
mod queue;
mod recovery;
mod state;
mod store;
mod ticket;
mod views;
mod window;

pub use event_loop::{Server, StateFolder};
