//! Checks a solve's arguments, and turns them into real systems.
//!
//! A complex system becomes the real one of twice the order, with each entry a + bi as the block
//! [a -b; b a]. A complex vector's parts, in their usual order, are then the real vector.

use crate::host::HostBuffer;
use crate::report::{Code, Error};
use rayon::prelude::*;
use rowband_core::internal::accuracy::Standard;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::element::Real;
use rowband_core::internal::text::dimensions;
use rowband_core::internal::with_real;

/// One or more square matrices.
#[derive(Clone)]
pub struct Matrices {
    /// count x order x order, of `f32` or `f64`.
    pub real: Array,
    pub count: usize,
    /// The order of the real form.
    pub order: usize,
    /// The order as the user sees it.
    pub equations: usize,
    pub is_batch: bool,
    is_complex: bool,
}

/// One real matrix, and how to name its entries to the user.
#[derive(Clone)]
pub struct Matrix {
    pub entries: Array,
    pub order: usize,
    /// Rows of the real form for each of the user's.
    parts: usize,
    member: Option<usize>,
}

fn shape_text(shape: &[usize]) -> String {
    match shape {
        [] => "a scalar".into(),
        [length] => format!("a vector of {length}"),
        _ => dimensions(shape),
    }
}

/// The sizes of a solve.
pub struct Shape {
    pub order: usize,
    /// Right-hand sides of each system.
    columns: usize,
}

/// The count of systems and their order, if A is square.
fn check_square(a: &[usize]) -> Result<(usize, usize), Error> {
    match *a {
        [rows, columns] if rows == columns => Ok((1, rows)),
        [count, rows, columns] if rows == columns => Ok((count, rows)),
        _ => {
            let why = format!("A is {}, but must be n x n or count x n x n", shape_text(a));
            Err(Error::bad_input(why).in_inputs(&[0]))
        }
    }
}

/// Checks that A is square, and that B has a row for each of its rows.
pub fn check_shapes(a: &[usize], b: &[usize]) -> Result<Shape, Error> {
    let (_, order) = check_square(a)?;
    let leading = &a[..a.len() - 1];
    match b.strip_prefix(leading) {
        Some([]) => Ok(Shape { order, columns: 1 }),
        Some(&[columns]) => Ok(Shape { order, columns }),
        _ => {
            let [a, b] = [a, b].map(shape_text);
            let wanted = dimensions(leading);
            let why = format!("A is {a}, so B must be {wanted} or {wanted} x k, but it is {b}");
            Err(Error::bad_input(why).in_inputs(&[0, 1]))
        }
    }
}

impl Matrices {
    /// Checks `a`. It is taken as complex if it is, or if `is_complex`.
    pub fn new(a: &Array, is_complex: bool) -> Result<Self, Error> {
        let (count, equations) = check_square(a.shape())?;
        let is_batch = a.shape().len() == 3;
        let is_complex = is_complex || a.dtype().is_complex();
        let a = a.with_precision(a.dtype().precision());
        let order = if is_complex { 2 * equations } else { equations };
        let real = if is_complex {
            with_real!(a.dtype().part(), T => real_form::<T>(&a, count, equations))?
        } else {
            a.reshaped(&[count, order, order])
        };
        Ok(Self { real, count, order, equations, is_batch, is_complex })
    }

    pub fn member(&self, index: usize) -> Matrix {
        let order = self.order;
        let size = order * order * self.real.dtype().size();
        let bytes = self.real.bytes().slice(index * size..(index + 1) * size);
        Matrix {
            entries: Array::from_bytes(self.real.dtype(), &[order, order], bytes),
            order,
            parts: 1 + usize::from(self.is_complex),
            member: self.is_batch.then_some(index),
        }
    }
}

fn real_form<T: Real>(a: &Array, count: usize, equations: usize) -> Result<Array, Error> {
    let order = 2 * equations;
    let values = a.values::<T>();
    let entry = |index: usize| match a.dtype().is_complex() {
        true => (values[2 * index], values[2 * index + 1]),
        false => (values[index], T::zeroed()),
    };
    let mut form = HostBuffer::new(4 * a.len() * size_of::<T>())?;
    form.values_mut::<T>().par_chunks_mut((2 * order).max(1)).enumerate().for_each(
        |(row, pair_of_rows)| {
            for column in 0..equations {
                let (real, imaginary) = entry(row * equations + column);
                pair_of_rows[2 * column..][..2].copy_from_slice(&[real, -imaginary]);
                pair_of_rows[order + 2 * column..][..2].copy_from_slice(&[imaginary, real]);
            }
        },
    );
    Ok(form.into_array(T::DTYPE, &[count, order, order]))
}

impl Matrix {
    pub fn get(&self, row: usize, column: usize) -> f64 {
        with_real!(self.entries.dtype(), T => widen(self.entries.values::<T>()[row * self.order + column]))
    }

    /// The error for its first entry that is not finite, from `row` on.
    pub fn non_finite(&self, row: usize) -> Option<Error> {
        let mut places =
            (row..self.order).flat_map(|row| (0..self.order).map(move |column| (row, column)));
        let (row, column) = places.find(|&(row, column)| !self.get(row, column).is_finite())?;
        Some(not_finite(
            0,
            self.member,
            row / self.parts,
            column / self.parts,
            self.get(row, column),
        ))
    }

    /// Why it has no factors.
    pub fn defect(&self) -> Error {
        let zero_line = || {
            [true, false]
                .into_iter()
                .find_map(|is_row| (0..self.order).find_map(|line| self.zero_line(line, is_row)))
        };
        self.non_finite(0)
            .or_else(zero_line)
            .unwrap_or_else(|| Error::singular("elimination met a zero pivot"))
    }

