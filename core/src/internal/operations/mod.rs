//! The table of operations.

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

use super::operation::Operation;

/// Everything that `rowband run` offers.
pub static OPERATIONS: &[&Operation] = &[
    &matmul::OPERATION,
    &map::OPERATION,
    &reduce::REDUCE,
    &reduce::DOT,
    &histogram::OPERATION,
    &grey::GREY,
    &grey::THRESHOLD,
    &blur::OPERATION,
    &convolve::OPERATION,
    &mri_q::OPERATION,
    &coulomb::OPERATION,
    &sad::OPERATION,
    &md5::OPERATION,
    &raster::OPERATION,
    &md::OPERATION,
];

/// The operation of this name.
pub fn find(name: &str) -> Option<&'static Operation> {
    OPERATIONS.iter().copied().find(|operation| operation.name == name)
}
