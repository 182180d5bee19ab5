//! One matrix as the user gave it, and what the host can tell from its entries.

use super::field::{Field, threads_for};
use super::rhs::ENTRIES_FOR_A_THREAD;
use super::structure::{Assume, Structure};
use crate::host::HostBuffer;
use crate::report::{Error, Method};
use faer::dyn_stack::{MemBuffer, MemStack};
use faer::linalg::cholesky::llt::factor::{LltError, cholesky_in_place, cholesky_in_place_scratch};
use faer::{MatMut, c64};
use rayon::prelude::*;
use rowband_core::internal::accuracy::{Standard, exponent, scale};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::element::Real;
use rowband_core::internal::form::{Form, Half};
use rowband_core::internal::with_real;
use std::sync::OnceLock;

/// The most entries that are compared with their mirror images: about 1 ms of one core's work, and
/// all of them up to order 724.
const COMPARED_ENTRIES: usize = 1 << 18;

/// The roundoffs by which those may differ, as they do when each is computed on its own.
const ASYMMETRY: f64 = 64.0;

/// An excerpt has so many runs of so many rows and columns, which are quick to fetch from a device.
const EXCERPT_RUNS: usize = 4;
const EXCERPT_RUN: usize = 16;

/// A real matrix, and how to name its entries to the user.
#[derive(Clone)]
pub struct Given {
    /// Reals, which `form` makes sense of.
    pub stored: Array,
    pub order: usize,
    pub form: Form,
    pub structure: Structure,
    pub member: Option<usize>,
    /// Once it has been read, which on a device takes a round trip.
    pub diagonal: OnceLock<Vec<f64>>,
}

impl Given {
    #[inline]
    pub fn get(&self, row: usize, column: usize) -> f64 {
        with_real!(self.stored.dtype(), T => self.get_as::<T>(row, column))
    }

    #[inline]
    fn get_as<T: Real>(&self, row: usize, column: usize) -> f64 {
        self.form.entry(row, column, |i, j| self.stored.values::<T>()[i * self.order + j].into())
    }

    /// The order as the user sees it.
    pub fn equations(&self) -> usize {
        self.order / self.form.parts()
    }

    /// That of a result in its own precision.
    pub fn standard(&self) -> Standard {
        Standard::new(self.equations(), self.stored.dtype())
    }

    pub fn diagonal(&self) -> impl Iterator<Item = f64> {
        let entries = self.diagonal.get_or_init(|| self.start_of_diagonal(self.equations()));
        (0..self.order).map(|at| entries[at / self.form.parts()])
    }

    /// The real parts of its first entries, as the user counts them.
    fn start_of_diagonal(&self, count: usize) -> Vec<f64> {
        let starts = (0..count).map(|at| at * (self.order + self.form.parts()));
        self.stored.gather(starts.map(|start| start..start + 1)).to_f64()
    }

    /// The rows and columns of a few runs of indices that start `spacing` apart. If the matrix is
    /// positive definite, so is this one.
    fn excerpt(&self, spacing: usize) -> Self {
        let parts = self.form.parts();
        let starts = (0..EXCERPT_RUNS).map(|run| run * spacing);
        let rows = starts.clone().flat_map(|start| start..start + EXCERPT_RUN);
        let runs = rows.flat_map(|row| starts.clone().map(move |at| row * self.order + at * parts));
        let stored = self.stored.gather(runs.map(|start| start..start + EXCERPT_RUN * parts));
        Self {
            stored,
            order: EXCERPT_RUNS * EXCERPT_RUN * parts,
            diagonal: OnceLock::new(),
            ..*self
        }
    }

    /// Whether it is said to be.
    pub fn is_triangular(&self) -> bool {
        self.form.half.is_some() && !self.form.is_hermitian
    }

    /// Whether it is stored just as the devices hold it.
    pub fn is_plain(&self) -> bool {
        self.stored.dtype() == Dtype::F64 && self.form == Form::default()
    }

    /// The triangle that it is said to be. A complex one has blocks on its diagonal, and so is none.
    pub fn triangle(&self) -> Option<Half> {
        let Form { half, is_hermitian, is_complex, is_transposed } = self.form;
        half.filter(|_| !is_hermitian && !is_complex).map(|half| half.transposed_if(is_transposed))
    }

    /// The method that what is said of it calls for.
    pub fn stated_method(&self) -> Method {
        match self.triangle() {
            Some(_) => Method::Triangular,
            None if self.form.is_hermitian => Method::Cholesky,
            None => Method::Lu,
        }
    }

    /// The method to try first, unless its diagonal rules out what is said of it.
    pub fn first_method(&self) -> Result<Method, Error> {
        match self.stated_method() {
            Method::Triangular if self.diagonal().any(|entry| entry == 0.0) => Err(self.defect()),
            Method::Cholesky if self.roots_of_diagonal().is_none() => {
                self.confirm_positive().and(Ok(Method::Lu))
            }
            Method::Lu if self.structure.assume == Assume::Auto && self.looks_positive() => {
                Ok(Method::Cholesky)
            }
            method => Ok(method),
        }
    }

