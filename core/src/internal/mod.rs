//! What Rowband's crates share with each other. It may change in any release.

#[cfg(feature = "alloc")]
pub mod array;
