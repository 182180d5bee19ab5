//! One [`Device`](rowband_core::internal::device::Device) on Vulkan: it finds GPUs, compiles the
//! GLSL that it is handed, and runs lists. This crate is internal to Rowband, and may change in any
//! release.

mod adapter;
mod cache;
mod capabilities;
mod compiler;
mod courier;
mod device;
mod encode;
mod error;
mod export;
mod import;
mod memory;
mod mover;
mod pipelines;

pub use adapter::{Adapter, LoadError, adapters};
pub use cache::Cache;
pub use capabilities::{AMD, INTEL, NVIDIA};
pub use compiler::Compiler;
pub use export::{Exported, Span};
pub use import::Importable;
