//! A product of pivots that neither overflows nor underflows on the way.

use super::{exponent, scale};
use core::f64::consts::LN_2;
use num_complex::Complex;

/// A mantissa near 1 in size, times a power of two.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Determinant {
    mantissa: Complex<f64>,
    exponent: i64,
}

impl Determinant {
    /// That of a singular matrix.
    pub const ZERO: Self = Self { mantissa: Complex::new(0.0, 0.0), exponent: 0 };

    /// The product of some `factors`.
    pub fn of(factors: impl IntoIterator<Item = impl Into<Complex<f64>>>) -> Self {
        Self { mantissa: 1.0.into(), exponent: 0 }.times(factors)
    }

    /// Its product with more.
    pub fn times(self, factors: impl IntoIterator<Item = impl Into<Complex<f64>>>) -> Self {
        factors.into_iter().map(|factor| Self::split(factor.into())).fold(self, |product, next| {
            Self::split(product.mantissa * next.mantissa).scaled(product.exponent + next.exponent)
        })
    }

    /// Its product with 2^`power`.
    pub fn scaled(self, power: i64) -> Self {
        Self { exponent: self.exponent + power, ..self }
    }

    fn split(value: Complex<f64>) -> Self {
        let power = exponent(value.re.abs().max(value.im.abs())).unwrap_or(0);
        let mantissa = Complex::new(scale(value.re, -power), scale(value.im, -power));
        Self { mantissa, exponent: power.into() }
    }

    /// Whether every factor was finite.
    pub fn is_finite(self) -> bool {
        self.mantissa.is_finite()
    }

    /// Its value, which may overflow or underflow.
    pub fn value(self) -> Complex<f64> {
        let power = self.exponent.clamp(-4096, 4096) as i32;
        Complex::new(scale(self.mantissa.re, power), scale(self.mantissa.im, power))
    }

    /// Its value over its size, or 0.
    pub fn sign(self) -> Complex<f64> {
        match self.mantissa_size() {
            0.0 => Self::ZERO.mantissa,
            size => self.mantissa / size,
        }
    }

    /// The natural logarithm of its size.
    pub fn logarithm(self) -> f64 {
        // Where the size is in range, one logarithm avoids the cancellation of two.
        let held = self.exponent.clamp(-1000, 1000);
        libm::log(scale(self.mantissa_size(), held as i32)) + (self.exponent - held) as f64 * LN_2
    }

    fn mantissa_size(self) -> f64 {
        libm::hypot(self.mantissa.re, self.mantissa.im)
    }
}
