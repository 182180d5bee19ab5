//! Equilibration by powers of two, which rounds nothing.
//!
//! Scaling the rows to a largest entry in [1, 2), and then the columns, ruins a matrix whose columns
//! differ in size. The other order ruins one whose rows do. Both leave no entry over 2, so the one
//! that leaves the larger determinant is further from singular, and that one is taken.

use super::{exponent, norm, norm_of, power_of_two, scale, take};
use crate::internal::simd::vectorised;

/// The bits of determinant by which columns first must win. Each exponent is rounded down by up to
/// one bit, so a small lead means nothing.
pub const COLUMNS_FIRST_LEAD: i32 = 8;

/// What stands for the exponent of zero. It is far below any other, and sums of it do not overflow.
const OF_ZERO: i32 = i32::MIN / 2;

/// Why a matrix has no factors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Defect {
    NotFinite,
    /// Or not positive definite, if it had to be.
    Singular,
}

/// How A was scaled: entry (i, j) was divided by 2^(`rows[i]` + `columns[j]`).
#[derive(Clone, Copy)]
pub struct Scaling<'a> {
    /// The exponent of each row.
    pub rows: &'a [i32],
    /// That of each column.
    pub columns: &'a [i32],
    pub(super) least_column: i32,
    /// Whether all columns were divided alike, as they are in most matrices.
    has_equal_units: bool,
    /// The norm of the scaled matrix.
    pub norm: f64,
}

impl<'a> Scaling<'a> {
    /// The scaling with these exponents, which left a matrix of this norm.
    pub fn new(rows: &'a [i32], columns: &'a [i32], norm: f64) -> Self {
        let least_column = columns.iter().copied().min().unwrap_or(0);
        let has_equal_units = columns.iter().all(|&column| column == least_column);
        Self { rows, columns, norm, least_column, has_equal_units }
    }

    /// Scales a square, column-major matrix in place. `workspace` has room for four exponents a row,
    /// and `scratch` for a column.
    pub fn equilibrate(
        matrix: &mut [f64],
        mut workspace: &'a mut [i32],
        scratch: &mut [f64],
    ) -> Result<Self, Defect> {
        if !norm_of(matrix).is_finite() {
            return Err(Defect::NotFinite);
        }
        let order = scratch.len();
        let [rows, columns, rows_after_columns, columns_after_rows] = take(&mut workspace, order);
        rows_after_columns.fill(0);
        columns_after_rows.fill(0);
        vectorised!(survey(matrix, [rows_after_columns, columns_after_rows], rows, columns));
        if rows.contains(&OF_ZERO) || columns.contains(&OF_ZERO) {
            return Err(Defect::Singular);
        }
        vectorised!(survey(matrix, [rows, columns], rows_after_columns, columns_after_rows));
        let lead = |k: usize| rows[k] + columns_after_rows[k] - columns[k] - rows_after_columns[k];
        let (rows, columns) = if (0..order).map(lead).sum::<i32>() > COLUMNS_FIRST_LEAD {
            (rows_after_columns, columns)
        } else {
            (rows, columns_after_rows)
        };
        vectorised!(divide(matrix, rows, columns, scratch));
        Ok(Self::new(rows, columns, norm_of(scratch)))
    }

    /// The power of two by which the determinant was divided.
    pub fn determinant_exponent(&self) -> i64 {
        self.rows.iter().chain(self.columns).copied().map(i64::from).sum()
    }

    /// Scales b in place. Gives its shift: the power of two that divided it, beside the rows' own.
    pub fn scale_rhs(&self, b: &mut [f64]) -> i32 {
        vectorised!({
            let [mut least, mut largest] = [-OF_ZERO, OF_ZERO];
            for (&entry, row) in b.iter().zip(self.rows) {
                let scaled = exponent(entry).map(|own| own - row);
                least = least.min(scaled.unwrap_or(-OF_ZERO));
                largest = largest.max(scaled.unwrap_or(OF_ZERO));
            }
            let shift = self.shift(if largest == OF_ZERO { [0, 0] } else { [least, largest] });
            divide_line(b, shift, self.rows);
            shift
        })
    }

    /// An entry of the user's x, from that of the scaled x for a b with this `shift`.
    #[inline]
    pub fn unscale(&self, value: f64, column: usize, shift: i32) -> f64 {
        scale(value, shift - self.columns[column])
    }

