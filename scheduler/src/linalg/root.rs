//! Cholesky's factor as a result: L, or its conjugate transpose, in the user's units and type.

use super::blas::distinct;
use super::fetch;
use super::field::Field;
use super::given::Given;
use super::ladder::Ladder;
use super::matrix::Band;
use super::probe::{self, Probed};
use super::problem::Matrices;
use super::rhs::ENTRIES_FOR_A_THREAD;
use super::solution::{Grade, Solution, Subject};
use super::solver::Solver;
use super::stack::{self, BatchOptions};
use super::structure::{Assume, Structure};
use super::system::System;
use crate::host::HostBuffer;
use crate::report::{Code, Error, Method, Rung};
use crate::runtime::{Context, Halt};
use faer::c64;
use faer::traits::math_utils::conj;
use rayon::prelude::*;
use rowband_core::internal::accuracy::{Stability, norm};
use rowband_core::internal::array::Array;
use rowband_core::internal::element::Real;
use rowband_core::internal::with_real;
use std::convert::Infallible;

/// The rows of the result that are written together: a cache line of each column of L is read at once.
const TILE: usize = 8;

/// The factor of one matrix, or of each in a stack. It has the triangle that is read.
pub fn cholesky(
    context: &mut Context,
    a: &Array,
    structure: Structure,
    options: BatchOptions,
) -> Result<Array, Error> {
    let matrices = Matrices::new(a, structure)?;
    context.check_result(matrices.stored.byte_len())?;
    let bytes = matrices.stored.byte_len() / matrices.count.max(1);
    let all = stack::each(
        context,
        &matrices,
        (Subject::Factor, bytes, options),
        |matrix| on_host(matrix, Rung::F64),
        |context, index| on_devices(context, &matrices.member(index)),
    )?;
    Ok(all.view(0, matrices.dtype(), a.shape()))
}

fn on_devices(context: &mut Context, matrix: &Given) -> Result<Solution, Error> {
    let found = Ladder::new(matrix.clone()).exact(context, |system, grade| {
        let is_sound = grade.quality.stability < Stability::Unstable;
        match grade.method {
            Method::Cholesky if is_sound => {
                Ok(Some(Solution { x: download(system, matrix)?.into(), grade }))
            }
            Method::Cholesky => Ok(None),
            _ => Err(Error::failed(Code::Inaccurate, "the ladder left Cholesky's method").into()),
        }
    });
    match found {
        Err(error) if matches!(error.code, Code::Inaccurate | Code::Singular) => {
            let solution = on_host(matrix, Rung::Robust)?;
            let why = "the devices' factor was not good enough, so the host made one";
            context.note("fell_back", why.into());
            Ok(solution)
        }
        found => found,
    }
}

/// Brings R to the host.
fn download(system: &mut System, matrix: &Given) -> Result<HostBuffer, Halt> {
    let (Solver { plan, factors, .. }, scaling) = system.solver();
    let bands = &factors.root().expect("they are Cholesky's").bands;
    let Given { order, form, .. } = *matrix;
    let scales = Vec::from_iter((0..order).map(|column| scaling.unscale(1.0, column, 0)));
    // The even rows of R's real form are the columns of L.
    let bands = Vec::from_iter(bands.iter().filter(|band| band.rows.start < order));
    let block = |band: &Band| {
        let rows = band.part(band.rows.start..band.rows.end.min(order));
        distinct(rows, form.is_complex).columns(band.rows.start..order)
    };
    let mut result = HostBuffer::new(matrix.stored.byte_len()).map_err(Error::from)?;
    let start = |plan: &mut _, band: &&Band, room| Ok(fetch::start(plan, block(band), room)?);
    fetch::in_turn(plan, &bands, start, |band, entries| {
        let columns = &entries[..block(band).height * block(band).width];
        write(matrix, &scales, band.rows.start / form.parts(), columns, &mut result);
    })?;
    Ok(result)
}

/// Writes some `columns` of the scaled L to the result. They are given from the `first`, and from that
/// row down.
fn write(matrix: &Given, scales: &[f64], first: usize, columns: &[f64], result: &mut HostBuffer) {
    let parts = matrix.form.parts();
    let units = Vec::from_iter(scales[first * parts..].iter().map(|scale| scale.recip()));
    let block = Block { columns, units: &units, order: matrix.order, parts };
    with_real!(matrix.stored.dtype(), T => {
        let corner = &mut result.values_mut::<T>()[first * (matrix.order + parts)..];
        match matrix.structure.assume {
            Assume::PositiveUpper => block.write_rows(corner),
            _ => block.write_columns(corner),
        }
    });
}

