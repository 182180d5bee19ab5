//! Checked dense solves, and other array work, on all the GPUs of a machine.
//!
//! A [`Job`] runs in this process on an [`Engine`], or in the machine's daemon through a [`Client`].
//! The module [`linalg`] has typed calls on slices, for either.
//!
//! ```
//! use rowband::{Array, Engine, Job};
//!
//! let a = Array::new(&[2, 2], vec![2.0, 1.0, 4.0, 5.0])?;
//! let b = Array::new(&[2], vec![4.0, 14.0])?;
//! let outcome = Engine::open(&["cpu"])?.run(&Job::solve(a, b))?;
//! assert_eq!(outcome.arrays()[0].values(), Some(&[1.0, 2.0][..]));
//! assert_eq!(outcome.status(), "ok");
//! # Ok::<(), rowband::Error>(())
//! ```

mod api;
pub mod linalg;

pub use api::{Array, Client, Element, Engine, Error, Job, Outcome};

#[cfg(doctest)]
#[doc = include_str!("../../docs/rust.md")]
struct Manual;