    /// The error for a row, or a column, if it is indeed all zeros.
    pub fn zero_line(&self, index: usize, is_row: bool) -> Option<Error> {
        let is_zero = (0..self.order).all(
            |other| if is_row { self.get(index, other) } else { self.get(other, index) } == 0.0,
        );
        let line = if is_row { "row" } else { "column" };
        let index = index / self.parts;
        let error = || Error::singular(format!("{line} {} is all zeros", index + 1));
        is_zero
            .then(|| error().at(self.member, is_row.then_some(index), (!is_row).then_some(index)))
    }
}

fn widen(value: impl Real) -> f64 {
    value.into()
}

fn not_finite(input: usize, member: Option<usize>, row: usize, column: usize, value: f64) -> Error {
    let name = ["A", "B"][input];
    let which = member.map_or(String::new(), |index| format!(" of the member with index {index}"));
    let what = if value.is_nan() { "NaN" } else { "infinite" };
    let message = format!("{name} is {what} at row {}, column {}{which}", row + 1, column + 1);
    Error::invalid(Code::NotFinite, message).in_inputs(&[input]).at(member, Some(row), Some(column))
}

/// Matrices with their right-hand sides.
pub struct Problem {
    pub matrices: Matrices,
    /// count x order x width, in the answer's precision.
    pub rhs: Array,
    /// Real right-hand sides of each system. A complex one of a real matrix counts as two.
    pub width: usize,
    pub standard: Standard,
    dtype: Dtype,
    shape: Vec<usize>,
}

impl Problem {
    pub fn new(matrices: Matrices, b: &Array) -> Result<Self, Error> {
        let Matrices { count, order, equations, is_batch, is_complex, .. } = matrices;
        let Shape { columns, .. } =
            check_shapes(&[count, equations, equations][usize::from(!is_batch)..], b.shape())?;
        let part =
            if matrices.real.dtype() == Dtype::F32 { b.dtype().precision() } else { Dtype::F64 };
        let b = b.with_precision(part);
        let dtype = if is_complex || b.dtype().is_complex() { part.complex() } else { part };
        let width = if !is_complex && b.dtype().is_complex() { 2 * columns } else { columns };
        let bytes = match (is_complex, b.dtype().is_complex()) {
            (false, _) => b.bytes().clone(),
            (true, true) => transpose_blocks(&b, columns, 2)?.bytes().clone(),
            (true, false) => {
                let row_bytes = (columns * part.size()).max(1);
                let zeros = std::iter::repeat_n(&0, row_bytes);
                b.bytes()
                    .chunks(row_bytes)
                    .flat_map(|row| row.iter().chain(zeros.clone()))
                    .copied()
                    .collect()
            }
        };
        let rhs = Array::from_bytes(part, &[count, order, width], bytes);
        let standard = Standard::new(equations, dtype);
        Ok(Self { standard, matrices, rhs, width, dtype, shape: b.shape().to_vec() })
    }

    /// The right-hand sides of one system, one after another, if they are finite.
    pub fn rhs_of(&self, member: usize) -> Result<Vec<f64>, Error> {
        let Matrices { order, is_batch, is_complex, .. } = self.matrices;
        let width = self.width;
        with_real!(self.rhs.dtype(), T => {
            let values = &self.rhs.values::<T>()[member * order * width..][..order * width];
            let Some(at) = values.iter().position(|&value| !widen(value).is_finite()) else {
                return Ok(transpose(values, width, widen));
            };
            let row = at / width / (1 + usize::from(is_complex));
            let column = at % width / (1 + usize::from(!is_complex && self.dtype.is_complex()));
            Err(not_finite(1, is_batch.then_some(member), row, column, widen(values[at])))
        })
    }

    /// Writes one system's answers, laid out as [`Self::rhs_of`] gives them, as a part of X.
    pub fn store(&self, answers: &[f64], part_of_x: &mut [u8]) {
        with_real!(self.rhs.dtype(), T => {
            part_of_x.copy_from_slice(bytemuck::cast_slice(&transpose(answers, self.matrices.order, T::of)));
        })
    }

    /// X in the user's shape and type, from the answers of a lone system.
    pub fn answer(&self, answers: &[f64]) -> Result<Array, Error> {
        let mut x = HostBuffer::new(self.rhs.bytes().len())?;
        self.store(answers, x.values_mut());
        self.deliver(x)
    }

    /// X in the user's shape and type, from an array like [`Self::rhs`].
    pub fn deliver(&self, x: HostBuffer) -> Result<Array, Error> {
        let x = x.into_array(self.dtype, &self.shape);
        if self.matrices.is_complex { transpose_blocks(&x, 2, self.width) } else { Ok(x) }
    }
}

/// The transpose of a row-major matrix of `width` columns, with `convert` applied.
fn transpose<T: Copy, U>(values: &[T], width: usize, convert: impl Fn(T) -> U) -> Vec<U> {
    let mut transposed = Vec::with_capacity(values.len());
    for column in 0..width {
        transposed.extend(values.iter().skip(column).step_by(width).map(|&value| convert(value)));
    }
    transposed
}

/// Transposes each run of `height` x `width` parts of a complex array.
fn transpose_blocks(array: &Array, height: usize, width: usize) -> Result<Array, Error> {
    let mut result = HostBuffer::new(array.bytes().len())?;
    let block = (height * width).max(1);
    with_real!(array.dtype().part(), T => {
        for (to, from) in result.values_mut::<T>().chunks_mut(block).zip(array.values::<T>().chunks(block)) {
            (0..block).for_each(|index| to[index % width * height + index / width] = from[index]);
        }
    });
    Ok(result.into_array(array.dtype(), array.shape()))
}
