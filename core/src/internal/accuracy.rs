//! How an answer is judged. Norms are infinity norms on the equilibrated system, and every test is
//! written so that NaN fails it.

use super::element::Dtype;

/// The standard that an answer of some order and type must meet.
#[derive(Clone, Copy, Debug)]
pub struct Standard {
    /// The type of the answer's numbers, or of their parts.
    pub part: Dtype,
    /// The unit roundoff of that type.
    pub roundoff: f64,
    /// The largest backward error that is accepted. It lies under the promised bound by enough for
    /// the rounding of the residual, and for the norms of a complex system's real form.
    pub limit: f64,
    /// The backward error at which refinement stops trying.
    pub goal: f64,
}

impl Standard {
    /// The standard for `order` equations in `dtype`, which promises max(8, sqrt n) roundoffs.
    pub fn new(order: usize, dtype: Dtype) -> Self {
        let (part, roundoff) = (dtype.part(), dtype.roundoff());
        let bound = libm::sqrt(order as f64).max(8.0) * roundoff;
        Self { part, roundoff, limit: bound / 2.0, goal: bound / 8.0 }
    }

    /// `value` times 2^`exponent`, rounded as the user will get it.
    pub fn deliver(&self, value: f64, exponent: i32) -> f64 {
        let value = scale(value, exponent);
        if self.part == Dtype::F32 { f64::from(value as f32) } else { value }
    }
}

/// `value` times 2^`exponent`.
#[inline]
pub fn scale(value: f64, exponent: i32) -> f64 {
    match exponent {
        -1022..=1023 => value * f64::from_bits(((exponent + 1023) as u64) << 52),
        _ => libm::scalbn(value, exponent),
    }
}

/// floor(log2 |`value`|) of a finite value, or nothing for zero.
#[inline]
pub fn exponent(value: f64) -> Option<i32> {
    match (value.abs().to_bits() >> 52) as i32 {
        0 if value == 0.0 => None,
        0 => Some(libm::ilogb(value)),
        biased => Some(biased - 1023),
    }
}

/// The largest magnitude, or NaN if there is one.
pub fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    f64::from_bits(values.into_iter().map(|value| value.abs().to_bits()).max().unwrap_or(0))
}

/// |b - A x| / (|A| |x| + |b|), from those four norms. It is infinite if x is not finite.
pub fn backward_error(residual: f64, matrix: f64, answer: f64, right_side: f64) -> f64 {
    let size = matrix * answer + right_side;
    match (residual.is_finite() && size.is_finite(), residual == 0.0) {
        (false, _) => f64::INFINITY,
        (true, true) => 0.0,
        (true, false) => residual / size,
    }
}

/// An estimate of the relative error of x. No backward error counts as less than one roundoff.
pub fn error_bound(backward_error: f64, rcond: f64, roundoff: f64) -> f64 {
    (2.0 * backward_error.max(roundoff) / rcond).min(f64::MAX)
}

/// Estimates the norm of a matrix's inverse from below, by Hager and Higham's ascent.
#[derive(Default)]
pub struct Ascent {
    /// The estimate so far.
    pub inverse_norm: f64,
    solves: usize,
}

impl Ascent {
    /// Takes the result of the last solve, or at first the inverse times a random vector of norm 1.
    /// Leaves the next vector to solve for, and says if that is with the transpose, or is done.
    pub fn advance(&mut self, vector: &mut [f64]) -> Option<bool> {
        let was_transposed = self.solves % 2 == 1;
        self.solves += 1;
        let found = if was_transposed {
            vector.iter().map(|value| value.abs()).sum()
        } else {
            norm(vector.iter().copied())
        };
        let promises_more = found > 1.5 * self.inverse_norm && self.solves < 8;
        self.inverse_norm =
            if found.is_finite() { found.max(self.inverse_norm) } else { f64::INFINITY };
        if self.inverse_norm.is_infinite() || !(was_transposed || promises_more) {
            return None;
        }
        if was_transposed {
            vector.iter_mut().for_each(|value| *value = 1f64.copysign(*value));
        } else {
            // The largest entry points to the row of the inverse that should have the largest sum.
            let row = vector.iter().position(|value| value.abs() == found)?;
            vector.fill(0.0);
            vector[row] = 1.0;
        }
        Some(!was_transposed)
    }
}

/// Fills `vector` with the fixed random right-hand side, of norm at most 1, that tests factors.
pub fn fill_probe(vector: &mut [f64]) {
    let mut random = super::random::Random::new(vector.len() as u64);
    for value in vector {
        let draw = random.centred();
        *value = draw + 0.5f64.copysign(draw);
    }
}
