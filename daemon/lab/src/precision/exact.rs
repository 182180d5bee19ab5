//! Functions to about 100 bits, for arguments of moderate size, to judge `f64` results by.

use std::f64::consts::{FRAC_PI_2, LN_2};
use std::ops::{Add, Mul};

/// A number, and a much smaller one that it falls short by.
#[derive(Clone, Copy, Debug)]
pub struct Wide(pub f64, pub f64);

const WIDE_LN_2: Wide = Wide(LN_2, 2.3190468138462996e-17);
const WIDE_HALF_PI: Wide = Wide(FRAC_PI_2, 6.123233995736766e-17);
/// Of a Taylor series: (pi / 4)^28 / 28! is under 2^-106.
const TERMS: usize = 28;

impl From<f64> for Wide {
    fn from(value: f64) -> Self {
        Self(value, 0.0)
    }
}

/// `a` + `b`, exactly.
fn sum(a: f64, b: f64) -> Wide {
    let from_b = a + b - a;
    Wide(a + b, (a - (a + b - from_b)) + (b - from_b))
}

impl Add for Wide {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let Self(high, low) = sum(self.0, other.0);
        sum(high, low + self.1 + other.1)
    }
}

impl Mul for Wide {
    type Output = Self;

    fn mul(self, other: Self) -> Self {
        let high = self.0 * other.0;
        sum(high, self.0.mul_add(other.0, -high) + self.0 * other.1 + self.1 * other.0)
    }
}

pub fn quotient(a: f64, b: f64) -> Wide {
    Wide(a / b, (a / b).mul_add(-b, a) / b)
}

pub fn sqrt(x: f64) -> Wide {
    let root = x.sqrt();
    Wide(root, root.mul_add(-root, x) / (2.0 * root))
}

/// The whole number k nearest to `x` / `period`, and the terms r^n / n! for r = `x` - k `period`.
fn series(x: f64, period: Wide) -> (i32, impl Iterator<Item = Wide>) {
    let turns = (x / period.0).round();
    let remainder = Wide::from(x) + period * Wide::from(-turns);
    let terms = (1..=TERMS).scan(Wide::from(1.0), move |term, power| {
        Some(std::mem::replace(term, *term * remainder * quotient(1.0, power as f64)))
    });
    (turns as i32, terms)
}

pub fn exp(x: f64) -> Wide {
    let (turns, terms) = series(x, WIDE_LN_2);
    terms.fold(Wide::from(0.0), Add::add) * Wide::from(2f64.powi(turns))
}

/// sin(`x` + `ahead` pi / 2). Each derivative is a quarter turn further on.
pub fn sine(x: f64, ahead: i32) -> Wide {
    let (turns, terms) = series(x, WIDE_HALF_PI);
    let derivatives = (turns + ahead..).map(|turns| [0.0, 1.0, 0.0, -1.0][(turns & 3) as usize]);
    terms.zip(derivatives).fold(Wide::from(0.0), |sum, (term, by)| sum + term * Wide::from(by))
}

/// One step of Newton's method from the `f64` logarithm.
pub fn log(x: f64) -> Wide {
    Wide::from(x.ln()) + (Wide::from(x) * exp(-x.ln()) + Wide::from(-1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identities_hold_far_beyond_f64() {
        for x in [0.3, 1.0, 2.5, 47.1] {
            let [sin, cos] = [0, 1].map(|ahead| sine(x, ahead));
            for (found, expected) in [
                (sin * sin + cos * cos, Wide::from(1.0)),
                (sin * cos + sin * cos, sine(2.0 * x, 0)),
                (exp(x) * exp(-x), Wide::from(1.0)),
                (log(2.0 * x), log(x) + WIDE_LN_2),
                (sqrt(x) * sqrt(x) * quotient(1.0, x), Wide::from(1.0)),
            ] {
                assert!((found + expected * Wide::from(-1.0)).0.abs() < 1e-28, "{x}: {found:?}");
            }
            assert!((sin.0 - x.sin()).abs() < 1e-15 && (exp(x).0 / x.exp() - 1.0).abs() < 1e-15);
        }
    }
}
