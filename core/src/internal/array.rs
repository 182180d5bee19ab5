//! Typed arrays on the host: C order, native byte order, immutable and cheap to clone.

use alloc::{vec, vec::Vec};
use bytemuck::Pod;
use bytes::Bytes;

pub use super::element::{Dtype, Element};

/// An array whose bytes are aligned for its type and exactly fill its shape.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    dtype: Dtype,
    shape: Vec<usize>,
    bytes: Bytes,
}

struct Owner<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Owner<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}

/// The bytes of `values`, without a copy.
pub fn bytes_of<T: Pod + Send>(values: Vec<T>) -> Bytes {
    Bytes::from_owner(Owner(values))
}

impl Array {
    /// Wraps `values`, which must fill `shape`.
    pub fn new<T: Element>(shape: &[usize], values: Vec<T>) -> Self {
        Self::from_bytes(T::DTYPE, shape, bytes_of(values))
    }

    /// Wraps `bytes`, which must fill `shape`. They are copied only if misaligned.
    pub fn from_bytes(dtype: Dtype, shape: &[usize], mut bytes: Bytes) -> Self {
        assert_eq!(dtype.bytes_in(shape), Some(bytes.len()), "bytes do not fill {shape:?}");
        if !bytes.as_ptr().addr().is_multiple_of(dtype.part().size()) {
            let mut aligned = vec![0u64; bytes.len().div_ceil(8)];
            bytemuck::cast_slice_mut(&mut aligned)[..bytes.len()].copy_from_slice(&bytes);
            bytes = bytes_of(aligned).slice(..bytes.len());
        }
        Self { dtype, shape: shape.to_vec(), bytes }
    }

    /// The element type.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The extent of each dimension, slowest first.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// Whether some extent is zero.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// The raw elements.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The elements as their own type or, for a complex array, as the type of their parts.
    pub fn values<T: Element>(&self) -> &[T] {
        assert!(T::DTYPE == self.dtype || T::DTYPE == self.dtype.part(), "not {:?}", T::DTYPE);
        if self.is_empty() { &[] } else { bytemuck::cast_slice(&self.bytes) }
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        Self::from_bytes(self.dtype, shape, self.bytes.clone())
    }

    /// Every value, or every part of a complex value, widened.
    pub fn to_f64(&self) -> Vec<f64> {
        fn widen<T: Element + Into<f64>>(array: &Array) -> Vec<f64> {
            array.values::<T>().iter().map(|&value| value.into()).collect()
        }
        match self.dtype {
            Dtype::U8 => widen::<u8>(self),
            Dtype::U32 => widen::<u32>(self),
            Dtype::I32 => widen::<i32>(self),
            Dtype::F32 | Dtype::Complex64 => widen::<f32>(self),
            Dtype::F64 | Dtype::Complex128 => widen::<f64>(self),
        }
    }

    /// The array with parts of type `part`, which is `F32` or `F64`. Complex stays complex.
    pub fn with_precision(&self, part: Dtype) -> Self {
        if self.dtype.part() == part {
            return self.clone();
        }
        let wide = self.to_f64();
        let bytes = match part {
            Dtype::F32 => bytes_of(wide.iter().map(|&value| value as f32).collect()),
            Dtype::F64 => bytes_of(wide),
            other => panic!("{other:?} is no precision"),
        };
        let dtype = if self.dtype.is_complex() { part.complex() } else { part };
        Self::from_bytes(dtype, &self.shape, bytes)
    }
}