    fn roots_of_diagonal(&self) -> Option<Vec<f64>> {
        self.diagonal()
            .map(|entry| (entry > 0.0 && entry.is_finite()).then(|| entry.sqrt()))
            .collect()
    }

    /// Whether evenly spaced rows are symmetric, and outweighed by the diagonal as in a positive
    /// definite matrix. A wrong guess only costs time, since residuals come from the whole of A.
    fn looks_positive(&self) -> bool {
        if self.equations() > EXCERPT_RUNS * EXCERPT_RUN {
            // This rules most matrices out, while the rest may still be filling.
            if !self.start_of_diagonal(EXCERPT_RUN).iter().all(|&entry| entry > 0.0) {
                return false;
            }
            let is_resident = self.stored.is_resident();
            let across_all = (self.equations() - EXCERPT_RUN) / (EXCERPT_RUNS - 1);
            if !self.excerpt(if is_resident { across_all } else { EXCERPT_RUN }).looks_positive() {
                return false;
            }
            if is_resident {
                return self.roots_of_diagonal().is_some();
            }
        }
        let Some(roots) = self.roots_of_diagonal() else { return false };
        let tolerance = ASYMMETRY * self.stored.dtype().roundoff();
        let passes = |row: usize| {
            (0..row).all(|column| {
                let entry = self.get(row, column);
                let most = roots[row] * roots[column];
                entry.abs() < most && (entry - self.get(column, row)).abs() <= tolerance * most
            })
        };
        let step = (self.order * self.order / 2).div_ceil(COMPARED_ENTRIES).max(1);
        let rows = (0..self.order).into_par_iter().rev().step_by(step);
        passes(self.order - 1) && rows.with_min_len(COMPARED_ENTRIES / 64 / self.order).all(passes)
    }

    /// If it is said to be positive definite, the host decides whether it is, so that a faulty
    /// device cannot condemn a sound matrix.
    pub fn confirm_positive(&self) -> Result<(), Error> {
        match (self.form.is_hermitian, self.form.is_complex) {
            (false, _) => Ok(()),
            (true, false) => self.cholesky::<f64>(&self.root_scales()).map(drop),
            (true, true) => self.cholesky::<c64>(&self.root_scales()).map(drop),
        }
    }

    /// The powers of two that bring a positive diagonal to between 1/2 and 2, from both sides.
    pub fn root_scales(&self) -> Vec<f64> {
        let of_root = |entry| scale(1.0, -((exponent(entry).unwrap_or(0) + 1) >> 1));
        self.diagonal().map(of_root).collect()
    }

    /// Cholesky's lower factor, column by column, once rows and columns are multiplied by `scales`.
    pub fn cholesky<T: Field>(&self, scales: &[f64]) -> Result<HostBuffer, Error> {
        let order = self.order;
        let side = order / T::PARTS;
        let mut entries = HostBuffer::new(side * order * size_of::<f64>())?;
        let columns = entries.values_mut::<f64>().par_chunks_mut(order).enumerate();
        let is_finite = columns.with_min_len(ENTRIES_FOR_A_THREAD / order).all(|(at, entries)| {
            let column = at * T::PARTS;
            (column..order).all(|row| {
                let entry = self.get(row, column);
                entries[row] = entry * scales[row] * scales[column];
                entry.is_finite()
            })
        });
        if !is_finite {
            return Err(self.defect());
        }
        let matrix = MatMut::<T>::from_column_major_slice_mut(entries.values_mut(), side, side);
        let threads = threads_for(side * side * side);
        let mut scratch =
            MemBuffer::new(cholesky_in_place_scratch::<T>(side, threads, Default::default()));
        let scratch = MemStack::new(&mut scratch);
        match cholesky_in_place(matrix, Default::default(), threads, scratch, Default::default()) {
            Ok(_) => {
                // Rounding leaves the diagonal's imaginary parts near zero.
                let imaginary = entries.values_mut::<f64>().iter_mut().skip(1).step_by(order + 2);
                imaginary.take(side * (T::PARTS - 1)).for_each(|part| *part = 0.0);
                Ok(entries)
            }
            Err(LltError::NonPositivePivot { index }) => {
                Err(Error::not_positive_definite(index + 1).at(self.member, None, None))
            }
        }
    }

    /// The error for its first entry that is not finite, from `row` on.
    pub fn non_finite(&self, row: usize) -> Option<Error> {
        let in_row = |row| Some((row, (0..self.order).find(|&at| !self.get(row, at).is_finite())?));
        let rows = (row..self.order).into_par_iter();
        let least = ENTRIES_FOR_A_THREAD / self.order.max(1);
        let (row, column) = rows.with_min_len(least).find_map_first(in_row)?;
        let stored = self.form.locate(row, column)?;
        let mut place = [stored.row, stored.column / self.form.parts()];
        if self.structure.is_column_major {
            place.reverse();
        }
        Some(Error::not_finite(0, "A", self.member, place, self.get(row, column)))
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
        let is_row = is_row != self.structure.is_transposed;
        let line = if is_row { "row" } else { "column" };
        let index = index / self.form.parts();
        let error = || Error::singular(format!("{line} {} is all zeros", index + 1));
        is_zero
            .then(|| error().at(self.member, is_row.then_some(index), (!is_row).then_some(index)))
    }
}
