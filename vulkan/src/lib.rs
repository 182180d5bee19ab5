//! Rowband's Vulkan device: it finds GPUs, compiles the GLSL that it is handed, and runs lists.
//!
//! Everything here is for Rowband's own crates, and may change in any release.

#[doc(hidden)]
pub mod internal;
