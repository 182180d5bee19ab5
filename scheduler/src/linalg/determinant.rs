//! Determinants, as the product of the pivots of factors in `f64`.

use super::given::Given;
use super::ladder::Ladder;
use super::problem::Matrices;
use super::solution::{Grade, Solution, Subject};
use super::solver::Solver;
use super::stack::{self, BatchOptions};
use super::structure::Structure;
use crate::host::HostBuffer;
use crate::report::{Code, Error, Method, Rung};
use crate::runtime::Context;
use rowband_core::internal::accuracy::determinant::Determinant;
use rowband_core::internal::accuracy::scaling::Defect;
use rowband_core::internal::accuracy::{Quality, norm};
use rowband_core::internal::array::Array;
use rowband_core::internal::element::Real;
use rowband_core::internal::small::{Factored, lu::Pivoting, workspace_len};
use rowband_core::internal::with_real;

/// How a determinant is given.
#[derive(Clone, Copy, PartialEq)]
pub enum Figure {
    Value,
    /// Its sign, and then the natural logarithm of its size.
    Logarithm,
}

/// That of one matrix, or of each in a stack.
pub fn determinant(
    context: &mut Context,
    a: &Array,
    structure: Structure,
    options: BatchOptions,
    figure: Figure,
) -> Result<Array, Error> {
    let matrices = Matrices::new(a, structure)?;
    figure.of_each(context, &matrices, options, |context, index| {
        figure.on_devices(context, &mut Ladder::new(matrices.member(index)))
    })
}

impl Figure {
    fn shape(self) -> &'static [usize] {
        if self == Self::Logarithm { &[2] } else { &[] }
    }

    pub(super) fn of_each(
        self,
        context: &mut Context,
        matrices: &Matrices,
        options: BatchOptions,
        on_devices: impl Fn(&mut Context, usize) -> Result<Solution, Error> + Sync,
    ) -> Result<Array, Error> {
        let bytes = self.shape().iter().product::<usize>() * matrices.dtype().size();
        let result = (Subject::Determinant, bytes, options);
        let all = stack::each(context, matrices, result, |it| self.on_host(it), on_devices)?;
        let count = &[matrices.count][..matrices.is_batch.into()];
        Ok(all.view(0, matrices.dtype(), &[count, self.shape()].concat()))
    }

    pub(super) fn on_devices(
        self,
        context: &mut Context,
        ladder: &mut Ladder,
    ) -> Result<Solution, Error> {
        let matrix = ladder.matrix.clone();
        if matrix.is_triangular() {
            return self.on_host(&matrix);
        }
        let found = ladder.exact(context, |system, grade| {
            let (Solver { plan, factors, .. }, scaling) = system.solver();
            let power = scaling.determinant_exponent() / matrix.form.parts() as i64;
            let found = Some(factors.determinant(plan)?.scaled(power)).filter(|it| it.is_finite());
            Ok(found.map(|found| self.deliver(&matrix, found, grade)).transpose()?)
        });
        match found {
            Err(error) if error.code == Code::Singular => self.zero(&matrix),
            found => found,
        }
    }

    fn on_host(self, matrix: &Given) -> Result<Solution, Error> {
        let Given { order, form, .. } = *matrix;
        if order == 0 || matrix.is_triangular() {
            return self.of_triangle(matrix);
        }
        matrix.confirm_positive()?;
        let mut workspace = vec![0.0; workspace_len(order)];
        let entry = |row, column| matrix.get(row, column);
        match Factored::new(order, form.is_complex, entry, Pivoting::Partial, &mut workspace) {
            Ok(factored) => {
                let rung = if factored.is_robust { Rung::Robust } else { Rung::F64 };
                let (found, quality) = factored.determinant(matrix.standard());
                self.deliver(matrix, found, Grade { method: Method::Lu, rung, quality })
            }
            Err(Defect::Singular) => self.zero(matrix),
            Err(Defect::NotFinite) => Err(matrix.defect()),
        }
    }

    /// The product of the diagonal, which no condition number spoils.
    fn of_triangle(self, matrix: &Given) -> Result<Solution, Error> {
        if let Some(error) = matrix.non_finite(0) {
            return Err(error);
        }
        let imaginary = |at| if matrix.form.is_complex { matrix.get(at + 1, at) } else { 0.0 };
        let places = (0..matrix.order).step_by(matrix.form.parts());
        let found =
            Determinant::of(places.map(|at| faer::c64::new(matrix.get(at, at), imaginary(at))));
        let quality = Quality::of_factors(0.0, 1.0, 1.0, matrix.standard());
        self.deliver(matrix, found, Grade { method: Method::Triangular, quality, ..Grade::PERFECT })
    }

    fn zero(self, matrix: &Given) -> Result<Solution, Error> {
        self.deliver(matrix, Determinant::ZERO, Grade::PERFECT)
    }

    fn deliver(
        self,
        matrix: &Given,
        found: Determinant,
        mut grade: Grade,
    ) -> Result<Solution, Error> {
        let entries = match self {
            Self::Value => &[found.value()][..],
            Self::Logarithm => &[found.sign(), found.logarithm().into()],
        };
        let parts = matrix.form.parts();
        let reals = entries.iter().flat_map(|entry| [entry.re, entry.im].into_iter().take(parts));
        let mut x = HostBuffer::new(entries.len() * parts * matrix.stored.dtype().size())?;
        let size = with_real!(matrix.stored.dtype(), T => store::<T>(x.values_mut(), reals));
        // Each pivot is rounded, and so is its product with the others.
        grade.quality.error_bound += matrix.order as f64 * f64::EPSILON;
        if found.logarithm() == f64::NEG_INFINITY {
            grade.quality.rcond = 0.0;
        } else if self == Self::Value {
            grade.quality.is_out_of_range = size == 0.0 || size == f64::INFINITY;
        }
        Ok(Solution { x: x.into(), grade })
    }
}

/// Rounds `reals` to their type, and gives the largest that comes of it.
fn store<T: Real>(values: &mut [T], reals: impl Iterator<Item = f64>) -> f64 {
    // Adding zero takes the sign off a zero.
    values.iter_mut().zip(reals).for_each(|(value, real)| *value = T::of(real + 0.0));
    norm(values.iter().map(|&value| value.into()))
}
