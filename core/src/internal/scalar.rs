//! An entry of a matrix: a real, or a complex number as two neighbours in a row of reals.
//! `kernels/scalar.glsl` is the same for shaders.

use super::element::Real;
use super::layout::View;
use bytemuck::Pod;
use core::ops::{Add, Mul, Sub};
use num_complex::Complex;

/// A real or complex number.
pub trait Scalar: Pod + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> {
    /// The type of its parts.
    type Part: Real;
    /// How many it has.
    const PARTS: usize;

    /// The nearest to a real `value`.
    fn from_real(value: f64) -> Self;

    /// Its real part.
    fn real(self) -> Self::Part {
        bytemuck::cast_slice(&[self])[0]
    }

    /// The sum of its parts' magnitudes, by which LAPACK compares pivots.
    fn size(self) -> Self::Part;

    /// A function that divides by it, and overflows only if the quotient does.
    fn divider(self) -> impl Fn(Self) -> Self;

    /// With its imaginary part negated.
    fn conjugate(self) -> Self;

    /// The number of magnitude 1 that makes it positive.
    fn phase(self) -> Self;

    /// Reads one, at a column that is counted in scalars.
    fn get(view: &View<Self::Part>, row: usize, column: usize) -> Self;

    /// Writes it there.
    fn set(self, view: &View<Self::Part>, row: usize, column: usize);
}

impl<T: Real> Scalar for T {
    type Part = T;
    const PARTS: usize = 1;

    fn from_real(value: f64) -> Self {
        T::of(value)
    }

    fn size(self) -> T {
        T::of(self.into().abs())
    }

    #[inline(always)]
    fn divider(self) -> impl Fn(Self) -> Self {
        move |dividend| dividend / self
    }

    fn conjugate(self) -> Self {
        self
    }

    fn phase(self) -> Self {
        self / self.size()
    }

    fn get(view: &View<T>, row: usize, column: usize) -> Self {
        view.get(row, column)
    }

    fn set(self, view: &View<T>, row: usize, column: usize) {
        view.set(row, column, self);
    }
}

impl<T: Real> Scalar for Complex<T>
where
    Self: Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self>,
{
    type Part = T;
    const PARTS: usize = 2;

    fn from_real(value: f64) -> Self {
        Self::new(T::of(value), T::zeroed())
    }

    fn size(self) -> T {
        self.re.size() + self.im.size()
    }

    #[inline(always)]
    fn divider(self) -> impl Fn(Self) -> Self {
        let over = |it: Self, real: T| Self::new(it.re / real, it.im / real);
        let turn = over(self.conjugate(), self.size());
        let real = (self * turn).re;
        move |dividend| over(dividend * turn, real)
    }

    fn conjugate(self) -> Self {
        Self::new(self.re, -self.im)
    }

    fn phase(self) -> Self {
        let magnitude = T::of(libm::hypot(self.re.into(), self.im.into()));
        Self::new(self.re / magnitude, -self.im / magnitude)
    }

    fn get(view: &View<T>, row: usize, column: usize) -> Self {
        Self::new(view.get(row, 2 * column), view.get(row, 2 * column + 1))
    }

    fn set(self, view: &View<T>, row: usize, column: usize) {
        view.set(row, 2 * column, self.re);
        view.set(row, 2 * column + 1, self.im);
    }
}
