//! A = R' R for a packed triangle, as far as it is positive definite.

use super::factored::{Answer, Factored};
use super::probe::{Entry, dot, rejection};
use super::stored::Stored;
use super::transfer::{self, Piece};
use crate::host::{self, HostBuffer};
use crate::linalg::cholesky::Cholesky;
use crate::linalg::factorisation::{Factorisation, Pivots};
use crate::linalg::problem::Matrices;
use crate::linalg::structure::{Assume, Structure};
use crate::report::Error;
use crate::runtime::{Context, Halt};
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};

/// The order of the first leading square that the host tries. Each next is four times as large.
const FIRST_SQUARE: usize = 256;

pub fn attempt<S: Entry>(
    context: &mut Context,
    a: &Stored,
    b: Option<&Stored>,
) -> Result<Answer, Halt> {
    let mut output = HostBuffer::new(a.size()).map_err(Error::from)?;
    let mut x = None;
    let mut info = 0;
    if let Some(mut factored) = factor::<S>(context, a, b.map_or(0, |b| b.height), &mut output)? {
        x = b.filter(|_| !context.is_simulated()).map(|b| factored.solve(b)).transpose()?;
    } else {
        // Callers such as Octave's `chol` use the factor of the square before the failure.
        info = failing_minor::<S>(context, a)?;
        host::copy(output.values_mut(), a.bytes());
        if info > 1 {
            factor::<S>(context, &a.leading(info - 1), 0, &mut output)?.ok_or_else(rejection)?;
        }
    }
    let arrays = [a.like(output), Array::new::<i32>(&[0], Vec::new())].into_iter().chain(x);
    Ok(Answer { arrays: arrays.collect(), info })
}

/// Writes the checked R into `output`, unless a device meets a pivot that is not positive.
fn factor<S: Entry>(
    context: &mut Context,
    a: &Stored,
    rhs_count: usize,
    output: &mut HostBuffer,
) -> Result<Option<Factored<Cholesky, S>>, Halt> {
    let mut factored = Factored::<Cholesky, S>::new(context, a, rhs_count, output)?;
    let Factored { plan, factors, probe, .. } = &mut factored;
    if factors.finish(plan)? != Pivots::Sound {
        return Ok(None);
    }
    let mut targets = a.rows_of(output);
    let mut image: Vec<S> = Vec::new();
    let padded = factors.first_band().width / S::PARTS;
    let bands =
        factors.root().expect("it is R").bands.iter().map(|band| transfer::own_rows(a, band));
    transfer::download(plan, bands, |mut piece: Piece<S>| {
        let left = padded - piece.width;
        let targets = &mut targets[piece.top..];
        image.par_extend(piece.rows().zip(targets).map(|((row, entries), target)| {
            a.write(&entries[row - left..], target);
            dot(&entries[row - left..], &probe.v[row..])
        }));
        Ok(())
    })?;
    let is_right = context.is_simulated() || probe.accepts_root(&image);
    Ok(Some(is_right.then_some(factored).ok_or_else(rejection)?))
}

/// The order of the first leading square that is not positive definite. The host finds it, so that a
/// faulty device cannot condemn a sound matrix.
fn failing_minor<S: Entry>(context: &Context, a: &Stored) -> Result<usize, Error> {
    let structure = Structure { assume: Assume::PositiveUpper, ..Structure::default() };
    let mut order = FIRST_SQUARE;
    loop {
        context.check_cancel()?;
        let square = finite_square::<S>(a, order.min(a.width))?;
        match Matrices::new(&square, structure)?.member(0).confirm_positive() {
            Err(error) => return error.details.minor.ok_or(error),
            Ok(()) if order >= a.width => return Err(rejection()),
            Ok(()) => order *= 4,
        }
    }
}

/// A leading square, in which the first column that is not finite gets a pivot that fails.
fn finite_square<S: Entry>(a: &Stored, order: usize) -> Result<Array, Error> {
    let mut square = HostBuffer::new(order * order * size_of::<S>())?;
    let entries = square.values_mut::<S>();
    let spoilt = entries.par_chunks_mut(order).enumerate().filter_map(|(row, entries)| {
        a.read(row, row, &mut entries[row..]);
        let column = entries.iter().position(|entry| !entry.size().is_finite())?;
        entries[column..].fill(S::zeroed());
        Some(column)
    });
    if let Some(column) = spoilt.min() {
        entries[column * order + column] = S::from_real(-1.0);
    }
    let dtype = if S::PARTS == 2 { Dtype::Complex128 } else { Dtype::F64 };
    Ok(square.into_array(dtype, &[order, order]))
}
