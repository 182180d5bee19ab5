//! The daemon and its client.
//!
//! A `message` and its arrays make a `frame`, which travels over a `channel`; large arrays lie in
//! `shared` memory. The `server` gives each `connection` a thread. Its jobs wait their turn in the
//! `queue` and then run on that thread, while `detached` ones get their own and live in the `store`.

pub mod address;
pub mod channel;
pub mod client;
pub mod frame;
pub mod message;
pub mod server;
pub mod settings;
pub mod shared;

mod connection;
mod detached;
mod listener;
mod queue;
mod state;
mod store;
mod ticket;
