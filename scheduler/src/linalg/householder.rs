//! Householder's QR of a square or tall matrix, on the host.
//!
//! faer's own drops a column that is within 16 m roundoffs of the span of the earlier ones, and with it
//! the small singular values. So the panels are factored here, and faer applies them.

use super::field::{Field, threads_for};
use crate::host::HostBuffer;
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::householder::{
    apply_block_householder_on_the_left_in_place_scratch as scratch_for,
    apply_block_householder_on_the_left_in_place_with_conj as apply_block,
    apply_block_householder_transpose_on_the_left_in_place_with_conj as apply_transposed_block,
    make_householder_in_place,
};
use faer::linalg::matmul::{matmul, triangular, triangular::BlockStructure};
use faer::reborrow::{Reborrow, ReborrowMut};
use faer::{Accum, Conj, Mat, MatMut, MatRef, c64};
use rowband_core::internal::accuracy::determinant::Determinant;

/// The columns whose reflections are applied as one product.
const PANEL: usize = 128;

pub struct Householder<T> {
    /// Column by column: R, and below it the reflections' vectors V.
    entries: HostBuffer,
    height: usize,
    /// Side by side, each panel's T, with which its reflections are I - V (inverse of T) V'.
    triangles: Mat<T>,
}

impl<T: Field> Householder<T> {
    /// Factors `entries` where they lie, column by column. It asks between panels if it may `go_on`.
    pub fn new<E>(
        mut entries: HostBuffer,
        height: usize,
        mut go_on: impl FnMut() -> Result<(), E>,
    ) -> Result<Self, E> {
        let width = entries.values_mut::<T>().len() / height;
        let mut matrix = MatMut::from_column_major_slice_mut(entries.values_mut(), height, width);
        let mut triangles = Mat::zeros(PANEL.min(width), width);
        for first in (0..width).step_by(PANEL) {
            go_on()?;
            let count = PANEL.min(width - first);
            let (mut panel, rest) =
                matrix.rb_mut().get_mut(first.., first..).split_at_col_mut(count);
            let mut triangle = triangles.as_mut().submatrix_mut(0, first, count, count);
            factor_panel(panel.rb_mut(), triangle.rb_mut());
            reflect(panel.rb(), triangle.rb(), rest, true);
        }
        Ok(Self { entries, height, triangles })
    }

    fn factors(&self) -> MatRef<'_, T> {
        let entries = bytemuck::cast_slice(self.entries.as_ref());
        MatRef::from_column_major_slice(entries, self.height, self.triangles.ncols())
    }

    /// A square whose upper triangle is R.
    pub fn r(&self) -> MatRef<'_, T> {
        self.factors().subrows(0, self.triangles.ncols())
    }

    /// Multiplies `columns` by the square Q, or by its conjugate transpose if it `undoes` that.
    pub fn apply(&self, mut columns: MatMut<T>, undoes: bool) {
        let width = self.triangles.ncols();
        let mut firsts = Vec::from_iter((0..width).step_by(PANEL));
        if !undoes {
            firsts.reverse();
        }
        for first in firsts {
            let count = PANEL.min(width - first);
            let panel = self.factors().get(first.., first..first + count);
            let triangle = self.triangles.as_ref().submatrix(0, first, count, count);
            reflect(panel, triangle, columns.rb_mut().get_mut(first.., ..), undoes);
        }
    }

    /// Of a square matrix. Each reflection has -1, but one that is left out, whose T is infinite.
    pub fn determinant(&self) -> Determinant {
        Determinant::of((0..self.height).map(|at| {
            let pivot: c64 = self.r()[(at, at)].into();
            if self.triangles[(at % PANEL, at)].into().is_finite() { -pivot } else { pivot }
        }))
    }
}

/// Factors a panel by halves, and makes its triangle.
fn factor_panel<T: Field>(mut panel: MatMut<T>, triangle: MatMut<T>) {
    let width = panel.ncols();
    if width == 1 {
        let (mut head, tail) = panel.col_mut(0).split_at_row_mut(1);
        return { triangle }.fill(T::from(make_householder_in_place(&mut head[0], tail).tau));
    }
    let half = width / 2;
    let (mut t11, mut t12, _, t22) = triangle.split_at_mut(half, half);
    let (mut left, mut right) = panel.rb_mut().split_at_col_mut(half);
    factor_panel(left.rb_mut(), t11.rb_mut());
    reflect(left.rb(), t11.rb(), right.rb_mut(), true);
    factor_panel(right.get_mut(half.., ..), t22);

    // T12 = V1' V2, where V2 starts with a unit triangle.
    let (v1_top, v2_top, v1, v2) = panel.rb().get(half.., ..).split_at(width - half, half);
    let threads = threads_for(v1.nrows() * width * width);
    let one = T::from(1.0);
    let [full, unit] = [BlockStructure::Rectangular, BlockStructure::UnitTriangularLower];
    matmul(t12.rb_mut(), Accum::Replace, v1.adjoint(), v2, one, threads);
    triangular::matmul(t12, full, Accum::Add, v1_top.adjoint(), full, v2_top, unit, one, threads);
}

fn reflect<T: Field>(panel: MatRef<T>, triangle: MatRef<T>, columns: MatMut<T>, undoes: bool) {
    let (height, count) = panel.shape();
    let threads = threads_for(4 * height * count * columns.ncols());
    let mut scratch = MemBuffer::new(scratch_for::<T>(height, count, columns.ncols()));
    let scratch = MemStack::new(&mut scratch);
    match undoes {
        true => apply_transposed_block(panel, triangle, Conj::Yes, columns, threads, scratch),
        false => apply_block(panel, triangle, Conj::No, columns, threads, scratch),
    }
}
