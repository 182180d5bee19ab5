//! The arguments of least squares, as real matrices of `f64`.

use crate::host::HostBuffer;
use crate::linalg::problem::shape_text;
use crate::linalg::rhs::{ENTRIES_FOR_A_THREAD, Rhs};
use crate::report::Error;
use faer::MatRef;
use rayon::prelude::*;
use rowband_core::internal::accuracy::{ROUNDOFF, Standard, exponent, norm, norm_of, scale};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::element::Real;
use rowband_core::internal::form::Form;
use rowband_core::internal::with_real;

/// The exponents that A's largest entry may have without being scaled, which takes a copy.
const SAFE_EXPONENTS: std::ops::Range<i32> = -100..100;

/// The rows that are copied together, so that a transposition reads whole cache lines.
const TILE: usize = 8;

/// The parameters of least squares.
#[derive(Clone, Copy)]
pub struct FitOptions {
    pub rcond: Option<f64>,
    pub lists_singular_values: bool,
    pub is_column_major: bool,
}

/// Gives the rows and columns of A, and the columns of B, if their shapes agree.
pub fn check_fit(a: &[usize], b: &[usize]) -> Result<[usize; 3], Error> {
    let [a_text, b_text] = [a, b].map(shape_text);
    match (a, b) {
        (&[rows, columns], &[height]) if rows == height => Ok([rows, columns, 1]),
        (&[rows, columns], &[height, sides]) if rows == height => Ok([rows, columns, sides]),
        (&[rows, _], _) => {
            let why =
                format!("A is {a_text}, so B must be {rows} or {rows} x k, but it is {b_text}");
            Err(Error::bad_input(why).in_inputs(&[0, 1]))
        }
        _ => Err(Error::bad_input(format!("A is {a_text}, but must be m x n")).in_inputs(&[0])),
    }
}

pub struct Problem {
    /// T, row by row: the real form of A, or if that `is_wide` its transpose.
    pub entries: Array,
    pub shape: (usize, usize),
    pub is_wide: bool,
    /// The power of two that A was divided by.
    pub exponent: i32,
    /// The columns of B, one after another. There is one of zeros if B has none.
    b: HostBuffer,
    pub b_exponents: Vec<i32>,
    /// Singular values up to this fraction of the largest count as zero.
    pub rcond: f64,
    pub lists_singular_values: bool,
    /// The reals in an entry of A. Its real form has each singular value so many times.
    pub parts: usize,
    pub standard: Standard,
}

impl Problem {
    /// A has at least one row. If it is T already, it is not read.
    pub fn new(a: &Array, rhs: &Rhs, options: FitOptions) -> Result<Self, Error> {
        let [rows, columns] = [0, 1].map(|axis| a.shape()[axis]);
        let is_wide = rows < columns;
        let form = Form { is_transposed: options.is_column_major, ..rhs.form };
        let parts = form.parts();
        let shape = (rows.max(columns) * parts, rows.min(columns) * parts);
        let entries = if a.dtype() == Dtype::F64 && is_wide == form.is_transposed {
            a.clone()
        } else {
            let a = a.with_precision(a.dtype().precision());
            let tall = with_real!(a.dtype().part(), T => unfold::<T>(&a, form, shape, is_wide))?;
            tall.into_array(Dtype::F64, &[shape.0, shape.1])
        };
        let (b, b_exponents) = scaled_columns(rhs)?;
        // As in NumPy and LAPACK.
        let rcond = options.rcond.unwrap_or(f64::EPSILON * rows.max(columns) as f64);
        Ok(Self {
            entries,
            shape,
            is_wide,
            exponent: 0,
            b,
            b_exponents,
            rcond: if 0.0 < rcond && rcond < 1.0 { rcond } else { ROUNDOFF },
            lists_singular_values: options.lists_singular_values,
            parts,
            standard: rhs.standard,
        })
    }

