//! A checked dense linear solve that needs neither `std` nor an allocator.
//!
//! ```
//! let a = [2.0, 1.0, 4.0, 5.0];
//! let mut b = [4.0, 14.0];
//! let mut workspace = [0.0; rowband_core::workspace_len(2)];
//! let quality = rowband_core::solve(2, &a, &mut b, &mut workspace)?;
//! assert_eq!(b, [1.0, 2.0]);
//! assert!(quality.is_well_conditioned());
//! # Ok::<(), rowband_core::Error>(())
//! ```
//!
//! The crate also holds the kernels and layouts of Rowband's other crates, under `internal`.
//! That module may change in any release.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

#[doc(hidden)]
pub mod internal;

use core::cell::Cell;
use internal::accuracy::scaling::Defect;
use internal::accuracy::{self, Stability, Standard};
use internal::element::Dtype;
use internal::small::{self, Factored, lu::Pivoting};

/// How good an answer is: the worst over the right-hand sides, in the infinity norm.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quality {
    /// ‖b - A x‖ / (‖A‖ ‖x‖ + ‖b‖), on the equilibrated system.
    pub backward_error: f64,
    /// The largest |b - A x| / (|A| |x| + |b|) over the rows, with magnitudes taken entry by entry.
    pub componentwise_error: f64,
    /// An estimate of 1 / (‖A‖ ‖inverse of A‖), for the equilibrated matrix.
    pub rcond: f64,
    /// An estimated bound on the relative error of x. From 1 on, x may have no correct digit.
    pub error_bound: f64,
}

impl Quality {
    /// Whether `rcond` is at least one unit roundoff. If not, x may have no correct digit.
    pub fn is_well_conditioned(&self) -> bool {
        self.rcond >= Dtype::F64.roundoff()
    }
}

/// Why there is no answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A slice's length does not suit the order.
    #[error("a slice's length does not suit the order")]
    Shape,
    /// An entry is infinite or NaN.
    #[error("an entry is infinite or NaN")]
    NotFinite,
    /// The matrix is singular.
    #[error("the matrix is singular")]
    Singular,
    /// No `f64` answer has a small backward error, as when x overflows.
    #[error("no answer has a small enough backward error")]
    Inaccurate,
}

/// The length of workspace that [`solve`] needs for `order` equations.
pub const fn workspace_len(order: usize) -> usize {
    small::workspace_len(order)
}

/// Solves A X = B, and leaves X in `b`. Both are row-major, and B has any number of columns.
///
/// The backward error of an answer is at most max(8, sqrt `order`) unit roundoffs. The method is
/// unblocked, so it suits orders up to a few hundred.
///
/// # Errors
///
/// See [`Error`]. After `Inaccurate`, `b` is partly overwritten; the others leave it as it was.
pub fn solve(
    order: usize,
    a: &[f64],
    b: &mut [f64],
    workspace: &mut [f64],
) -> Result<Quality, Error> {
    if Some(a.len()) != order.checked_mul(order)
        || !b.len().is_multiple_of(order)
        || workspace.len() < workspace_len(order)
    {
        return Err(Error::Shape);
    }
    if !b.iter().all(|entry| entry.is_finite()) {
        return Err(Error::NotFinite);
    }
    let mut quality = accuracy::Quality::PERFECT;
    if let Some(width) = b.len().checked_div(order) {
        let entry = |row: usize, column: usize| a[row * order + column];
        let factored =
            Factored::new(order, false, entry, Pivoting::Partial, workspace).map_err(|defect| {
                match defect {
                    Defect::NotFinite => Error::NotFinite,
                    Defect::Singular => Error::Singular,
                }
            })?;
        let b = Cell::from_mut(b).as_slice_of_cells();
        quality = factored.solve(
            width,
            Standard::new(order, Dtype::F64),
            |row, column| b[row * width + column].get(),
            |row, column, x| b[row * width + column].set(x),
        );
    }
    if quality.is_out_of_range || quality.stability > Stability::Normwise {
        return Err(Error::Inaccurate);
    }
    Ok(Quality {
        backward_error: quality.normwise,
        componentwise_error: quality.componentwise,
        rcond: quality.rcond,
        error_bound: quality.error_bound,
    })
}
