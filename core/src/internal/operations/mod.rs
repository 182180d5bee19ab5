//! The table of operations.

mod blur;
mod convolve;
mod frames;
mod grey;
mod histogram;
mod map;
mod matmul;
mod numbers;
mod reduce;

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
];

/// The operation of this name.
pub fn find(name: &str) -> Option<&'static Operation> {
    OPERATIONS.iter().copied().find(|operation| operation.name == name)
}
