//! Rowband.

#[doc(hidden)]
pub mod internal;
