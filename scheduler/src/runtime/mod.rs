//! Carries lists of commands from planners to devices, in real or virtual time.
//!
//! A planner has a [`Context`], and writes to a [`Plan`], whose `stream` for each `lane` cuts the
//! commands into lists. The `master` decides which list runs next. The `executor` gives it a lock, a
//! clock and a channel to each of the `slaves`, or the `simulator` in their place. Data goes
//! from one device to another through a `relay` on the host.

mod context;
mod control;
mod crossing;
mod executor;
mod lane;
mod master;
mod plan;
mod recorder;
mod relay;
mod simulator;
mod slaves;
mod stream;
mod transfers;

pub use context::Context;
pub use control::Control;
pub(crate) use executor::Executor;
pub use executor::Timeouts;
pub use lane::Fence;
pub use master::{Fault, Load};
pub use plan::{Halt, Plan};
pub(crate) use recorder::PlanRecorder;
pub(crate) use relay::RELAY_BYTES;
pub use simulator::Model;
pub(crate) use slaves::Slaves;
pub(crate) use stream::LIST_BYTES;
pub use transfers::Pending;
