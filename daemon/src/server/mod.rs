//! The daemon.
//!
//! The `event_loop` gives each `connection` a thread. Its jobs wait their turn in the `queue` and
//! then run on that thread, while `detached` ones get their own and live in the `store`.

mod buffers;
mod connection;
mod detached;
mod event_loop;
mod listener;
mod peer;
mod queue;
mod state;
mod store;
mod ticket;

pub use event_loop::{Server, StateFolder};