/// Some columns of L, for the `corner` of a result that starts on the diagonal.
struct Block<'a> {
    columns: &'a [f64],
    /// What each real in a column is to be multiplied by.
    units: &'a [f64],
    /// The reals in a row of the result, and in an entry.
    order: usize,
    parts: usize,
}

impl Block<'_> {
    /// Conjugated, as rows.
    fn write_rows<T: Real>(&self, corner: &mut [T]) {
        let Self { columns, units, order, parts } = *self;
        let rows = corner.par_chunks_mut(order).zip(columns.par_chunks(units.len())).enumerate();
        rows.with_min_len(ENTRIES_FOR_A_THREAD / order).for_each(|(row, (entries, column))| {
            for at in row * parts..units.len() {
                let real = column[at] * units[at];
                let is_imaginary = at & (parts - 1) == 1;
                entries[at] = T::of(if is_imaginary { 0.0 - real } else { real });
            }
        });
    }

    fn write_columns<T: Real>(&self, corner: &mut [T]) {
        let Self { columns, units, order, parts } = *self;
        let least = ENTRIES_FOR_A_THREAD * units.len() / (TILE * columns.len());
        let tiles = corner.par_chunks_mut(TILE * order).enumerate().with_min_len(least);
        tiles.for_each(|(tile, entries)| {
            let top = tile * TILE;
            let bottom = top + entries.len().div_ceil(order);
            for (column, reals) in columns.chunks(units.len()).enumerate().take(bottom) {
                for row in top.max(column)..bottom {
                    for (part, at) in (row * parts..).take(parts).enumerate() {
                        entries[(row - top) * order + column * parts + part] =
                            T::of(reals[at] * units[at]);
                    }
                }
            }
        });
    }
}

fn on_host(matrix: &Given, rung: Rung) -> Result<Solution, Error> {
    let mut x = HostBuffer::new(matrix.stored.byte_len())?;
    let mut grade = Grade { method: Method::Cholesky, rung, ..Grade::PERFECT };
    if matrix.order == 0 {
        return Ok(Solution { x: x.into(), grade });
    }
    let scales = &matrix.root_scales();
    let mut lower = match matrix.form.is_complex {
        true => matrix.cholesky::<c64>(scales)?,
        false => matrix.cholesky::<f64>(scales)?,
    };
    let mut factor = HostFactor { matrix, scales, lower: lower.values_mut() };
    let row_sum = |row| factor.scaled_row(row).map(f64::abs).sum();
    let norm = norm((0..matrix.order).map(row_sum));
    Ok(grade.quality) = probe::examine(&mut factor, matrix.order, norm, matrix.standard());
    write(matrix, scales, 0, factor.lower, &mut x);
    Ok(Solution { x: x.into(), grade })
}

struct HostFactor<'a> {
    matrix: &'a Given,
    scales: &'a [f64],
    /// The scaled matrix's L, column by column.
    lower: &'a [f64],
}

impl HostFactor<'_> {
    fn scaled_row(&self, row: usize) -> impl Iterator<Item = f64> {
        let scales = self.scales.iter().enumerate();
        scales.map(move |(column, scale)| self.matrix.get(row, column) * self.scales[row] * scale)
    }

    /// Plain loops, which at these orders beat a library's blocks.
    fn divide_as<T: Field>(&self, vector: &mut [T]) {
        let columns = bytemuck::cast_slice::<_, T>(self.lower).chunks(vector.len()).enumerate();
        for (at, column) in columns.clone() {
            let known = vector[at] / column[at];
            vector[at] = known;
            let below = vector.iter_mut().zip(column).skip(at + 1);
            below.for_each(|(entry, &factor)| *entry -= factor * known);
        }
        for (at, column) in columns.rev() {
            let below = vector.iter().zip(column).skip(at + 1);
            vector[at] =
                below.fold(vector[at], |rest, (&x, factor)| rest - conj(factor) * x) / column[at];
        }
    }
}

impl Probed for HostFactor<'_> {
    type Error = Infallible;

    fn divide(&mut self, vector: &mut [f64], _: bool) -> Result<(), Infallible> {
        match self.matrix.form.is_complex {
            true => self.divide_as::<c64>(bytemuck::cast_slice_mut(vector)),
            false => self.divide_as(vector),
        }
        Ok(())
    }

    fn residual(&mut self, x: &[f64], b: &[f64]) -> Result<Vec<f64>, Infallible> {
        let product = |row| self.scaled_row(row).zip(x).map(|(entry, x)| entry * x).sum::<f64>();
        Ok(b.iter().enumerate().map(|(row, b)| b - product(row)).collect())
    }
}
