//! Estimates of how much a matrix's inverse magnifies errors, from a few solves.

use super::scaling::Scaling;
use super::{ROUNDOFF, norm_of};
use crate::internal::random::Random;

/// What is known of a matrix, whatever the right-hand side.
#[derive(Clone, Copy)]
pub struct Conditioning<'a> {
    /// An estimate of the norm of the inverse.
    pub inverse_norm: f64,
    /// See [`weigh_probe`].
    pub probe_weights: &'a [f64],
    /// Whether solves with the factors alone are near enough to the inverse for further estimates.
    pub trusts_solves: bool,
}

impl Conditioning<'_> {
    /// The reciprocal condition number of the matrix that `scaling` left.
    pub fn rcond(&self, scaling: Scaling) -> f64 {
        (1.0 / (scaling.norm * self.inverse_norm)).clamp(0.0, 1.0)
    }
}

/// Fills `vector` with the probe: a fixed random right-hand side of norm at most 1. It stands for
/// any b, since the user's own may be zero, or may happen to suit a singular matrix.
pub fn fill_probe(vector: &mut [f64]) {
    let mut random = Random::new(vector.len() as u64);
    for value in vector {
        let draw = random.centred();
        *value = draw + 0.5f64.copysign(draw);
    }
}

/// Turns |A| |x|, for the probe's x, into the residual that rounding leaves, relative to x.
pub fn weigh_probe(magnitudes: &mut [f64], x: &[f64]) {
    let size = norm_of(x);
    magnitudes.iter_mut().for_each(|magnitude| *magnitude = *magnitude / size * ROUNDOFF);
}

/// Estimates the norm of a matrix from below, by Hager and Higham's ascent, as LAPACK's DLACN2 does.
#[derive(Default)]
pub struct Ascent {
    /// The estimate so far.
    pub norm: f64,
    products: usize,
}

impl Ascent {
    /// Takes the last product, or at first the matrix times the probe. Leaves the next vector to
    /// multiply, and says whether that is with the transpose, or gives nothing when it is done.
    pub fn advance(&mut self, vector: &mut [f64]) -> Option<bool> {
        let was_transposed = self.products % 2 == 1;
        self.products += 1;
        let found = if was_transposed {
            vector.iter().map(|value| value.abs()).sum()
        } else {
            norm_of(vector)
        };
        // The estimate need only be right within a factor of two or three.
        let promises_more = found > 1.5 * self.norm && self.products < 8;
        self.norm = if found.is_finite() { found.max(self.norm) } else { f64::INFINITY };
        if self.norm.is_infinite() || !(was_transposed || promises_more) {
            return None;
        }
        if was_transposed {
            vector.iter_mut().for_each(|value| *value = 1f64.copysign(*value));
        } else {
            // The largest entry points to the row that should have the largest sum.
            let row = vector.iter().position(|value| value.abs() == found)?;
            vector.fill(0.0);
            vector[row] = 1.0;
        }
        Some(!was_transposed)
    }
}

/// Estimates ‖D |inverse of A| g‖, which is the norm of D (inverse of A) diag(g). `units` multiplies
/// an entry by its element of the diagonal D, and `solve` applies the inverse or its transpose.
pub fn weighted_inverse_norm<E>(
    units: impl Fn(f64, usize) -> f64,
    g: &[f64],
    vector: &mut [f64],
    solve: &mut impl FnMut(&mut [f64], bool) -> Result<(), E>,
) -> Result<f64, E> {
    let weigh = |vector: &mut [f64], by_units: bool| {
        for (at, value) in vector.iter_mut().enumerate() {
            *value = if by_units { units(*value, at) } else { *value * g[at] };
        }
    };
    fill_probe(vector);
    let mut ascent = Ascent::default();
    let mut next = Some(false);
    while let Some(transposed) = next {
        weigh(vector, transposed);
        solve(vector, transposed)?;
        weigh(vector, !transposed);
        next = ascent.advance(vector);
    }
    Ok(ascent.norm)
}
