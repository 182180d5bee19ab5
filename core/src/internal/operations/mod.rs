//! The table of operations.

mod matmul;

use super::operation::Operation;

/// Everything that `rowband run` offers.
pub static OPERATIONS: &[&Operation] = &[&matmul::OPERATION];

/// The operation of this name.
pub fn find(name: &str) -> Option<&'static Operation> {
    OPERATIONS.iter().copied().find(|operation| operation.name == name)
}
