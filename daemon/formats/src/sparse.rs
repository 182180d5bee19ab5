//! Builds a dense matrix from the entries of a sparse one. Repeated entries add up.

use crate::buffer::Buffer;
use crate::error::{Fault, Result, counted, dimensions};
use crate::reading::Reading;
use num_complex::Complex64;
use rowband_core::internal::array::{Array, Dtype};
use std::ops::Range;

pub(crate) struct Scatter {
    shape: [usize; 2],
    dtype: Dtype,
    buffer: Buffer,
    repeats: usize,
}

impl Scatter {
    pub fn new(shape: [usize; 2], complex: bool, entries: usize, with: &Reading) -> Result<Self> {
        let dtype = if complex { Dtype::Complex128 } else { Dtype::F64 };
        let buffer = Buffer::scattered(with.limits.check_sparse(dtype, shape, entries)?)?;
        Ok(Self { shape, dtype, buffer, repeats: 0 })
    }

    /// The one or two parts of an element, whose indices count from zero.
    fn parts(&mut self, [row, column]: [usize; 2]) -> Result<&mut [f64]> {
        if row >= self.shape[0] || column >= self.shape[1] {
            let shape = dimensions(&self.shape);
            return Err(Fault::invalid(format!("an entry lies outside the {shape} matrix")));
        }
        let count = self.dtype.size() / size_of::<f64>();
        Ok(&mut self.buffer.values_mut()[(row * self.shape[1] + column) * count..][..count])
    }

    pub fn is_zero(&mut self, position: [usize; 2]) -> Result<bool> {
        Ok(self.parts(position)?.iter().all(|&part| part == 0.0))
    }

    pub fn add(&mut self, position: [usize; 2], value: Complex64) -> Result<()> {
        let parts = self.parts(position)?;
        let repeated = parts.iter().any(|&part| part != 0.0);
        for (part, addend) in parts.iter_mut().zip([value.re, value.im]) {
            // 0 + -0 would lose the sign.
            *part = if repeated { *part + addend } else { addend };
        }
        self.repeats += usize::from(repeated);
        Ok(())
    }

    pub fn finish(self, reading: &mut Reading) -> Array {
        if self.repeats > 0 {
            let repeats = counted(self.repeats, "entry");
            reading.notes.push(format!("added {repeats} to an earlier one at the same position"));
        }
        self.buffer.prefer_huge_pages();
        self.buffer.into_array(self.dtype, &self.shape)
    }
}

/// `value` as an index or a count, if it is one.
pub(crate) fn whole(value: f64) -> Option<usize> {
    let index = value as usize;
    (index as f64 == value && value < 2f64.powi(53)).then_some(index)
}

/// The values of an index array.
pub(crate) fn indices(array: &Array) -> Result<Vec<usize>> {
    let indices = array.to_f64().into_iter().map(whole).collect::<Option<_>>();
    indices.ok_or_else(|| Fault::invalid("an index is negative or not a whole number"))
}

/// For each of `count` compressed rows or columns, its range among `stored` entries.
pub(crate) fn spans(
    starts: &[usize],
    count: usize,
    stored: usize,
) -> Result<impl Iterator<Item = Range<usize>>> {
    let complete = starts.first() == Some(&0) && starts.len() - 1 == count;
    if !complete || !starts.is_sorted() || starts[count] > stored {
        return Err(Fault::invalid("the index pointers do not fit the shape and the entries"));
    }
    Ok(starts.windows(2).map(|pair| pair[0]..pair[1]))
}

/// Every element, widened.
pub(crate) fn complex_values(array: &Array) -> Vec<Complex64> {
    let parts = array.to_f64();
    if array.dtype().is_complex() {
        parts.chunks(2).map(|pair| Complex64::new(pair[0], pair[1])).collect()
    } else {
        parts.into_iter().map(Complex64::from).collect()
    }
}
