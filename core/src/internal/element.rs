//! Element types, as tags and as Rust types.

use bytemuck::Pod;
use core::cell::Cell;
use core::ops::{Add, Div, Mul, Neg, Sub};

/// An element type. A complex number is its real part, then its imaginary part.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "alloc", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "alloc", serde(rename_all = "lowercase"))]
#[allow(missing_docs)]
pub enum Dtype {
    U8,
    U32,
    I32,
    F32,
    F64,
    Complex64,
    Complex128,
}

impl Dtype {
    /// Bytes in one element.
    pub const fn size(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::F64 | Self::Complex64 => 8,
            Self::Complex128 => 16,
        }
    }

    /// The type of each part of a complex number; any other type is its own.
    pub const fn part(self) -> Self {
        match self {
            Self::Complex64 => Self::F32,
            Self::Complex128 => Self::F64,
            real => real,
        }
    }

    /// The complex type with parts of this precision.
    pub const fn complex(self) -> Self {
        if matches!(self.part(), Self::F32) { Self::Complex64 } else { Self::Complex128 }
    }

    /// The real type that work on it is done in. Integers count as `f64`.
    pub const fn precision(self) -> Self {
        self.complex().part()
    }

    /// Half the gap between 1 and the next number of that precision.
    pub const fn roundoff(self) -> f64 {
        if matches!(self.part(), Self::F32) {
            f32::EPSILON as f64 / 2.0
        } else {
            f64::EPSILON / 2.0
        }
    }

    /// Whether an element has two parts.
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::Complex64 | Self::Complex128)
    }

    /// Bytes in an array of this shape, unless that overflows.
    pub fn bytes_in(self, shape: &[usize]) -> Option<usize> {
        shape.iter().try_fold(self.size(), |bytes, &extent| bytes.checked_mul(extent))
    }
}

/// A Rust type that an array can hold.
pub trait Element: Pod + Send + Sync {
    /// Its tag.
    const DTYPE: Dtype;

    /// The `cells`, if they are of this type.
    fn cells(cells: Cells<'_>) -> Option<&[Cell<Self>]>;
}

macro_rules! elements {
    ($($type:ty => $dtype:ident),*) => {
        /// Elements of any one type, which can be written through a shared reference.
        #[allow(missing_docs)]
        pub enum Cells<'a> { $($dtype(&'a [Cell<$type>])),* }

        $(impl Element for $type {
            const DTYPE: Dtype = Dtype::$dtype;

            fn cells(cells: Cells<'_>) -> Option<&[Cell<Self>]> {
                if let Cells::$dtype(cells) = cells { Some(cells) } else { None }
            }
        })*
    };
}
elements!(
    u8 => U8, u32 => U32, i32 => I32, f32 => F32, f64 => F64,
    [f32; 2] => Complex64, [f64; 2] => Complex128
);

/// `f32` or `f64`.
pub trait Real:
    Element
    + PartialOrd
    + Into<f64>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The nearest value to `value`.
    fn of(value: f64) -> Self;

    /// The leading 32 bits of the magnitude. As integers they order magnitudes, with NaN on top.
    fn magnitude_bits(self) -> u32;
}

impl Real for f32 {
    fn of(value: f64) -> Self {
        value as f32
    }

    fn magnitude_bits(self) -> u32 {
        self.abs().to_bits()
    }
}

impl Real for f64 {
    fn of(value: f64) -> Self {
        value
    }

    fn magnitude_bits(self) -> u32 {
        (self.abs().to_bits() >> 32) as u32
    }
}

/// Evaluates an expression with a name standing for the [`Real`] type that a [`Dtype`] tags.
#[doc(hidden)]
#[macro_export]
macro_rules! internal_with_real {
    ($dtype:expr, $real:ident => $body:expr) => {
        match $dtype {
            $crate::internal::element::Dtype::F32 => {
                type $real = f32;
                $body
            }
            $crate::internal::element::Dtype::F64 => {
                type $real = f64;
                $body
            }
            other => panic!("{other:?} is not a real type"),
        }
    };
}
pub use internal_with_real as with_real;
