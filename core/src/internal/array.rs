//! Typed arrays: C order, native byte order, immutable and cheap to clone.
//!
//! Most lie on the host. One that is *resident* on a device comes to the host, whole, when its
//! elements are first read there. Its size, its views and uploads from it leave it where it is.
//! One that is *filling* is still being written, from its start on, and a read waits for its part.

use super::list::Source;
use alloc::{sync::Arc, vec, vec::Vec};
use bytemuck::Pod;
use bytes::Bytes;
use core::any::Any;
use core::fmt::{self, Debug};
use core::ops::Range;

pub use super::element::{Dtype, Element};

/// An array whose bytes are aligned for its type and exactly fill its shape.
#[derive(Clone, Debug)]
pub struct Array {
    dtype: Dtype,
    shape: Vec<usize>,
    store: Store,
}

#[derive(Clone, Debug)]
enum Store {
    Host(Bytes),
    /// They begin so many bytes into what the watermark measures.
    Filling(Bytes, usize, Arc<dyn Watermark>),
    Device(Arc<dyn Resident>),
}

/// How far some memory on the host has been written.
pub trait Watermark: Debug + Send + Sync {
    /// Whether so many bytes are there.
    fn has_passed(&self, bytes: usize) -> bool;

    /// Waits until they are.
    fn wait(&self, bytes: usize);
}

/// Bytes on a device. Those that it gives the host are aligned as they are there.
pub trait Resident: Send + Sync {
    /// Where they lie, in the terms of that device's back end.
    fn place(&self) -> &dyn Any;

    /// Some of them.
    fn part(&self, bytes: Range<usize>) -> Arc<dyn Resident>;

    /// All of them, which are fetched once.
    fn fetched(&self) -> &Bytes;

    /// Fetches only some runs of them, one after another.
    fn gather(&self, runs: &[Range<usize>]) -> Bytes;
}

impl Debug for dyn Resident {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("..")
    }
}

impl PartialEq for Array {
    fn eq(&self, other: &Self) -> bool {
        (self.dtype, &self.shape, self.bytes()) == (other.dtype, &other.shape, other.bytes())
    }
}

impl Source for Array {
    fn read(&self, visit: &mut dyn FnMut(&[u8])) {
        visit(self.bytes());
    }

    fn place(&self) -> Option<&dyn Any> {
        match &self.store {
            Store::Host(_) | Store::Filling(..) => None,
            Store::Device(bytes) => Some(bytes.place()),
        }
    }

    fn is_ready(&self) -> bool {
        match &self.store {
            Store::Filling(bytes, start, mark) => mark.has_passed(start + bytes.len()),
            Store::Host(_) | Store::Device(_) => true,
        }
    }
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
        Self { dtype, shape: shape.to_vec(), store: Store::Host(bytes) }
    }

    /// Wraps `bytes` on a device, which must fill `shape`.
    pub fn resident(dtype: Dtype, shape: &[usize], bytes: Arc<dyn Resident>) -> Self {
        Self { dtype, shape: shape.to_vec(), store: Store::Device(bytes) }
    }

    /// The same array, whose bytes are there only as far as `mark` says.
    pub fn filling(self, mark: Arc<dyn Watermark>) -> Self {
        Self { store: Store::Filling(self.bytes().clone(), 0, mark), ..self }
    }

    /// Whether it lies on a device.
    pub fn is_resident(&self) -> bool {
        self.place().is_some()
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
        self.byte_len() / self.dtype.size()
    }

    /// The number of bytes.
    pub fn byte_len(&self) -> usize {
        match &self.store {
            Store::Host(bytes) | Store::Filling(bytes, ..) => bytes.len(),
            Store::Device(_) => self.dtype.bytes_in(&self.shape).expect("they fill the shape"),
        }
    }

    /// Whether some extent is zero.
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The raw elements.
    #[inline]
    pub fn bytes(&self) -> &Bytes {
        match &self.store {
            Store::Host(bytes) => bytes,
            Store::Filling(bytes, start, mark) => {
                mark.wait(start + bytes.len());
                bytes
            }
            Store::Device(bytes) => bytes.fetched(),
        }
    }

    /// The elements as their own type or, for a complex array, as the type of their parts.
    pub fn values<T: Element>(&self) -> &[T] {
        assert!(T::DTYPE == self.dtype || T::DTYPE == self.dtype.part(), "not {:?}", T::DTYPE);
        let bytes = self.bytes();
        if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
    }

    /// The same elements in another shape.
    pub fn reshaped(&self, shape: &[usize]) -> Self {
        assert_eq!(self.dtype.bytes_in(shape), Some(self.byte_len()), "it is not {shape:?}");
        self.view(0, self.dtype, shape)
    }

    /// Its bytes from `offset` on, as an array of any type and shape that they suffice for.
    pub fn view(&self, offset: usize, dtype: Dtype, shape: &[usize]) -> Self {
        let run = offset..offset + dtype.bytes_in(shape).expect("a view is no larger");
        assert!(run.end <= self.byte_len(), "a view lies within its array");
        match &self.store {
            Store::Host(bytes) => Self::from_bytes(dtype, shape, bytes.slice(run)),
            Store::Filling(bytes, start, mark) => {
                let store = Store::Filling(bytes.slice(run), start + offset, mark.clone());
                Self { dtype, shape: shape.to_vec(), store }
            }
            Store::Device(all) if run.len() == self.byte_len() => {
                Self::resident(dtype, shape, all.clone())
            }
            Store::Device(all) => Self::resident(dtype, shape, all.part(run)),
        }
    }

    /// Some of its rows, were it a matrix of `width` columns.
    pub fn rows(&self, rows: Range<usize>, width: usize) -> Self {
        self.view(rows.start * width * self.dtype.size(), self.dtype, &[rows.len(), width])
    }

    /// Some runs of its elements, one after another on the host. No others are fetched.
    pub fn gather(&self, runs: impl Iterator<Item = Range<usize>>) -> Self {
        let size = self.dtype.size();
        let runs = Vec::from_iter(runs.map(|run| run.start * size..run.end * size));
        assert!(runs.iter().all(|run| run.end <= self.byte_len()), "runs lie within their array");
        let bytes = if let Store::Device(all) = &self.store {
            all.gather(&runs)
        } else {
            let end = runs.iter().map(|run| run.end).max().unwrap_or(0);
            let start = self.view(0, Dtype::U8, &[end]);
            Vec::from_iter(runs.into_iter().map(|run| &start.bytes()[run])).concat().into()
        };
        Self::from_bytes(self.dtype, &[bytes.len() / size], bytes)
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
