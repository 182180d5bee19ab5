//! A matrix on the host, as the C library passes it and gets it back.

use crate::host::{HostBuffer, SHARE};
use bytemuck::Pod;
use bytes::Bytes;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::element::Real;
use rowband_core::internal::with_real;
use std::ops::Range;

/// A range in runs of at most a `length`.
pub fn runs(whole: Range<usize>, length: usize) -> impl Iterator<Item = Range<usize>> {
    whole.clone().step_by(length).map(move |start| start..whole.end.min(start + length))
}

/// The rows of this width that are worth a thread.
pub fn least_rows(width: usize) -> usize {
    (SHARE / size_of::<f64>()).div_ceil(width)
}

/// Whole rows, or the upper triangle of a Hermitian matrix with each row from its diagonal on.
#[derive(Clone)]
pub struct Stored {
    array: Array,
    pub height: usize,
    pub width: usize,
    pub is_packed: bool,
    /// The width of what the array holds, of which this may be a leading square.
    full_width: usize,
}

impl Stored {
    /// A matrix, or a vector as one row.
    pub fn dense(array: &Array) -> Option<Self> {
        let (height, width) = match *array.shape() {
            [width] => (1, width),
            [height, width] => (height, width),
            _ => return None,
        };
        Some(Self { array: array.clone(), height, width, is_packed: false, full_width: width })
    }

    /// A vector of n (n + 1) / 2 entries, as a triangle.
    pub fn packed(array: &Array) -> Option<Self> {
        let order = (2 * array.len()).isqrt();
        let square = Self { height: order, width: order, full_width: order, ..Self::dense(array)? };
        (array.shape() == [order * (order + 1) / 2]).then_some(Self { is_packed: true, ..square })
    }

    pub fn leading(&self, order: usize) -> Self {
        Self { height: order, width: order, ..self.clone() }
    }

    /// The reals in an entry.
    pub fn parts(&self) -> usize {
        1 + usize::from(self.array.dtype().is_complex())
    }

    pub fn bytes(&self) -> &Bytes {
        self.array.bytes()
    }

    /// The bytes of the whole array.
    pub fn size(&self) -> usize {
        self.array.len() * self.array.dtype().size()
    }

    /// An array of the same type and shape.
    pub fn like(&self, contents: HostBuffer) -> Array {
        contents.into_array(self.array.dtype(), self.array.shape())
    }

    /// Those that a row holds.
    pub fn columns(&self, row: usize) -> Range<usize> {
        if self.is_packed { row..self.width } else { 0..self.width }
    }

    /// Where an entry starts among the bytes.
    fn offset(&self, row: usize, column: usize) -> usize {
        let skipped = if self.is_packed { row * (row + 1) / 2 } else { 0 };
        (row * self.full_width + column - skipped) * self.array.dtype().size()
    }

    /// The bytes of some rows, if a device can take them as they are.
    pub fn plain_rows(&self, rows: Range<usize>) -> Option<Bytes> {
        let is_plain = self.array.dtype().part() == Dtype::F64 && !self.is_packed;
        is_plain.then(|| self.bytes().slice(self.offset(rows.start, 0)..self.offset(rows.end, 0)))
    }

    /// Fills `entries` from a row, from a column on. A Hermitian diagonal is real, whatever is stored.
    pub fn read<S: Pod>(&self, row: usize, column: usize, entries: &mut [S]) {
        let reals: &mut [f64] = bytemuck::cast_slice_mut(entries);
        with_real!(self.array.dtype().part(), T => {
            let stored: &[T] = bytemuck::cast_slice(&self.bytes()[self.offset(row, column)..]);
            widen(&stored[..reals.len()], reals);
        });
        if self.is_packed && row == column {
            reals[1..self.parts()].fill(0.0);
        }
    }

    pub fn get<S: Pod>(&self, row: usize, column: usize) -> S {
        let mut entry = [S::zeroed()];
        self.read(row, column, &mut entry);
        entry[0]
    }

    /// Where each row lies in an `output` that is laid out alike.
    pub fn rows_of<'a>(&self, output: &'a mut HostBuffer) -> Vec<&'a mut [u8]> {
        let mut rest = output.values_mut::<u8>();
        let size = self.array.dtype().size();
        let row = |row| {
            let Range { start, end } = self.columns(row);
            let whole = rest.split_off_mut(..(self.full_width - start) * size);
            &mut whole.expect("the output is as long")[..(end - start) * size]
        };
        (0..self.height).map(row).collect()
    }

    /// Fills one of those rows from the first `entries`.
    pub fn write<S: Pod>(&self, entries: &[S], row: &mut [u8]) {
        let reals: &[f64] = bytemuck::cast_slice(entries);
        with_real!(self.array.dtype().part(), T => {
            let row: &mut [T] = bytemuck::cast_slice_mut(row);
            row.iter_mut().zip(reals).for_each(|(stored, &real)| *stored = T::of(real));
        })
    }
}

fn widen<T: Real>(from: &[T], to: &mut [f64]) {
    to.iter_mut().zip(from).for_each(|(to, &from)| *to = from.into());
}
