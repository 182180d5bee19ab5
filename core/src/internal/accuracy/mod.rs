//! How an answer is made accurate, and how it is judged, whatever factors it came from.
//!
//! A system is brought to a common size by `scaling`. Each right-hand side goes through
//! `refinement`, on residuals like those of `dot`. An `audit` then delivers the answers, and bounds
//! their error with an estimate of the `condition`.
//!
//! Norms are infinity norms, |A| is the matrix of magnitudes, and NaN fails every test.

pub mod audit;
pub mod condition;
pub mod determinant;
pub mod dot;
pub mod refinement;
pub mod scaling;

use super::element::Dtype;

/// The unit roundoff of `f64`, in which every answer is refined.
pub const ROUNDOFF: f64 = Dtype::F64.roundoff();

/// The error bound above which an answer comes with a warning: it may have under two right digits.
pub const WORRYING_ERROR: f64 = 1e-2;

/// The standard that an answer of some order and type must meet.
#[derive(Clone, Copy, Debug)]
pub struct Standard {
    /// The type of the answer's numbers, or of their parts.
    pub part: Dtype,
    /// The largest componentwise backward error: max(8, sqrt n) roundoffs, as in LAPACK's DSGESV.
    pub componentwise_limit: f64,
    /// The largest normwise backward error. Half of the promised bound is left for the rounding of
    /// the residual, and for the norms of a complex system's real form.
    pub normwise_limit: f64,
    /// The normwise backward error at which refinement stops trying. For random systems the
    /// componentwise error is four or five times the normwise one, and so it passes too.
    pub goal: f64,
    /// How far the entries of A and b are taken to be from what the user meant. Times a condition
    /// number of over 1, it makes a system ill-conditioned.
    pub data_error: f64,
}

impl Standard {
    /// The standard for `order` equations in `dtype`.
    pub fn new(order: usize, dtype: Dtype) -> Self {
        let order = order as f64;
        let bound = libm::sqrt(order).max(8.0) * ROUNDOFF;
        // A condition number takes the worst signs in two sums of n terms. Roundings have random
        // signs, and do about n times less harm. A margin of 64 is kept.
        let cancellation = (order / 64.0).max(1.0);
        Self {
            part: dtype.part(),
            componentwise_limit: bound,
            normwise_limit: bound / 2.0,
            goal: bound / 8.0,
            data_error: (dtype.roundoff() / cancellation).max(ROUNDOFF),
        }
    }

    /// What backward errors of these sizes amount to.
    pub fn stability(&self, normwise: f64, componentwise: f64) -> Stability {
        if normwise <= self.normwise_limit && componentwise <= self.componentwise_limit {
            Stability::Componentwise
        } else if normwise <= self.normwise_limit {
            Stability::Normwise
        } else if normwise <= 64.0 * self.normwise_limit {
            Stability::Unrefined
        } else {
            Stability::Unstable
        }
    }

    /// The bound on the relative error of a delivered x. `first_order` bounds that of the `f64`
    /// answer, relative to itself and not to the true x. `rounding` is what delivery added.
    pub fn error_bound(&self, first_order: f64, rounding: f64) -> f64 {
        let bound = first_order / (1.0 - first_order).max(0.5) + rounding.max(self.part.roundoff());
        if bound.is_finite() { bound } else { f64::MAX }
    }
}

/// Which backward errors are small, from the best case to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stability {
    /// Both are within their limits.
    Componentwise,
    /// Only the normwise one is.
    Normwise,
    /// The normwise one is no worse than sound `f64` factors leave it with no refinement.
    Unrefined,
    /// Not even that.
    Unstable,
}

/// How good an answer is, or the worst of several.
#[derive(Clone, Copy, Debug)]
pub struct Quality {
    /// The corrections that were made.
    pub steps: usize,
    /// ‖b - A x‖ / (‖A‖ ‖x‖ + ‖b‖), on the equilibrated system.
    pub normwise: f64,
    /// The largest |b - A x| / (|A| |x| + |b|) over the rows, which no scaling changes.
    pub componentwise: f64,
    /// What those two amounted to before x was rounded to its type.
    pub stability: Stability,
    /// An estimate of 1 / (‖A‖ ‖inverse of A‖), for the equilibrated matrix.
    pub rcond: f64,
    /// A bound on the relative error of x as it is delivered.
    pub error_bound: f64,
    /// Whether an entry of x overflowed its type, or all of x underflowed to zero.
    pub is_out_of_range: bool,
}

impl Quality {
    /// That of a system with nothing to solve.
    pub const PERFECT: Self = Self {
        steps: 0,
        normwise: 0.0,
        componentwise: 0.0,
        stability: Stability::Componentwise,
        rcond: 1.0,
        error_bound: 0.0,
        is_out_of_range: false,
    };

