//! The array operations. The scheduler's table of routines lists them.

pub mod blur;
pub mod convolve;
pub mod coulomb;
mod frames;
pub mod grey;
pub mod histogram;
pub mod map;
pub mod matmul;
pub mod md;
pub mod md5;
pub mod mri_q;
mod numbers;
mod points;
pub mod raster;
pub mod reduce;
pub mod sad;
