//! The dense routines beside `solve`, on matrices that are built from their right answers.

mod cholesky;
mod determinant;
mod faults;
mod inverse;
mod kept;
mod least_squares;

use crate::common::{ENGINE, largest, teams};
use crate::operations::job;
use num_complex::Complex;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::random::Random;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Error, Outcome, SolveReport, Status};
use std::ops::Mul;
use std::sync::Arc;

type Number = Complex<f64>;

const I: Number = Number::I;
const DTYPES: [Dtype; 4] = [Dtype::F64, Dtype::Complex128, Dtype::F32, Dtype::Complex64];

#[derive(Clone, Debug)]
struct Matrix(Vec<Vec<Number>>);

impl Matrix {
    fn new<T: Into<Number>>(
        height: usize,
        width: usize,
        mut entry: impl FnMut(usize, usize) -> T,
    ) -> Self {
        let row = |row| (0..width).map(|column| entry(row, column).into()).collect();
        Self((0..height).map(row).collect())
    }

    fn of<T: Into<Number> + Copy, const N: usize>(rows: &[[T; N]]) -> Self {
        Self::new(rows.len(), N, |row, column| rows[row][column])
    }

    /// A matrix, or a vector as a column.
    fn read(array: &Array) -> Self {
        let numbers = numbers(array);
        let width = array.shape().get(1).copied().unwrap_or(1);
        Self::new(array.shape()[0], width, |row, column| numbers[row * width + column])
    }

    /// Multiples of 1/8 in [-1/2, 1/2], so that products of a few are exact, even in `f32`.
    fn random(height: usize, width: usize, dtype: Dtype) -> Self {
        let mut random = Random::new((height * 1000 + width) as u64);
        let mut draw = || (random.below(9) as f64 - 4.0) / 8.0;
        Self::new(height, width, |_, _| draw() + I * draw() * f64::from(dtype.is_complex()))
    }

    /// The first columns of a product of reflections.
    fn orthonormal(height: usize, width: usize, dtype: Dtype) -> Self {
        let normals = Self::random(3, height, dtype).0.into_iter().map(|row| Self(vec![row]));
        normals.fold(Self::identity(height).map(width, |_, _, one| one), |columns, normal| {
            let square = (&normal * &normal.adjoint()).0[0][0];
            let shadows = &normal.adjoint() * &(&normal * &columns);
            columns.map(width, |row, column, entry| entry - 2.0 * shadows.0[row][column] / square)
        })
    }

    /// A lower triangle, whose whole positive diagonal outweighs the rest.
    fn lower(order: usize, dtype: Dtype) -> Self {
        Self::random(order, order, dtype).map(order, |row, column, entry| match row == column {
            true => ((order.isqrt() + 1 + row % 3) as f64).into(),
            false => entry * f64::from(column < row),
        })
    }

    fn identity(order: usize) -> Self {
        Self::new(order, order, |row, column| f64::from(row == column))
    }

    fn width(&self) -> usize {
        self.0[0].len()
    }

    /// Of its first columns.
    fn map(&self, width: usize, entry: impl Fn(usize, usize, Number) -> Number) -> Self {
        Self::new(self.0.len(), width, |row, column| entry(row, column, self.0[row][column]))
    }

    fn transposed(&self) -> Self {
        Self::new(self.width(), self.0.len(), |row, column| self.0[column][row])
    }

    fn adjoint(&self) -> Self {
        self.transposed().map(self.0.len(), |_, _, entry| entry.conj())
    }

    fn array(&self, dtype: Dtype) -> Array {
        stack(std::slice::from_ref(self), dtype).reshaped(&[self.0.len(), self.width()])
    }

    /// The largest difference, beside the largest entry of the `right` one.
    fn error(&self, right: &Self) -> f64 {
        assert_eq!((self.0.len(), self.width()), (right.0.len(), right.width()));
        let pairs = || self.0.iter().flatten().zip(right.0.iter().flatten());
        largest(pairs().map(|(a, b)| size(a - b))) / largest(pairs().map(|(_, &b)| size(b)))
    }
}

impl Mul for &Matrix {
    type Output = Matrix;

    fn mul(self, right: Self) -> Matrix {
        Matrix::new(self.0.len(), right.width(), |row, column| {
            self.0[row]
                .iter()
                .zip(&right.0)
                .map(|(entry, below)| entry * below[column])
                .sum::<Number>()
        })
    }
}

fn size(number: Number) -> f64 {
    number.re.hypot(number.im)
}

fn numbers(array: &Array) -> Vec<Number> {
    let reals = array.to_f64();
    match array.dtype().is_complex() {
        true => reals.chunks(2).map(|parts| Number::new(parts[0], parts[1])).collect(),
        false => reals.into_iter().map(Number::from).collect(),
    }
}

fn stack(members: &[Matrix], dtype: Dtype) -> Array {
    let shape = [members.len(), members[0].0.len(), members[0].width()];
    let entries = members.iter().flat_map(|member| member.0.iter().flatten());
    match dtype.is_complex() {
        true => Array::new(&shape, entries.map(|entry| [entry.re, entry.im]).collect()),
        false => Array::new(&shape, entries.map(|entry| entry.re).collect()),
    }
    .with_precision(dtype.part())
}

fn members(stack: &Array) -> Vec<Matrix> {
    let &[count, height, width] = stack.shape() else { panic!("{:?} is no stack", stack.shape()) };
    let rows = Matrix::read(&stack.reshaped(&[count * height, width])).0;
    rows.chunks(height).map(|rows| Matrix(rows.to_vec())).collect()
}

fn zeros(shape: &[usize]) -> Array {
    Array::new(shape, vec![0.0; shape.iter().product()])
}

/// The host for small matrices, and thin bands on one device and on two.
fn everywhere() -> Vec<Options> {
    let thin = |team| Options { band_height: Some(32), ..team };
    teams(&["cpu", "vk0", "vk0,cpu"]).into_iter().map(thin).collect()
}

fn run(line: &str, inputs: &[&Array], options: &Options) -> Result<Outcome, Error> {
    let job = job(line, inputs.iter().copied().cloned().collect());
    ENGINE.run(&Job { options: options.clone(), ..job }, &Arc::default())
}

/// Requires an answer with no warning and no fall-back.
#[track_caller]
fn run_well(line: &str, inputs: &[&Array], options: &Options) -> Outcome {
    let outcome = run(line, inputs, options).unwrap();
    let report = &outcome.report;
    let is_plain = report.warnings.is_empty() && report.events.is_empty();
    assert!(report.status == Status::Ok && is_plain, "{line} with {options:?}: {report:?}");
    outcome
}

fn figures(outcome: &Outcome) -> &SolveReport {
    outcome.report.solve.as_ref().unwrap()
}

/// The index and status of each member that is not `ok`.
fn failed(outcome: &Outcome) -> Vec<(usize, Status)> {
    figures(outcome).failed.iter().flatten().map(|member| (member.index, member.status)).collect()
}

/// So many roundoffs of `f64`, and one of the result's type.
fn tolerance(roundoffs: f64, dtype: Dtype) -> f64 {
    roundoffs * Dtype::F64.roundoff() + dtype.roundoff()
}

fn hilbert(order: usize) -> Array {
    Matrix::new(order, order, |row, column| 1.0 / (row + column + 1) as f64).array(Dtype::F64)
}
