//! Gaussian elimination by columns, as they lie in memory: P A Q = L U.

use crate::internal::accuracy::determinant::Determinant;
use crate::internal::accuracy::norm_of;
use crate::internal::accuracy::scaling::Defect;
use crate::internal::scalar::Scalar;
use crate::internal::simd::vectorised;
use bytemuck::{cast_slice, cast_slice_mut};
use core::ops::Range;
use num_complex::Complex;

/// The size of entry, in an equilibrated matrix, beyond which partial pivoting is distrusted. It
/// costs ten bits, which one correction restores. Random matrices grow by about n^(2/3).
pub const GROWTH_LIMIT: f64 = 1024.0;

/// The columns that are factored before the rest is updated. Up to order 256 they fit in the 32 KiB
/// of a first-level cache.
const PANEL: usize = 16;

/// The columns that are subtracted in one pass over a vector.
const TOGETHER: usize = 4;

/// Where pivots come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pivoting {
    /// Each is the largest entry left in its column.
    Partial,
    /// They are the diagonal's, as a triangular matrix allows.
    None,
    /// The same, and they must be positive. That is Cholesky's method without its roots.
    Positive,
    /// Each is the largest entry left anywhere.
    Complete,
}

/// The factors, with L's unit diagonal left out, and the swaps that make P and Q.
pub(super) enum Factors<'a> {
    Real(Lu<'a, f64>),
    Complex(Lu<'a, Complex<f64>>),
}

impl<'a> Factors<'a> {
    /// Takes room for a real matrix, and for two `u32`s to each of its rows.
    pub fn new(entries: &'a mut [f64], swaps: &'a mut [u32], is_complex: bool) -> Self {
        if is_complex {
            Self::Complex(Lu::new(entries, swaps))
        } else {
            Self::Real(Lu::new(entries, swaps))
        }
    }

    /// Factors `matrix`. Partial pivoting gives up, with `false`, once entries have grown.
    pub fn factor(&mut self, matrix: &[f64], pivoting: Pivoting) -> Result<bool, Defect> {
        match self {
            Self::Real(lu) => vectorised!(lu.factor(matrix, pivoting)),
            Self::Complex(lu) => vectorised!(lu.factor(matrix, pivoting)),
        }
    }

    /// That of the matrix, complex if it is, where that of its real form was divided by 2^`power`.
    pub fn determinant(&self, power: i64) -> Determinant {
        match self {
            Self::Real(lu) => Determinant::of(lu.signed_pivots()).scaled(power),
            Self::Complex(lu) => Determinant::of(lu.signed_pivots()).scaled(power / 2),
        }
    }

    /// Replaces `vector` by the inverse of the real matrix, or of its transpose, times it.
    pub fn solve(&self, vector: &mut [f64], transposed: bool) {
        match self {
            Self::Real(lu) => vectorised!(lu.solve(vector, transposed)),
            Self::Complex(lu) => vectorised!(lu.solve(cast_slice_mut(vector), transposed)),
        }
    }
}

pub(super) struct Lu<'a, S> {
    entries: &'a mut [S],
    row_swaps: &'a mut [u32],
    column_swaps: &'a mut [u32],
}

impl<'a, S: Scalar<Part = f64>> Lu<'a, S> {
    fn new(entries: &'a mut [f64], swaps: &'a mut [u32]) -> Self {
        let order = swaps.len() / 2 / S::PARTS;
        let (row_swaps, column_swaps) = swaps[..2 * order].split_at_mut(order);
        Self { entries: &mut cast_slice_mut(entries)[..order * order], row_swaps, column_swaps }
    }

