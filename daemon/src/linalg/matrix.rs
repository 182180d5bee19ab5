//! Matrices that are borrowed from slices, and those that come back.

use crate::api::{Array, Error, Outcome};
use num_complex::Complex;
use rowband_core::internal::array::Dtype;
use rowband_scheduler::host::{self, HostBuffer};
use rowband_scheduler::report;
use std::ops::Index;

/// What a matrix can hold: `f64`, `f32`, or a [`Complex`] of either.
pub trait Scalar: sealed::Sealed {
    /// The type of its real part.
    type Real: Scalar;
}

mod sealed {
    use rowband_core::internal::array::Dtype;

    pub trait Sealed: bytemuck::Pod {
        const DTYPE: Dtype;
    }
}

macro_rules! scalars {
    ($($scalar:ty, $real:ty, $dtype:ident;)*) => {$(
        impl Scalar for $scalar {
            type Real = $real;
        }

        impl sealed::Sealed for $scalar {
            const DTYPE: Dtype = Dtype::$dtype;
        }
    )*};
}

scalars! {
    f32, f32, F32;
    f64, f64, F64;
    Complex<f32>, f32, Complex64;
    Complex<f64>, f64, Complex128;
}

/// A matrix within a slice. A shape is its count of rows, and then of columns.
#[derive(Clone, Copy, Debug)]
pub struct View<'a, T> {
    values: &'a [T],
    shape: [usize; 2],
    strides: [usize; 2],
}

impl<'a, T: Scalar> View<'a, T> {
    /// One whose entry (i, j) is `values[i * strides[0] + j * strides[1]]`. It is an error if any
    /// would lie beyond them.
    pub fn strided(values: &'a [T], shape: [usize; 2], strides: [usize; 2]) -> Result<Self, Error> {
        let reach = |axis: usize| (shape[axis] - 1).checked_mul(strides[axis]);
        let last = || reach(0)?.checked_add(reach(1)?);
        if shape.contains(&0) || last().is_some_and(|last| last < values.len()) {
            return Ok(Self { values, shape, strides });
        }
        let count = values.len();
        let why =
            format!("{count} values do not hold the shape {shape:?} with strides {strides:?}");
        Err(Error::new(report::Error::bad_input(why)))
    }

    /// One whose rows follow each other, as in C.
    pub fn row_major(values: &'a [T], shape: [usize; 2]) -> Result<Self, Error> {
        Self::strided(values, shape, [shape[1], 1])
    }

    /// One whose columns follow each other, as in Fortran.
    pub fn column_major(values: &'a [T], shape: [usize; 2]) -> Result<Self, Error> {
        Self::strided(values, shape, [1, shape[0]])
    }

    /// A vector, as one column.
    pub fn column(values: &'a [T]) -> Self {
        Self { values, shape: [values.len(), 1], strides: [1, 1] }
    }

    /// Its transpose, unconjugated.
    #[must_use]
    pub fn transposed(mut self) -> Self {
        self.shape.reverse();
        self.strides.reverse();
        self
    }

    pub(super) fn is_column_major(&self) -> bool {
        self.strides[0] < self.strides[1]
    }

    /// A copy in its shape, whose entries come row by row or `by_columns`.
    pub(super) fn to_array(self, by_columns: bool) -> Result<Array, Error> {
        let Self { values, shape, strides } = if by_columns { self.transposed() } else { self };
        let copy = HostBuffer::new(T::DTYPE.bytes_in(&shape).unwrap_or(usize::MAX));
        let mut copy = copy.map_err(|error| Error::new(error.into()))?;
        let entries = copy.values_mut::<T>();
        if strides == [shape[1], 1] {
            let values = &values[..entries.len()];
            host::copy(bytemuck::cast_slice_mut(entries), bytemuck::cast_slice(values));
        } else {
            for (row, entries) in entries.chunks_mut(shape[1].max(1)).enumerate() {
                for (column, entry) in entries.iter_mut().enumerate() {
                    *entry = values[row * strides[0] + column * strides[1]];
                }
            }
        }
        Ok(Array(copy.into_array(T::DTYPE, &self.shape)))
    }
}

/// A result, whose rows follow each other. It is indexed by row and column.
#[derive(Clone, Debug, PartialEq)]
pub struct Matrix<T> {
    values: Vec<T>,
    shape: [usize; 2],
}

impl<T: Scalar> Matrix<T> {
    pub(super) fn of(outcome: &Outcome) -> Self {
        let shape = outcome.arrays()[0].shape().try_into().expect("the inputs were matrices");
        Self { values: entries(outcome).to_vec(), shape }
    }

    /// Its count of rows, and then of columns.
    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    /// It, as the input of another call.
    pub fn view(&self) -> View<'_, T> {
        View { values: &self.values, shape: self.shape, strides: [self.shape[1], 1] }
    }

    /// Its entries, row by row.
    pub fn into_vec(self) -> Vec<T> {
        self.values
    }
}

impl<T> Index<(usize, usize)> for Matrix<T> {
    type Output = T;

    fn index(&self, (row, column): (usize, usize)) -> &T {
        let [rows, columns] = self.shape;
        assert!(row < rows && column < columns, "({row}, {column}) is outside {rows} x {columns}");
        &self.values[row * columns + column]
    }
}

/// Those of the first array, which has the inputs' type.
pub(super) fn entries<T: Scalar>(outcome: &Outcome) -> &[T] {
    let bytes = outcome.arrays()[0].0.bytes();
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}
