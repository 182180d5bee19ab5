//! A vector register of `f64`, with arithmetic that is written as for one number.

use pulp::Simd;
use std::ops::{Add, Div, Mul, Sub};

#[derive(Clone, Copy)]
pub struct Lanes<S: Simd> {
    simd: S,
    values: S::f64s,
}

macro_rules! operators {
    ($($name:ident $method:ident $instruction:ident),*) => {$(
        impl<S: Simd> $name for Lanes<S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.with(self.simd.$instruction(self.values, other.values))
            }
        }
    )*};
}

operators!(Add add add_f64s, Sub sub sub_f64s, Mul mul mul_f64s, Div div div_f64s);

impl<S: Simd> Lanes<S> {
    pub const COUNT: usize = size_of::<S::f64s>() / size_of::<f64>();

    #[inline(always)]
    pub fn splat(simd: S, value: f64) -> Self {
        Self { simd, values: simd.splat_f64s(value) }
    }

    #[inline(always)]
    fn with(self, values: S::f64s) -> Self {
        Self { values, ..self }
    }

    #[inline(always)]
    pub fn get(&self, lane: usize) -> f64 {
        bytemuck::cast_slice(std::slice::from_ref(&self.values))[lane]
    }

    #[inline(always)]
    pub fn at(&mut self, lane: usize) -> &mut f64 {
        &mut bytemuck::cast_slice_mut(std::slice::from_mut(&mut self.values))[lane]
    }

    #[inline(always)]
    pub fn negated(self) -> Self {
        self.with(self.simd.neg_f64s(self.values))
    }

    #[inline(always)]
    pub fn abs(self) -> Self {
        self.with(self.simd.abs_f64s(self.values))
    }

    /// It may lose a NaN.
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.with(self.simd.max_f64s(self.values, other.values))
    }

    /// `self` + `a` `b`, rounded once.
    #[inline(always)]
    pub fn add_times(self, a: Self, b: Self) -> Self {
        self.with(self.simd.mul_add_f64s(a.values, b.values, self.values))
    }

    /// The largest power of two that is not over a normal, positive value.
    #[inline(always)]
    pub fn power_of_two(self) -> Self {
        self.with(self.simd.and_f64s(self.values, self.simd.splat_f64s(f64::INFINITY)))
    }

    /// `then` in the lanes where it is over `bound`, and `otherwise` in the rest.
    #[inline(always)]
    pub fn if_over(self, bound: Self, then: Self, otherwise: Self) -> Self {
        let is_over = self.simd.greater_than_f64s(self.values, bound.values);
        self.with(self.simd.select_f64s(is_over, then.values, otherwise.values))
    }
}
