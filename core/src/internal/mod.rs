//! What Rowband's crates share with each other. It may change in any release.

pub mod accuracy;
pub mod element;
pub mod form;
pub mod kernel;
pub mod kernels;
pub mod layout;
pub mod random;
pub mod scalar;
pub mod simd;
pub mod small;

pub use element::with_real;

#[cfg(feature = "alloc")]
pub mod array;
#[cfg(feature = "alloc")]
pub mod device;
#[cfg(feature = "alloc")]
pub mod image;
#[cfg(feature = "alloc")]
pub mod list;
#[cfg(feature = "alloc")]
pub mod operation;
#[cfg(feature = "alloc")]
pub mod operations;
#[cfg(feature = "alloc")]
mod parameters;
#[cfg(feature = "alloc")]
pub mod text;