    #[inline(always)]
    fn factor(&mut self, matrix: &[f64], pivoting: Pivoting) -> Result<bool, Defect> {
        let order = self.row_swaps.len();
        // The even columns of a real form are those of the complex matrix.
        let given = cast_slice(matrix).chunks_exact(order).step_by(S::PARTS);
        self.entries
            .chunks_exact_mut(order)
            .zip(given)
            .for_each(|(to, from)| to.copy_from_slice(from));
        // A search of all that is left needs all of it up to date.
        let width = if pivoting == Pivoting::Complete { 1 } else { PANEL };
        for panel in (0..order).step_by(width).map(|first| first..order.min(first + width)) {
            for step in panel.clone() {
                let (done, rest) = self.entries.split_at_mut(step * order);
                forward(done, panel.start..step, &mut rest[..order]);
                self.pivot(step, pivoting);
                let own = &mut self.entries[panel.start * order..panel.end * order];
                let row = self.row_swaps[step] as usize;
                own.chunks_exact_mut(order).for_each(|column| column.swap(step, row));
                let (upper, lower) = self.entries[step * order..][..order].split_at_mut(step + 1);
                if pivoting == Pivoting::Partial && norm_of(cast_slice(upper)) > GROWTH_LIMIT {
                    return Ok(false);
                }
                let pivot = upper[step];
                if pivot.size() == 0.0 || (pivoting == Pivoting::Positive && pivot.real() <= 0.0) {
                    return Err(Defect::Singular);
                }
                let divide = pivot.divider();
                lower.iter_mut().for_each(|entry| *entry = divide(*entry));
            }
            let swaps = || panel.clone().zip(&self.row_swaps[panel.clone()]);
            let (done, rest) = self.entries.split_at_mut(panel.end * order);
            for column in done.chunks_exact_mut(order).take(panel.start) {
                swaps().for_each(|(step, &row)| column.swap(step, row as usize));
            }
            for column in rest.chunks_exact_mut(order) {
                swaps().for_each(|(step, &row)| column.swap(step, row as usize));
                forward(done, panel.clone(), column);
            }
        }
        Ok(true)
    }

    /// Each pivot, negated for each swap that brought it.
    fn signed_pivots(&self) -> impl Iterator<Item = S> {
        let pivots = self.entries.iter().step_by(self.row_swaps.len() + 1).enumerate();
        pivots.map(|(step, &pivot)| {
            let [rows, columns] =
                [&self.row_swaps, &self.column_swaps].map(|swaps| swaps[step] as usize != step);
            if rows == columns { pivot } else { S::zeroed() - pivot }
        })
    }

    /// Chooses a pivot, and swaps its column into place.
    #[inline(always)]
    fn pivot(&mut self, step: usize, pivoting: Pivoting) {
        let order = self.row_swaps.len();
        let end = match pivoting {
            Pivoting::None | Pivoting::Positive => step,
            Pivoting::Partial => step + 1,
            Pivoting::Complete => order,
        };
        let mut largest = 0.0;
        let mut best = (step, step);
        for column in step..end {
            let left: &[f64] = cast_slice(&self.entries[column * order..][step..order]);
            let size = norm_of(left);
            if size > largest {
                largest = size;
                let smaller = left.iter().take_while(|part| part.abs() < size).count();
                best = (step + smaller / S::PARTS, column);
            }
        }
        let (row, column) = best;
        self.row_swaps[step] = row as u32;
        self.column_swaps[step] = column as u32;
        if column != step {
            (0..order).for_each(|row| self.entries.swap(step * order + row, column * order + row));
        }
    }

    #[inline(always)]
    fn solve(&self, vector: &mut [S], transposed: bool) {
        let first = if transposed { &self.column_swaps } else { &self.row_swaps };
        let last = if transposed { &self.row_swaps } else { &self.column_swaps };
        first.iter().enumerate().for_each(|(step, &other)| vector.swap(step, other as usize));
        if transposed {
            substitute_transposed(self.entries, vector);
        } else {
            forward(self.entries, 0..vector.len(), vector);
            backward(self.entries, vector);
        }
        last.iter().enumerate().rev().for_each(|(step, &other)| vector.swap(step, other as usize));
    }
}

