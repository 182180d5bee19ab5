//! Small members of a batch, one in each lane of the vector registers. The method is that of
//! `batch.comp`: an inverse by Gauss-Jordan elimination, and one correction from a precise residual.
//!
//! Every function is inlined, since only so does it get the processor's widest instructions.

use super::lanes::Lanes;
use pulp::Simd;
use rowband_core::internal::small::lu::{GROWTH_LIMIT, Pivoting};

/// Magnitudes from 1 / `RANGE` to `RANGE` are safe to scale. It is about 2^300.
const RANGE: f64 = 2e90;

/// A real or complex entry of each member.
pub type Entry<S, const PARTS: usize> = [Lanes<S>; PARTS];

/// `sum` + `a` `b`.
#[inline(always)]
fn add_times<S: Simd, const PARTS: usize>(
    mut sum: Entry<S, PARTS>,
    a: Entry<S, PARTS>,
    b: Entry<S, PARTS>,
) -> Entry<S, PARTS> {
    for (part, sum) in sum.iter_mut().enumerate() {
        for (own, factor) in a.into_iter().zip(factors(b, part)) {
            *sum = sum.add_times(own, factor);
        }
    }
    sum
}

/// What multiplies each part of a number, in one `part` of its product with `b`.
#[inline(always)]
fn factors<S: Simd, const PARTS: usize>(b: Entry<S, PARTS>, part: usize) -> [Lanes<S>; 2] {
    if part == 0 { [b[0], b[PARTS - 1].negated()] } else { [b[PARTS - 1], b[0]] }
}

#[inline(always)]
fn scaled<S: Simd, const PARTS: usize>(mut a: Entry<S, PARTS>, by: Lanes<S>) -> Entry<S, PARTS> {
    for part in &mut a {
        *part = *part * by;
    }
    a
}

/// The larger of its parts' magnitudes.
#[inline(always)]
fn largest<S: Simd, const PARTS: usize>(a: Entry<S, PARTS>) -> Lanes<S> {
    a[0].abs().max(a[PARTS - 1].abs())
}

/// Their sum.
#[inline(always)]
fn size<S: Simd, const PARTS: usize>(a: Entry<S, PARTS>) -> Lanes<S> {
    if PARTS == 1 { a[0].abs() } else { a[0].abs() + a[PARTS - 1].abs() }
}

/// What a residual says of an answer.
pub struct Errors<S: Simd> {
    pub normwise: Lanes<S>,
    /// It is at least 1, or NaN, if some row cannot be judged.
    pub componentwise: Lanes<S>,
    /// ‖A‖ ‖x‖ + ‖b‖
    pub size: Lanes<S>,
}

pub struct Members<S: Simd, const PARTS: usize> {
    side: usize,
    zero: Lanes<S>,
    one: Lanes<S>,
    range: Lanes<S>,
    /// A, by rows. It is equilibrated in place.
    pub matrix: Vec<Entry<S, PARTS>>,
    /// That of A with its rows exchanged, each in turn with the one that `pivot_rows` names.
    inverse: Vec<Entry<S, PARTS>>,
    pivot_rows: Vec<Lanes<S>>,
    row_scales: Vec<Lanes<S>>,
    pub column_scales: Vec<Lanes<S>>,
    /// One right-hand side, as the user gave it.
    pub given: Vec<Entry<S, PARTS>>,
    /// Its answer in the equilibrated system.
    pub x: Vec<Entry<S, PARTS>>,
    residual: Vec<Entry<S, PARTS>>,
    norm: Lanes<S>,
    /// It is infinite where scaling or elimination is not to be trusted.
    pub condition: Lanes<S>,
    /// The norm of the inverse, with its rows in the user's units.
    pub sensitivity: Lanes<S>,
}

impl<S: Simd, const PARTS: usize> Members<S, PARTS> {
    #[inline(always)]
    pub fn new(simd: S, side: usize) -> Self {
        let zero = Lanes::splat(simd, 0.0);
        let entries = |count| vec![[zero; PARTS]; count];
        Self {
            side,
            zero,
            one: Lanes::splat(simd, 1.0),
            range: Lanes::splat(simd, RANGE),
            matrix: entries(side * side),
            inverse: entries(side * side),
            pivot_rows: vec![zero; side],
            row_scales: vec![zero; side],
            column_scales: vec![zero; side],
            given: entries(side),
            x: entries(side),
            residual: entries(side),
            norm: zero,
            condition: zero,
            sensitivity: zero,
        }
    }

