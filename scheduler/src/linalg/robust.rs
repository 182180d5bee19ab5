//! The last rung: Householder QR on the host, whose entries cannot grow.

use super::problem::Matrix;
use super::refine::{Estimate, Factors};
use super::system::Scaling;
use crate::host::HostBuffer;
use crate::report::Error;
use crate::runtime::Halt;
use faer::linalg::solvers::{Qr, Solve};
use faer::{MatMut, MatRef};
use rayon::prelude::*;
use rowband_core::internal::accuracy::norm;
use rowband_core::internal::small::{self, subtract_products};
use rowband_core::internal::text::size_text;

pub struct Robust {
    order: usize,
    matrix: HostBuffer,
    factors: Qr<f64>,
}

/// The matrix, and the two that faer keeps of its factors.
fn bytes(order: usize) -> usize {
    3 * order * order * size_of::<f64>()
}

impl Robust {
    /// Equilibrates and factors `matrix` afresh, so that nothing rests on a device's work.
    pub fn new(matrix: &Matrix, room: usize) -> Result<(Self, Scaling), Error> {
        let order = matrix.order;
        // faer would abort the process on finding no memory.
        if bytes(order) > room {
            let [needed, room] = [bytes(order), room].map(size_text);
            let why = format!(
                "this matrix needs robust factors, which take {needed}, but the CPU has {room}"
            );
            return Err(Error::failed("no_memory", why));
        }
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
        bytes(self.order)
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
