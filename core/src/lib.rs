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

use internal::accuracy::Standard;
use internal::element::Dtype;
use internal::small::{self, Defect, Factored};

/// How good an answer is, in the infinity norm, on the equilibrated system.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Quality {
    /// |b - A x| / (|A| |x| + |b|), the worst over the right-hand sides.
    pub backward_error: f64,
    /// An estimate of 1 / (|A| |inverse of A|).
    pub rcond: f64,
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
    if order == 0 {
        return Ok(Quality { backward_error: 0.0, rcond: 1.0 });
    }
    if !b.iter().all(|entry| entry.is_finite()) {
        return Err(Error::NotFinite);
    }
    let mut factored =
        Factored::new(order, a.iter().copied(), workspace).map_err(|defect| match defect {
            Defect::NotFinite => Error::NotFinite,
            Defect::Singular => Error::Singular,
        })?;
    let (standard, width) = (Standard::new(order, Dtype::F64), b.len() / order);
    let mut quality = Quality { backward_error: 0.0, rcond: factored.rcond };
    for column in 0..width {
        let (x, refined) = factored.solve(|row| b[row * width + column], &standard);
        if refined.backward_error > standard.limit {
            return Err(Error::Inaccurate);
        }
        quality.backward_error = quality.backward_error.max(refined.backward_error);
        x.iter().enumerate().for_each(|(row, &x)| b[row * width + column] = x);
    }
    Ok(quality)
}
