//! The arguments of least squares, as real matrices of `f64` whose squares stay in range.

use crate::host::HostBuffer;
use crate::linalg::problem::shape_text;
use crate::linalg::rhs::{ENTRIES_FOR_A_THREAD, Rhs};
use crate::report::Error;
use bytes::Bytes;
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
    pub entries: Bytes,
    shape: (usize, usize),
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
    /// A has at least one row. If it `is_simulated`, it is not read.
    pub fn new(
        a: &Array,
        rhs: &Rhs,
        options: FitOptions,
        is_simulated: bool,
    ) -> Result<Self, Error> {
        let a = &a.with_precision(a.dtype().precision());
        with_real!(a.dtype().part(), T => Self::of::<T>(a, rhs, options, is_simulated))
    }

    fn of<T: Real>(
        a: &Array,
        rhs: &Rhs,
        options: FitOptions,
        is_simulated: bool,
    ) -> Result<Self, Error> {
        let values = a.values::<T>();
        let [rows, columns] = [0, 1].map(|axis| a.shape()[axis]);
        let is_wide = rows < columns;
        let form = Form { is_transposed: options.is_column_major, ..rhs.form };
        let parts = form.parts();
        let shape = (rows.max(columns) * parts, rows.min(columns) * parts);
        let pitch = if form.is_transposed { rows } else { columns } * parts;
        let largest = if is_simulated { 1.0 } else { largest(values, form, pitch)? };
        let power = exponent(largest).filter(|it| !SAFE_EXPONENTS.contains(it)).unwrap_or(0);
        let entries = if a.dtype() == Dtype::F64 && power == 0 && is_wide == form.is_transposed {
            a.bytes().clone()
        } else {
            let stored = |row: usize, column: usize| values[row * pitch + column].into();
            let entry = |long, short| {
                let (row, column) = if is_wide { (short, long) } else { (long, short) };
                scale(form.entry(row, column, stored), -power)
            };
            tabulate(shape, entry)?.freeze()
        };
        let (b, b_exponents) = scaled_columns(rhs)?;
        // As in NumPy and LAPACK.
        let rcond = options.rcond.unwrap_or(f64::EPSILON * rows.max(columns) as f64);
        Ok(Self {
            entries,
            shape,
            is_wide,
            exponent: power,
            b,
            b_exponents,
            rcond: if 0.0 < rcond && rcond < 1.0 { rcond } else { ROUNDOFF },
            lists_singular_values: options.lists_singular_values,
            parts,
            standard: rhs.standard,
        })
    }

    pub fn tall(&self) -> MatRef<'_, f64> {
        let entries =
            if self.entries.is_empty() { &[] } else { bytemuck::cast_slice(&self.entries) };
        MatRef::from_row_major_slice(entries, self.shape.0, self.shape.1)
    }

    pub fn a(&self) -> MatRef<'_, f64> {
        if self.is_wide { self.tall().transpose() } else { self.tall() }
    }

    pub fn b(&self) -> MatRef<'_, f64> {
        let entries = bytemuck::cast_slice(self.b.as_ref());
        MatRef::from_column_major_slice(entries, self.a().nrows(), self.b_exponents.len())
    }

    /// A copy of T, column by column.
    pub fn by_columns(&self) -> Result<HostBuffer, Error> {
        let tall = self.tall();
        tabulate((tall.ncols(), tall.nrows()), |column, row| tall[(row, column)])
    }
}

/// The largest magnitude in A, if all are finite.
fn largest<T: Real>(values: &[T], form: Form, pitch: usize) -> Result<f64, Error> {
    let of_share = |share: &[T]| norm(share.iter().map(|&value| value.into()));
    let largest =
        norm_of(&values.par_chunks(ENTRIES_FOR_A_THREAD).map(of_share).collect::<Vec<_>>());
    if largest.is_finite() {
        return Ok(largest);
    }
    let at = values.iter().position(|&value| !value.into().is_finite()).expect("one was found");
    let mut place = [at / pitch, at % pitch / form.parts()];
    place.rotate_left(form.is_transposed.into());
    Err(Error::not_finite(0, "A", None, place, values[at].into()))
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