    /// That of factors, which cannot be refined, and so of their determinant. They solved the probe
    /// with this `normwise` backward error, for a matrix of this `norm`.
    pub fn of_factors(normwise: f64, norm: f64, inverse_norm: f64, standard: Standard) -> Self {
        let rcond = fraction(1.0, norm * inverse_norm);
        let rcond = if rcond.is_finite() { rcond.min(1.0) } else { 0.0 };
        let first_order = normwise.max(standard.componentwise_limit) / rcond;
        let is_sound = standard.stability(normwise, 0.0) < Stability::Unstable;
        Self {
            normwise: normwise.min(1.0),
            stability: if is_sound { Stability::Componentwise } else { Stability::Unstable },
            rcond,
            error_bound: standard.error_bound(first_order, 0.0).max(f64::from(!is_sound)),
            ..Self::PERFECT
        }
    }

    /// The worse of each figure.
    pub fn worst(self, other: Self) -> Self {
        Self {
            steps: self.steps.max(other.steps),
            normwise: self.normwise.max(other.normwise),
            componentwise: self.componentwise.max(other.componentwise),
            stability: self.stability.max(other.stability),
            rcond: self.rcond.min(other.rcond),
            error_bound: self.error_bound.max(other.error_bound),
            is_out_of_range: self.is_out_of_range || other.is_out_of_range,
        }
    }

    /// Whether x may have no correct digit.
    pub fn is_ill_conditioned(&self) -> bool {
        self.error_bound >= 1.0
    }

    /// Whether it may be given out once no better factors can be had. Refinement cannot work on an
    /// ill-conditioned system, so it is not required there.
    pub fn is_acceptable(&self) -> bool {
        self.stability
            <= if self.is_ill_conditioned() { Stability::Unrefined } else { Stability::Normwise }
    }
}

/// `value` times 2^`exponent`, rounded once. It has no branch, so that loops over it can use vector
/// instructions.
#[inline(always)]
pub fn scale(value: f64, exponent: i32) -> f64 {
    let last = exponent.clamp(-1022, 1023);
    let half = ((exponent - last) / 2).clamp(-1000, 1000);
    let other = (exponent - last - half).clamp(-1000, 1000);
    value * power_of_two(half) * power_of_two(other) * power_of_two(last)
}

/// 2^`exponent`, which must be a normal number.
#[inline(always)]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// floor(log2 |`value`|) of a finite value, or nothing for zero. It has no branch, so that loops
/// over it can use vector instructions.
#[inline(always)]
pub fn exponent(value: f64) -> Option<i32> {
    let is_subnormal = value.abs() < f64::MIN_POSITIVE;
    let normal = value.abs() * if is_subnormal { power_of_two(52) } else { 1.0 };
    let exponent = (normal.to_bits() >> 52) as i32 - 1023 - 52 * i32::from(is_subnormal);
    (value != 0.0).then_some(exponent)
}

/// `value` with the 24 bits of an `f32`, whatever its exponent.
#[inline(always)]
pub fn round_to_single(value: f64) -> f64 {
    f64::from_bits(value.to_bits().wrapping_add(1 << 28) >> 29 << 29)
}

/// The largest magnitude, or NaN if there is one.
#[inline(always)]
pub fn norm(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut most = 0;
    for value in values {
        most = value.abs().to_bits().max(most);
    }
    f64::from_bits(most)
}

/// The same for a slice, several times faster: the compiler keeps four maxima in vector registers.
#[inline(always)]
pub fn norm_of(values: &[f64]) -> f64 {
    let mut largest = [0.0; 4];
    let mut sums = [0.0; 4];
    let (fours, rest) = values.as_chunks::<4>();
    for four in fours {
        for lane in 0..4 {
            let size = four[lane].abs();
            largest[lane] = if size > largest[lane] { size } else { largest[lane] };
            sums[lane] += size;
        }
    }
    let has_nan = sums.iter().sum::<f64>().is_nan();
    if has_nan { f64::NAN } else { norm([norm(largest), norm(rest.iter().copied())]) }
}

/// `part` / `whole`, where no part of nothing is 0, and NaN is infinite.
#[inline(always)]
pub fn fraction(part: f64, whole: f64) -> f64 {
    match part / whole {
        _ if part == 0.0 => 0.0,
        fraction if fraction.is_nan() => f64::INFINITY,
        fraction => fraction,
    }
}

/// Splits `N` vectors of `length` from the front of a workspace.
pub fn take<'a, T, const N: usize>(workspace: &mut &'a mut [T], length: usize) -> [&'a mut [T]; N] {
    core::array::from_fn(|_| workspace.split_off_mut(..length).expect("the workspace is too short"))
}

#[cfg(test)]
mod tests {
    use crate::internal::random::Random;

    #[test]
    fn scaling_rounds_as_the_c_library_does() {
        let mut random = Random::new(1);
        for _ in 0..100_000 {
            let value = libm::scalbn(random.centred(), random.below(2100) as i32 - 1075);
            let exponent = random.below(9000) as i32 - 4500;
            assert_eq!(super::scale(value, exponent), libm::scalbn(value, exponent));
        }
    }
}
