//! Factors as LAPACK leaves them, for the C library: of the matrix as it is, and in its place.
//!
//! LAPACK's columns are rows here. So its P A = L U is A Q = L U with a unit U, its lower Cholesky
//! factor is an upper one, and it solves X A = B. Nothing is scaled, since that would change the
//! pivots. Factors cannot be refined, so they are made in `f64`, and the host checks them with a `probe`.

mod factored;
mod pivoted;
mod positive;
mod probe;
mod stored;
mod transfer;

use crate::report::Error;
use crate::runtime::{Context, Halt};
use factored::Answer;
use faer::c64;
pub(crate) use stored::Stored;

/// Factors `a`, and solves for `b`. A device's fault starts it again on those that are left.
pub(crate) fn factor(
    context: &mut Context,
    a: &Stored,
    b: Option<&Stored>,
) -> Result<Answer, Error> {
    let attempt = match (a.is_packed, a.parts()) {
        (false, 1) => pivoted::attempt::<f64>,
        (false, _) => pivoted::attempt::<c64>,
        (true, 1) => positive::attempt::<f64>,
        (true, _) => positive::attempt::<c64>,
    };
    context.check_result(a.size() + b.map_or(0, Stored::size))?;
    loop {
        context.check_cancel()?;
        match attempt(context, a, b) {
            Ok(answer) => return Ok(answer),
            Err(Halt::Fault(fault)) => context.survive(fault)?,
            Err(Halt::Error(error)) => return Err(error),
        }
    }
}