    /// Scales and inverts the matrix.
    #[inline(always)]
    pub fn factor(&mut self, pivoting: Pivoting) {
        let extremity = self.equilibrate();
        self.inverse.copy_from_slice(&self.matrix);
        let mut growth = self.zero;
        for step in 0..self.side {
            self.exchange(step, pivoting);
            let pivot = self.inverse[step * self.side + step];
            growth = growth.max(size(pivot));
            if pivoting == Pivoting::Positive {
                growth = pivot[0].if_over(self.zero, growth, self.range);
            }
            self.eliminate(step);
        }
        [self.condition, self.sensitivity] = [self.zero; 2];
        for (row, &scale) in self.inverse.chunks_exact(self.side).zip(&self.column_scales) {
            let sum = self.sum_of_sizes(row);
            self.condition = self.condition.max(sum * self.norm);
            self.sensitivity = self.sensitivity.max(sum * scale);
        }
        for lane in 0..Lanes::<S>::COUNT {
            if !(extremity.get(lane) < RANGE && growth.get(lane) <= GROWTH_LIMIT) {
                *self.condition.at(lane) = f64::INFINITY;
            }
        }
    }

    #[inline(always)]
    fn sum_of_sizes(&self, entries: &[Entry<S, PARTS>]) -> Lanes<S> {
        let mut sum = self.zero;
        for &entry in entries {
            sum = sum + size(entry);
        }
        sum
    }

    /// Scales the rows and then the columns. Gives the largest of the scales and their reciprocals.
    #[inline(always)]
    fn equilibrate(&mut self) -> Lanes<S> {
        let mut extremity = self.zero;
        self.column_scales.fill(self.zero);
        for (row, scale) in self.matrix.chunks_exact_mut(self.side).zip(&mut self.row_scales) {
            let mut most = self.zero;
            for &entry in &*row {
                most = most.max(largest(entry));
            }
            *scale = self.one / most.power_of_two();
            extremity = extremity.max(most).max(*scale);
            for (entry, most) in row.iter_mut().zip(&mut self.column_scales) {
                *entry = scaled(*entry, *scale);
                *most = most.max(largest(*entry));
            }
        }
        for scale in &mut self.column_scales {
            *scale = self.one / scale.power_of_two();
            extremity = extremity.max(*scale);
        }
        self.norm = self.zero;
        for start in (0..self.matrix.len()).step_by(self.side) {
            for (entry, &scale) in self.matrix[start..].iter_mut().zip(&self.column_scales) {
                *entry = scaled(*entry, scale);
            }
            self.norm = self.norm.max(self.sum_of_sizes(&self.matrix[start..][..self.side]));
        }
        extremity
    }

    /// Brings each member's pivot to the diagonal.
    #[inline(always)]
    fn exchange(&mut self, step: usize, pivoting: Pivoting) {
        let side = self.side;
        let mut row = self.zero;
        (0..Lanes::<S>::COUNT).for_each(|lane| *row.at(lane) = step as f64);
        let [mut best, mut most] = [row, self.zero];
        let candidates = if pivoting == Pivoting::Partial { step..side } else { 0..0 };
        for candidate in candidates {
            let own = size(self.inverse[candidate * side + step]);
            best = own.if_over(most, row, best);
            most = most.max(own);
            row = row + self.one;
        }
        self.pivot_rows[step] = best;
        swap_rows(&mut self.inverse, side, step, best);
    }

    /// The pivot's column becomes that of the inverse.
    #[inline(always)]
    fn eliminate(&mut self, step: usize) {
        let zero = [self.zero; PARTS];
        let (above, rest) = self.inverse.split_at_mut(step * self.side);
        let (own, below) = rest.split_at_mut(self.side);
        let pivot = std::mem::replace(&mut own[step], zero);
        let mut conjugate = scaled(pivot, self.one.negated());
        conjugate[0] = pivot[0];
        let square = add_times(zero, pivot, conjugate)[0];
        let mut reciprocal = scaled(conjugate, self.one / square);
        if PARTS == 1 {
            reciprocal[0] = self.one / pivot[0];
        }
        own[step][0] = self.one;
        for entry in &mut *own {
            *entry = add_times(zero, *entry, reciprocal);
        }
        for rows in [above, below] {
            for row in rows.chunks_exact_mut(self.side) {
                let multiplier =
                    scaled(std::mem::replace(&mut row[step], zero), self.one.negated());
                for (entry, &offer) in row.iter_mut().zip(&*own) {
                    *entry = add_times(*entry, offer, multiplier);
                }
            }
        }
    }

