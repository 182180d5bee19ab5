//! A whole checked solve of one small system, on the caller's memory.
//!
//! Elimination is unblocked, with partial pivoting. If entries grow, it starts again with complete
//! pivoting. Indices and exponents are kept as `f64`, so that one plain slice is all the workspace.

use super::accuracy::{self, Ascent, Standard, exponent, norm, scale};

/// The size of pivot, in an equilibrated matrix, beyond which partial pivoting is distrusted.
pub const GROWTH_LIMIT: f64 = 1024.0;

/// The `f64`s of workspace that a system of `order` equations needs.
pub const fn workspace_len(order: usize) -> usize {
    2 * order * order + 7 * order
}

/// Why a matrix has no factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Defect {
    NotFinite,
    Singular,
}

/// An equilibrated matrix and its factors.
pub struct Factored<'a> {
    matrix: &'a [f64],
    row_exponents: &'a [f64],
    column_exponents: &'a [f64],
    factors: Lu<'a>,
    vectors: &'a mut [f64],
    matrix_norm: f64,
    /// The estimate of 1 / (|A| |inverse of A|).
    pub rcond: f64,
    /// Whether it took complete pivoting.
    pub is_robust: bool,
}

/// A solved right-hand side's backward error, and the corrections that it took.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Refined {
    pub backward_error: f64,
    pub steps: usize,
}

impl<'a> Factored<'a> {
    /// Factors the matrix whose rows, in order, are `entries`. The order is at least 1.
    pub fn new(
        order: usize,
        entries: impl Iterator<Item = f64>,
        workspace: &'a mut [f64],
    ) -> Result<Self, Defect> {
        let mut rest = workspace;
        let mut take = |length| rest.split_off_mut(..length).expect("the workspace is long enough");
        let [matrix, lu] = [order * order; 2].map(&mut take);
        let [row_exponents, column_exponents, row_swaps, column_swaps] = [order; 4].map(&mut take);
        let vectors = take(3 * order);

        matrix.iter_mut().zip(entries).for_each(|(slot, entry)| *slot = entry);
        equilibrate(matrix, row_exponents, column_exponents)?;
        let matrix_norm = norm(matrix.chunks(order).map(|row| row.iter().map(|a| a.abs()).sum()));

        let mut factors = Lu { order, lu, row_swaps, column_swaps };
        let is_robust = !factors.eliminate(matrix, false)?;
        if is_robust {
            factors.eliminate(matrix, true)?;
        }

        let probe = &mut vectors[..order];
        accuracy::fill_probe(probe);
        factors.solve(probe, false);
        let mut ascent = Ascent::default();
        while let Some(transposed) = ascent.advance(probe) {
            factors.solve(probe, transposed);
        }
        let rcond = 1.0 / (matrix_norm * ascent.inverse_norm);
        Ok(Self {
            matrix,
            row_exponents,
            column_exponents,
            factors,
            vectors,
            matrix_norm,
            rcond,
            is_robust,
        })
    }

    /// Solves for the right-hand side `entry(0)`, `entry(1)`, ..., and gives x as it is delivered.
    pub fn solve(
        &mut self,
        entry: impl Fn(usize) -> f64,
        standard: &Standard,
    ) -> (&[f64], Refined) {
        let order = self.factors.order;
        let (b, rest) = self.vectors.split_at_mut(order);
        let (x, residual) = rest.split_at_mut(order);
        let row_exponent = |row: usize| self.row_exponents[row] as i32;
        let shifts = (0..order).filter_map(|row| Some(exponent(entry(row))? - row_exponent(row)));
        let shift = shifts.max().unwrap_or(0);
        (0..order).for_each(|row| b[row] = scale(entry(row), -row_exponent(row) - shift));
        let outward = |column: usize| shift - self.column_exponents[column] as i32;

        x.fill(0.0);
        residual.copy_from_slice(b);
        let mut refined = Refined { backward_error: f64::INFINITY, steps: 0 };
        for steps in 0..10 {
            self.factors.solve(residual, false);
            for (column, (x, correction)) in x.iter_mut().zip(&*residual).enumerate() {
                *x = scale(standard.deliver(*x + correction, outward(column)), -outward(column));
            }
            for ((residual, row), &b) in residual.iter_mut().zip(self.matrix.chunks(order)).zip(&*b)
            {
                *residual = subtract_products(b, row, x);
            }
            let [of_residual, of_x, of_b] = [&*residual, &*x, &*b].map(|v| norm(v.iter().copied()));
            let backward_error =
                accuracy::backward_error(of_residual, self.matrix_norm, of_x, of_b);
            refined = Refined { backward_error, steps };
            // One correction is always made: it is cheap, and turns 0.9999999999999999 into 1.
            if backward_error == 0.0 || (steps > 0 && backward_error <= standard.goal) {
                break;
            }
        }
        x.iter_mut().enumerate().for_each(|(column, x)| *x = scale(*x, outward(column)));
        (x, refined)
    }
}

