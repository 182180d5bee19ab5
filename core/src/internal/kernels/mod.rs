//! The solver's kernels. Each `name.rs` has its shaders beside it.

pub mod batch;
pub mod convert;
pub mod equilibrate;
pub mod exchange;
pub mod fill;
pub mod pivot_round;
pub mod product;
pub mod residual;
pub mod split_product;
pub mod substitute;
