//! The last rung: Householder QR on the host, whose entries cannot grow.

use super::problem::Matrix;
use super::refine::{Estimate, Factors};
use super::system::Scaling;
use crate::internal::host::HostBuffer;
use crate::internal::plan::Halt;
use crate::internal::report::Error;
use faer::linalg::solvers::{Qr, Solve};
use faer::{MatMut, MatRef};
use rayon::prelude::*;
use rowband_core::internal::accuracy::norm;
use rowband_core::internal::small::{self, subtract_products};

pub struct Robust {
    order: usize,
    matrix: HostBuffer,
    factors: Qr<f64>,
}

impl Robust {
    /// Equilibrates and factors `matrix` afresh, so that nothing rests on a device's work.
    pub fn new(matrix: &Matrix) -> Result<(Self, Scaling), Error> {
        let order = matrix.order;
        let mut buffer = HostBuffer::new(order * order * 8)?;
        let entries = buffer.values_mut::<f64>();
        entries
            .iter_mut()
            .enumerate()
            .for_each(|(index, entry)| *entry = matrix.get(index / order, index % order));
        let (mut rows, mut columns) = (vec![0.0; order], vec![0.0; order]);
        small::equilibrate(entries, &mut rows, &mut columns).map_err(|_| matrix.defect())?;

        let [rows, columns] = [rows, columns]
            .map(|exponents| exponents.into_iter().map(|exponent| exponent as i32).collect());
        let scaling = Scaling {
            rows,
            columns,
            norm: norm(entries.chunks(order).map(|row| row.iter().map(|a| a.abs()).sum())),
        };
        let factors = MatRef::from_row_major_slice(entries, order, order).qr();
        Ok((Self { order, matrix: buffer, factors }, scaling))
    }

    pub fn bytes(&self) -> usize {
        3 * self.matrix.as_ref().len()
    }
}

impl Factors for Robust {
    fn solve(&mut self, vectors: &mut [f64], transposed: bool) -> Result<(), Halt> {
        let count = vectors.len() / self.order;
        let vectors = MatMut::from_column_major_slice_mut(vectors, self.order, count);
        if transposed {
            self.factors.solve_transpose_in_place(vectors)
        } else {
            self.factors.solve_in_place(vectors)
        }
        Ok(())
    }

    fn improve(
        &mut self,
        sides: &[f64],
        answers: &mut [f64],
        residuals: &mut [f64],
        _: Option<&mut Estimate>,
    ) -> Result<(), Halt> {
        self.solve(residuals, false)?;
        answers.iter_mut().zip(&*residuals).for_each(|(answer, correction)| *answer += correction);
        let (order, matrix) = (self.order, &*self.matrix.values_mut::<f64>());
        residuals.par_iter_mut().enumerate().for_each(|(index, residual)| {
            let (row, answer) = (
                &matrix[index % order * order..][..order],
                &answers[index / order * order..][..order],
            );
            *residual = subtract_products(sides[index], row, answer);
        });
        Ok(())
    }
}