/// Scales rows, then columns, by powers of two, until the largest entry of each is in [1, 2).
pub fn equilibrate(
    matrix: &mut [f64],
    rows: &mut [f64],
    columns: &mut [f64],
) -> Result<(), Defect> {
    let order = rows.len();
    if !norm(matrix.iter().copied()).is_finite() {
        return Err(Defect::NotFinite);
    }
    columns.fill(f64::NEG_INFINITY);
    for (row, row_exponent) in matrix.chunks(order).zip(&mut *rows) {
        *row_exponent = exponent(norm(row.iter().copied())).ok_or(Defect::Singular)?.into();
        for (&entry, column) in row.iter().zip(&mut *columns) {
            *column =
                exponent(entry).map_or(*column, |of| column.max(f64::from(of) - *row_exponent));
        }
    }
    if columns.contains(&f64::NEG_INFINITY) {
        return Err(Defect::Singular);
    }
    for (row, row_exponent) in matrix.chunks_mut(order).zip(&*rows) {
        for (entry, column_exponent) in row.iter_mut().zip(&*columns) {
            *entry = scale(*entry, -(row_exponent + column_exponent) as i32);
        }
    }
    Ok(())
}

/// `start` - `left` . `right`, as if in twice the precision (Ogita, Rump and Oishi's Dot2).
pub fn subtract_products(start: f64, left: &[f64], right: &[f64]) -> f64 {
    let halves = |value: f64| {
        let high = f64::from_bits(value.to_bits() & !0x7ff_ffff);
        (high, value - high)
    };
    let (mut sum, mut lost) = (start, 0.0);
    for (&a, &x) in left.iter().zip(right) {
        let (product, (a_high, a_low), (x_high, x_low)) = (-a * x, halves(-a), halves(x));
        lost += (a_high * x_high - product) + a_high * x_low + a_low * x_high + a_low * x_low;
        let next = sum + product;
        let added = next - sum;
        lost += (sum - (next - added)) + (product - added);
        sum = next;
    }
    sum + lost
}

/// P A Q = L U, with L's unit diagonal left out.
struct Lu<'a> {
    order: usize,
    lu: &'a mut [f64],
    row_swaps: &'a mut [f64],
    column_swaps: &'a mut [f64],
}

impl Lu<'_> {
    /// Factors `matrix`. Partial pivoting gives up, with `false`, once entries have grown.
    fn eliminate(&mut self, matrix: &[f64], complete: bool) -> Result<bool, Defect> {
        let (order, lu) = (self.order, &mut *self.lu);
        lu.copy_from_slice(matrix);
        for step in 0..order {
            let (mut row, mut column) = (step, step);
            for candidate_row in step..order {
                for candidate in step..if complete { order } else { step + 1 } {
                    if lu[candidate_row * order + candidate].abs() > lu[row * order + column].abs()
                    {
                        (row, column) = (candidate_row, candidate);
                    }
                }
            }
            (self.row_swaps[step], self.column_swaps[step]) = (row as f64, column as f64);
            (0..order).for_each(|across| lu.swap(step * order + across, row * order + across));
            lu.chunks_mut(order).for_each(|row| row.swap(step, column));

            let (done, below) = lu.split_at_mut((step + 1) * order);
            let pivot_row = &done[step * order + step..];
            if !complete && norm(pivot_row.iter().copied()) > GROWTH_LIMIT {
                return Ok(false);
            }
            if pivot_row[0] == 0.0 {
                return Err(Defect::Singular);
            }
            for row in below.chunks_mut(order) {
                let multiplier = row[step] / pivot_row[0];
                row[step] = multiplier;
                row[step + 1..]
                    .iter_mut()
                    .zip(&pivot_row[1..])
                    .for_each(|(a, u)| *a -= multiplier * u);
            }
        }
        Ok(true)
    }

    /// Replaces `vector` by the inverse of A, or of its transpose, times it.
    fn solve(&self, vector: &mut [f64], transposed: bool) {
        let rows = || self.lu.chunks(self.order).enumerate();
        let dot = |row: &[f64], x: &[f64]| row.iter().zip(x).map(|(a, x)| a * x).sum::<f64>();
        let subtract = |from: &mut [f64], row: &[f64], times: f64| {
            from.iter_mut().zip(row).for_each(|(x, a)| *x -= times * a);
        };
        let (mut first, mut last) = (&*self.row_swaps, &*self.column_swaps);
        if transposed {
            (first, last) = (last, first);
        }
        first.iter().enumerate().for_each(|(step, &other)| vector.swap(step, other as usize));
        if transposed {
            for (step, row) in rows() {
                vector[step] /= row[step];
                let solved = vector[step];
                subtract(&mut vector[step + 1..], &row[step + 1..], solved);
            }
            for (step, row) in rows().rev() {
                let solved = vector[step];
                subtract(&mut vector[..step], row, solved);
            }
        } else {
            for (step, row) in rows() {
                vector[step] -= dot(&row[..step], vector);
            }
            for (step, row) in rows().rev() {
                vector[step] =
                    (vector[step] - dot(&row[step + 1..], &vector[step + 1..])) / row[step];
            }
        }
        last.iter().enumerate().rev().for_each(|(step, &other)| vector.swap(step, other as usize));
    }
}