    /// Names an entry of A that is not finite, or else scales A so that its squares stay in range.
    pub fn survey(&mut self) -> Result<(), Error> {
        let values = self.entries.values::<f64>();
        let largest =
            norm(values.par_chunks(ENTRIES_FOR_A_THREAD).map(norm_of).collect::<Vec<_>>());
        if !largest.is_finite() {
            let at = values.iter().position(|value| !value.is_finite()).expect("one was found");
            let mut place = [at / self.shape.1, at % self.shape.1].map(|it| it / self.parts);
            place.rotate_left(self.is_wide.into());
            return Err(Error::not_finite(0, "A", None, place, values[at]));
        }
        if let Some(power) = exponent(largest).filter(|it| !SAFE_EXPONENTS.contains(it)) {
            let tall = self.tall();
            let scaled = tabulate(self.shape, |row, column| scale(tall[(row, column)], -power))?;
            self.entries = scaled.into_array(Dtype::F64, self.entries.shape());
            self.exponent = power;
        }
        Ok(())
    }

    pub fn tall(&self) -> MatRef<'_, f64> {
        MatRef::from_row_major_slice(self.entries.values(), self.shape.0, self.shape.1)
    }

    pub fn a(&self) -> MatRef<'_, f64> {
        if self.is_wide { self.tall().transpose() } else { self.tall() }
    }

    pub fn b(&self) -> MatRef<'_, f64> {
        let entries = bytemuck::cast_slice(self.b.as_ref());
        let rows = if self.is_wide { self.shape.1 } else { self.shape.0 };
        MatRef::from_column_major_slice(entries, rows, self.b_exponents.len())
    }

    /// A copy of T, column by column.
    pub fn by_columns(&self) -> Result<HostBuffer, Error> {
        let tall = self.tall();
        tabulate((tall.ncols(), tall.nrows()), |column, row| tall[(row, column)])
    }
}

/// T, of this `shape`, from A as it is stored.
fn unfold<T: Real>(
    a: &Array,
    form: Form,
    shape: (usize, usize),
    is_wide: bool,
) -> Result<HostBuffer, Error> {
    let values = a.values::<T>();
    let pitch = a.shape()[usize::from(!form.is_transposed)] * form.parts();
    let entry = |row, column| form.entry(row, column, |i, j| values[i * pitch + j].into());
    tabulate(shape, |long, short| if is_wide { entry(short, long) } else { entry(long, short) })
}

/// The columns of B, each divided by a power of two to a largest entry near 1, and those exponents.
fn scaled_columns(rhs: &Rhs) -> Result<(HostBuffer, Vec<i32>), Error> {
    let mut b = HostBuffer::new(rhs.width.max(1) * rhs.order * size_of::<f64>())?;
    rhs.gather(&Vec::from_iter(0..rhs.width), b.values_mut());
    let columns = b.values_mut::<f64>().par_chunks_mut(rhs.order);
    let exponents = columns.with_min_len(ENTRIES_FOR_A_THREAD / rhs.order).map(|column| {
        let power = exponent(norm_of(column)).unwrap_or(0);
        column.iter_mut().for_each(|entry| *entry = scale(*entry, -power));
        power
    });
    let exponents = exponents.collect();
    Ok((b, exponents))
}

/// A matrix of `f64`, row by row.
fn tabulate(
    (height, width): (usize, usize),
    entry: impl Fn(usize, usize) -> f64 + Sync,
) -> Result<HostBuffer, Error> {
    let mut matrix = HostBuffer::new(height * width * size_of::<f64>())?;
    let length = TILE * width.max(1);
    let tiles = matrix.values_mut::<f64>().par_chunks_mut(length).enumerate();
    tiles.with_min_len(ENTRIES_FOR_A_THREAD / length).for_each(|(tile, rows)| {
        for column in 0..width {
            for row in 0..rows.len() / width {
                rows[row * width + column] = entry(tile * TILE + row, column);
            }
        }
    });
    Ok(matrix)
}
