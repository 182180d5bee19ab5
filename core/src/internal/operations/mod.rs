//! The table of operations.

mod blur;
mod convolve;
mod coulomb;
mod frames;
mod grey;
mod histogram;
mod map;
mod matmul;
pub mod md;
mod md5;
mod mri_q;
mod numbers;
mod points;
mod raster;
mod reduce;
mod sad;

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