/// Does some `steps` of the substitution with L.
#[inline(always)]
fn forward<S: Scalar>(factors: &[S], steps: Range<usize>, vector: &mut [S]) {
    let order = vector.len();
    let mut step = steps.start;
    while step + TOGETHER <= steps.end {
        forward_by::<S, TOGETHER>(&factors[step * order..], step, vector);
        step += TOGETHER;
    }
    (step..steps.end).for_each(|step| forward_by::<S, 1>(&factors[step * order..], step, vector));
}

/// Does the `N` steps from `first` on, whose columns `factors` starts with.
#[inline(always)]
fn forward_by<S: Scalar, const N: usize>(factors: &[S], first: usize, vector: &mut [S]) {
    let order = vector.len();
    let square = columns::<S, N>(factors, order, first..first + N);
    let (own, below) = vector[first..].split_first_chunk_mut::<N>().expect("it has these rows");
    for at in 0..N {
        (at + 1..N).for_each(|row| own[row] = own[row] - own[at] * square[at][row]);
    }
    subtract(below, *own, columns(factors, order, first + N..order));
}

/// The substitution with U.
#[inline(always)]
fn backward<S: Scalar>(factors: &[S], vector: &mut [S]) {
    let order = vector.len();
    let odd = order % TOGETHER;
    for end in (odd + TOGETHER..order + 1).rev().step_by(TOGETHER) {
        backward_by::<S, TOGETHER>(factors, order, &mut vector[..end]);
    }
    (1..odd + 1).rev().for_each(|end| backward_by::<S, 1>(factors, order, &mut vector[..end]));
}

/// Solves for the last `N` entries of what is `left` of a vector.
#[inline(always)]
fn backward_by<S: Scalar, const N: usize>(factors: &[S], order: usize, left: &mut [S]) {
    let (above, own) = left.split_last_chunk_mut::<N>().expect("it has these rows");
    let first = above.len();
    let factors = &factors[first * order..];
    let square = columns::<S, N>(factors, order, first..first + N);
    for at in (0..N).rev() {
        own[at] = square[at][at].divider()(own[at]);
        (0..at).for_each(|row| own[row] = own[row] - own[at] * square[at][row]);
    }
    subtract(above, *own, columns(factors, order, 0..first));
}

/// The substitutions with U' and then L', both conjugated.
#[inline(always)]
fn substitute_transposed<S: Scalar>(factors: &[S], vector: &mut [S]) {
    let columns = factors.chunks_exact(vector.len()).enumerate();
    for (step, column) in columns.clone() {
        let rest = vector[step] - dot(&column[..step], &vector[..step]);
        vector[step] = column[step].conjugate().divider()(rest);
    }
    for (step, column) in columns.rev() {
        vector[step] = vector[step] - dot(&column[step + 1..], &vector[step + 1..]);
    }
}

/// The first `N` of some columns, over these `rows`.
#[inline(always)]
fn columns<S, const N: usize>(entries: &[S], order: usize, rows: Range<usize>) -> [&[S]; N] {
    let mut columns = [entries; N];
    for (at, column) in columns.iter_mut().enumerate() {
        *column = &entries[at * order..][rows.clone()];
    }
    columns
}

#[inline(always)]
fn subtract<S: Scalar, const N: usize>(from: &mut [S], times: [S; N], columns: [&[S]; N]) {
    for (row, from) in from.iter_mut().enumerate() {
        let mut rest = *from;
        for at in 0..N {
            rest = rest - times[at] * columns[at][row];
        }
        *from = rest;
    }
}

/// With `a` conjugated.
#[inline(always)]
fn dot<S: Scalar>(a: &[S], b: &[S]) -> S {
    let (a, a_end) = a.as_chunks::<4>();
    let (b, b_end) = b.as_chunks::<4>();
    let mut sums = [S::zeroed(); 4];
    for (a, b) in a.iter().zip(b) {
        (0..4).for_each(|lane| sums[lane] = sums[lane] + a[lane].conjugate() * b[lane]);
    }
    let sum = sums[0] + sums[1] + sums[2] + sums[3];
    a_end.iter().zip(b_end).fold(sum, |sum, (a, &b)| sum + a.conjugate() * b)
}