    /// Finds x, and corrects it once.
    #[inline(always)]
    pub fn solve(&mut self) -> Errors<S> {
        self.x.fill([self.zero; PARTS]);
        for row in 0..self.side {
            self.residual[row] = scaled(self.given[row], self.row_scales[row]);
        }
        self.correct();
        self.measure();
        self.correct();
        self.measure()
    }

    #[inline(always)]
    fn correct(&mut self) {
        for (step, &rows) in self.pivot_rows.iter().enumerate() {
            swap_rows(&mut self.residual, 1, step, rows);
        }
        for (row, x) in self.inverse.chunks_exact(self.side).zip(&mut self.x) {
            let mut sum = [self.zero; PARTS];
            for (&entry, &residual) in row.iter().zip(&self.residual) {
                sum = add_times(sum, entry, residual);
            }
            for (x, sum) in x.iter_mut().zip(sum) {
                *x = *x + sum;
            }
        }
    }

    /// Finds the residual, as if in twice the precision. Each sum starts at an offset that dwarfs its
    /// terms, so that what an addition loses is known (Dekker's FastTwoSum).
    #[inline(always)]
    pub fn measure(&mut self) -> Errors<S> {
        let Self { zero, one, .. } = *self;
        let [mut x_norm, mut b_norm, mut r_norm, mut componentwise, mut all] = [zero; 5];
        for &x in &self.x {
            x_norm = x_norm.max(largest(x));
        }
        for (row, entries) in self.matrix.chunks_exact(self.side).enumerate() {
            for part in 0..PARTS {
                let given = self.given[row][part];
                let b = given * self.row_scales[row];
                let mut size = b.abs();
                for (&entry, &x) in entries.iter().zip(&self.x) {
                    for (a, x) in entry.into_iter().zip(factors(x, part)) {
                        size = size.add_times(a.abs(), x.abs());
                    }
                }
                let offset = (size + size) + (size + size);
                let [mut sum, mut lost] = [offset, zero];
                for (&entry, &x) in entries.iter().zip(&self.x) {
                    for (a, x) in entry.into_iter().zip(factors(x, part)) {
                        let next = sum.add_times(a, x);
                        lost = lost + (sum - next).add_times(a, x);
                        sum = next;
                    }
                }
                let residual = (b - (sum - offset)) - lost;
                self.residual[row][part] = residual;
                // A row of zeros is right, but not one that has underflowed.
                let error = (size * self.range).if_over(one, residual.abs() / size, one);
                let error = (size + given.abs()).if_over(zero, error, zero);
                componentwise = componentwise.max(size.if_over(self.range, one, error));
                b_norm = b_norm.max(b.abs());
                r_norm = r_norm.max(residual.abs());
                all = all + residual;
            }
        }
        let size = b_norm.add_times(self.norm, x_norm);
        let normwise = size.if_over(zero, r_norm / size, zero);
        // The sum has kept any NaN.
        Errors { normwise, componentwise: componentwise.add_times(all.abs(), zero), size }
    }
}

/// In each lane, exchanges the row `step` with the one that `others` names, which is not above it.
#[inline(always)]
fn swap_rows<S: Simd, const PARTS: usize>(
    entries: &mut [Entry<S, PARTS>],
    width: usize,
    step: usize,
    others: Lanes<S>,
) {
    let (own, below) = entries[step * width..].split_at_mut(width);
    for lane in 0..Lanes::<S>::COUNT {
        let Some(distance) = (others.get(lane) as usize).checked_sub(step + 1) else { continue };
        let other = below[distance * width..].as_flattened_mut();
        for (own, other) in own.as_flattened_mut().iter_mut().zip(other) {
            std::mem::swap(own.at(lane), other.at(lane));
        }
    }
}
