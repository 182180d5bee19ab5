//! NumPy's and MATLAB's formats.

mod archive;
mod elements;
pub(crate) mod mat;
mod mat_variable;
pub(crate) mod npy;
pub(crate) mod npz;
mod scipy;