    /// The norm of the user's x, from that of the scaled x [in their units](Self::in_user_units).
    pub fn unscale_norm(&self, norm: f64, shift: i32) -> f64 {
        scale(norm, shift - self.least_column)
    }

    /// A residual so small that the x which would mend it is under `least_x`, or is subnormal.
    pub fn negligible(&self, least_x: f64) -> f64 {
        self.norm * least_x.max(f64::MIN_POSITIVE)
    }

    /// The shift of a b whose entries, in their scaled rows, have exponents from `least` to `largest`.
    pub fn shift(&self, [least, largest]: [i32; 2]) -> i32 {
        // The least x that the user can hold, 2^-1074, should be a normal number here, with 64 bits
        // to spare for its residual. But above 2^480, squares and ill-conditioned answers overflow.
        let for_x = (largest - self.least_column + 1074 - 1022 + 64).clamp(0, 480);
        // Every entry of b comes first, again with the 53 bits of its residual.
        let for_b = (largest - least - 1022 + 53).min(1000);
        largest - for_x.max(for_b)
    }

    /// An entry of the scaled x in the user's units, up to a factor that all entries share.
    pub fn in_user_units(&self, value: f64, column: usize) -> f64 {
        scale(value, self.least_column - self.columns[column])
    }

    /// The norm of a whole x in those units.
    #[inline(always)]
    pub(super) fn user_norm(&self, x: &[f64]) -> f64 {
        if self.has_equal_units {
            return norm_of(x);
        }
        norm(x.iter().zip(self.columns).map(|(&x, column)| scale(x, self.least_column - column)))
    }
}

/// Finds the largest exponent in each of the `rows` once the columns are scaled by what is `given`
/// for them, and in each of the `columns` once the rows are.
#[inline(always)]
fn survey(matrix: &[f64], given: [&[i32]; 2], rows: &mut [i32], columns: &mut [i32]) {
    let [given_rows, given_columns] = given;
    rows.fill(OF_ZERO);
    for (at, entries) in matrix.chunks_exact(rows.len()).enumerate() {
        let given_column = given_columns[at];
        let mut column = OF_ZERO;
        for ((row, &entry), given_row) in rows.iter_mut().zip(entries).zip(given_rows) {
            let exponent = exponent(entry).unwrap_or(OF_ZERO);
            *row = (*row).max(exponent - given_column);
            column = column.max(exponent - given_row);
        }
        columns[at] = column;
    }
}

/// Applies a scaling, and finds the sum of magnitudes in each row.
#[inline(always)]
fn divide(matrix: &mut [f64], rows: &[i32], columns: &[i32], sums: &mut [f64]) {
    sums.fill(0.0);
    for (entries, &column) in matrix.chunks_exact_mut(rows.len()).zip(columns) {
        divide_line(entries, column, rows);
        sums.iter_mut().zip(entries).for_each(|(sum, entry)| *sum += entry.abs());
    }
}

/// Applies a scaling to one row or column, given its `own` exponent and those of the lines `across`.
#[inline(always)]
pub fn divide_line(entries: &mut [f64], own: i32, across: &[i32]) {
    let widest = across.iter().fold(0, |widest, other| (own + other).abs().max(widest));
    let scaled = entries.iter_mut().zip(across).map(|(entry, other)| (entry, -own - other));
    // If each divisor is a normal number, the loop needs no branch.
    if widest <= 1022 {
        scaled.for_each(|(entry, exponent)| *entry *= power_of_two(exponent));
    } else {
        scaled.for_each(|(entry, exponent)| *entry = scale(*entry, exponent));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_badly_scaled_row_or_column_is_undone() {
        let even = [1.0, 1.0, 0.0, 1.0, -1.0, 1.0, 0.0, 1.0, 1.0];
        for is_scaled in [|at| at / 3 == 1, |at| at % 3 == 1] as [fn(usize) -> bool; 2] {
            let mut matrix: [f64; 9] =
                core::array::from_fn(|at| scale(even[at], if is_scaled(at) { 60 } else { 0 }));
            let norm = Scaling::equilibrate(&mut matrix, &mut [0; 12], &mut [0.0; 3]).unwrap().norm;
            assert_eq!(norm, 3.0);
            assert_eq!(matrix, even);
        }
    }
}
