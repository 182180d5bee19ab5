//! Unblocked Gaussian elimination: P A Q = L U.

use crate::internal::accuracy::norm_of;
use crate::internal::accuracy::scaling::Defect;

/// The size of entry, in an equilibrated matrix, beyond which partial pivoting is distrusted. It
/// costs ten bits, which one correction restores. Random matrices grow by about n^(2/3).
pub const GROWTH_LIMIT: f64 = 1024.0;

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
pub(super) struct Lu<'a> {
    pub entries: &'a mut [f64],
    pub row_swaps: &'a mut [u32],
    pub column_swaps: &'a mut [u32],
}

impl Lu<'_> {
    /// Factors `matrix`. Partial pivoting gives up, with `false`, once entries have grown.
    pub fn factor(&mut self, matrix: &[f64], pivoting: Pivoting) -> Result<bool, Defect> {
        let order = self.row_swaps.len();
        self.entries.copy_from_slice(matrix);
        for step in 0..order {
            let end = match pivoting {
                Pivoting::None | Pivoting::Positive => step,
                Pivoting::Partial => step + 1,
                Pivoting::Complete => order,
            };
            self.pivot(step, end);
            let (done, below) = self.entries.split_at_mut((step + 1) * order);
            let pivot_row = &done[step * order + step..];
            if pivoting == Pivoting::Partial && norm_of(pivot_row) > GROWTH_LIMIT {
                return Ok(false);
            }
            if pivot_row[0] == 0.0 || (pivoting == Pivoting::Positive && pivot_row[0] < 0.0) {
                return Err(Defect::Singular);
            }
            for row in below.chunks_mut(order) {
                row[step] /= pivot_row[0];
                let multiplier = row[step];
                subtract(&mut row[step + 1..], multiplier, &pivot_row[1..]);
            }
        }
        Ok(true)
    }

    /// Swaps the largest remaining entry of the columns before `end` onto the diagonal.
    fn pivot(&mut self, step: usize, end: usize) {
        let order = self.row_swaps.len();
        let entries = &mut *self.entries;
        let mut best = (step, step);
        for row in step..order {
            for column in step..end {
                if entries[row * order + column].abs() > entries[best.0 * order + best.1].abs() {
                    best = (row, column);
                }
            }
        }
        let (row, column) = best;
        self.row_swaps[step] = row as u32;
        self.column_swaps[step] = column as u32;
        (0..order).for_each(|across| entries.swap(step * order + across, row * order + across));
        entries.chunks_mut(order).for_each(|row| row.swap(step, column));
    }

    /// Replaces `vector` by the inverse of A, or of its transpose, times it.
    pub fn solve(&self, vector: &mut [f64], transposed: bool) {
        let rows = || self.entries.chunks(self.row_swaps.len()).enumerate();
        let dot = |row: &[f64], x: &[f64]| row.iter().zip(x).map(|(a, x)| a * x).sum::<f64>();
        let first = if transposed { &self.column_swaps } else { &self.row_swaps };
        let last = if transposed { &self.row_swaps } else { &self.column_swaps };
        first.iter().enumerate().for_each(|(step, &other)| vector.swap(step, other as usize));
        if transposed {
            for (step, row) in rows() {
                vector[step] /= row[step];
                let solved = vector[step];
                subtract(&mut vector[step + 1..], solved, &row[step + 1..]);
            }
            for (step, row) in rows().rev() {
                let solved = vector[step];
                subtract(&mut vector[..step], solved, row);
            }
        } else {
            for (step, row) in rows() {
                vector[step] -= dot(&row[..step], vector);
            }
            for (step, row) in rows().rev() {
                vector[step] -= dot(&row[step + 1..], &vector[step + 1..]);
                vector[step] /= row[step];
            }
        }
        last.iter().enumerate().rev().for_each(|(step, &other)| vector.swap(step, other as usize));
    }
}

fn subtract(from: &mut [f64], times: f64, row: &[f64]) {
    from.iter_mut().zip(row).for_each(|(from, entry)| *from -= times * entry);
}
