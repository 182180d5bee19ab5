//! The solver's kernels. Each `name.rs` has its shaders beside it.

pub mod annul;
#[cfg(feature = "alloc")]
pub mod batch;
pub mod cholesky;
pub mod complex;
pub mod convert;
pub mod equilibrate;
pub mod exchange;
pub mod fill;
pub mod measure;
pub mod multipliers;
pub mod pivot_round;
pub mod product;
pub mod residual;
pub mod sides;
pub mod sliced_product;
pub mod split_product;
pub mod substitute;
pub mod uncertainty;
pub mod unfold;
