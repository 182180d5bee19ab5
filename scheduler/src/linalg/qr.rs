//! Householder QR on the host, whose entries cannot grow.
//!
//! It also leaves an upper triangle as it is, which pivoting along rows would spoil.

use super::blas::distinct;
use super::factorisation::Factorisation;
use super::field::{Field, threads_for};
use super::householder::Householder;
use super::matrix::BandMatrix;
use super::placement::Placement;
use super::vectors::Vectors;
use crate::host::HostBuffer;
use crate::report::Error;
use crate::runtime::{Halt, Plan};
use faer::linalg::triangular_solve::{
    solve_lower_triangular_in_place, solve_upper_triangular_in_place,
};
use faer::reborrow::ReborrowMut;
use faer::{MatMut, MatRef, c64};
use rowband_core::internal::accuracy::determinant::Determinant;
use rowband_core::internal::layout::Region;

struct Qr<T> {
    householder: Householder<T>,
    /// A band of A, beside which answers are put.
    band: Region,
}

/// Factors `a`, in complex arithmetic if it is complex.
pub fn factor(
    plan: &mut Plan,
    a: &BandMatrix,
    placement: &Placement,
) -> Result<Box<dyn Factorisation>, Halt> {
    Ok(match a.is_complex {
        true => Box::new(Qr::<c64>::factor(plan, a, placement)?),
        false => Box::new(Qr::<f64>::factor(plan, a, placement)?),
    })
}

impl<T: Field> Factorisation for Qr<T> {
    fn factor(plan: &mut Plan, a: &BandMatrix, _: &Placement) -> Result<Self, Halt> {
        let side = a.order() / T::PARTS;
        let mut entries = HostBuffer::new(side * side * size_of::<T>()).map_err(Error::from)?;
        let mut matrix = MatMut::<T>::from_column_major_slice_mut(entries.values_mut(), side, side);
        for band in &a.bands {
            // The even rows of a real form are those of the conjugate.
            let pending = plan.download(distinct(band.entries(), a.is_complex))?;
            let mut rows = plan.receive(pending)?;
            let count = band.rows.len() / T::PARTS;
            let rows = MatRef::<T>::from_row_major_slice(rows.values_mut(), count, side);
            matrix
                .rb_mut()
                .subrows_mut(band.rows.start / T::PARTS, count)
                .copy_from(rows.conjugate());
        }
        let householder = Householder::new(entries, side, || plan.drain())?;
        Ok(Self { householder, band: a.bands[0].store })
    }

    fn first_band(&self) -> Region {
        self.band
    }

    /// The transpose of a real form is that of the conjugate transpose.
    fn solve(&self, plan: &mut Plan, vectors: &mut Vectors, transposed: bool) -> Result<(), Halt> {
        let [rhs, _] = vectors.visit(plan, vectors.device)?;
        let pending = plan.download(rhs)?;
        let mut x = plan.receive(pending)?;
        let r = self.householder.r();
        let mut columns =
            MatMut::from_column_major_slice_mut(x.values_mut(), r.nrows(), rhs.height);
        let threads = threads_for(rhs.height * rhs.width * rhs.width);
        if transposed {
            solve_lower_triangular_in_place(r.adjoint(), columns.rb_mut(), threads);
            self.householder.apply(columns, false);
        } else {
            self.householder.apply(columns.rb_mut(), true);
            solve_upper_triangular_in_place(r, columns, threads);
        }
        plan.upload(x.freeze(), rhs);
        Ok(())
    }

    fn determinant(&self, _: &mut Plan) -> Result<Determinant, Halt> {
        Ok(self.householder.determinant())
    }
}
