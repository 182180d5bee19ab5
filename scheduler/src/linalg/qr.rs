//! Householder QR on the host, whose entries cannot grow.
//!
//! It also leaves an upper triangle as it is, which pivoting along rows would spoil.

use super::factorisation::Factorisation;
use super::matrix::{BandMatrix, Vectors};
use super::placement::Placement;
use crate::host::HostBuffer;
use crate::report::Error;
use crate::runtime::{Halt, Plan};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::qr::no_pivoting::{factor, solve};
use faer::{Mat, MatMut, MatRef, Par};
use rowband_core::internal::layout::Region;

pub struct Qr {
    /// R, and below it the Householder vectors.
    entries: HostBuffer,
    coefficients: Mat<f64>,
    /// A band of A, beside which answers are put.
    band: Region,
}

impl Factorisation for Qr {
    fn factor(plan: &mut Plan, a: &BandMatrix, _: &Placement) -> Result<Self, Halt> {
        let order = a.order();
        let mut entries = HostBuffer::new(order * order * size_of::<f64>()).map_err(Error::from)?;
        let mut matrix = MatMut::from_column_major_slice_mut(entries.values_mut(), order, order);
        for band in &a.bands {
            let pending = plan.download(band.entries())?;
            let mut rows = plan.receive(pending)?;
            let rows =
                MatRef::<f64>::from_row_major_slice(rows.values_mut(), band.rows.len(), order);
            matrix.as_mut().subrows_mut(band.rows.start, band.rows.len()).copy_from(rows);
        }
        let block = factor::recommended_block_size::<f64>(order, order);
        let mut coefficients = Mat::zeros(block, order);
        let threads = Par::rayon(0);
        let scratch =
            factor::qr_in_place_scratch::<f64>(order, order, block, threads, Default::default());
        factor::qr_in_place(
            matrix,
            coefficients.as_mut(),
            threads,
            MemStack::new(&mut MemBuffer::new(scratch)),
            Default::default(),
        );
        Ok(Self { entries, coefficients, band: a.bands[0].store })
    }

    fn first_band(&self) -> Region {
        self.band
    }

    fn solve(&self, plan: &mut Plan, vectors: &mut Vectors, transposed: bool) -> Result<(), Halt> {
        let [rhs, _] = vectors.visit(plan, vectors.device)?;
        let order = self.band.width;
        let entries: &[f64] = bytemuck::cast_slice(self.entries.as_ref());
        let factors = MatRef::from_column_major_slice(entries, order, order);
        let coefficients = self.coefficients.as_ref();
        let pending = plan.download(rhs)?;
        let mut x = plan.receive(pending)?;
        let columns = MatMut::from_column_major_slice_mut(x.values_mut(), order, rhs.height);
        let threads = Par::rayon(0);
        let needs =
            [solve::solve_in_place_scratch::<f64>, solve::solve_transpose_in_place_scratch::<f64>];
        let mut scratch = MemBuffer::new(needs[usize::from(transposed)](
            order,
            coefficients.nrows(),
            rhs.height,
            threads,
        ));
        let scratch = MemStack::new(&mut scratch);
        if !transposed {
            solve::solve_in_place(factors, coefficients, factors, columns, threads, scratch);
        } else {
            solve::solve_transpose_in_place(
                factors,
                coefficients,
                factors,
                columns,
                threads,
                scratch,
            );
        }
        plan.upload(x.freeze(), rhs);
        Ok(())
    }
}
