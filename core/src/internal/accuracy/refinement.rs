//! The course of one right-hand side's iterative refinement: which answer to keep, what to solve for
//! next, and when to stop. The caller does each step's arithmetic, wherever its factors lie.
//!
//! An answer counts only by its own residual against the `f64` matrix, so no error in the factors
//! can make a wrong one pass.

use super::condition::fill_probe;
use super::scaling::Scaling;
use super::{ROUNDOFF, Stability, Standard, fraction, norm_of, round_to_single, scale, take};
use crate::internal::element::Dtype;
use crate::internal::simd::vectorised;

/// Factors that only just pass the test for a stall gain a bit a step, and cannot be waited for.
pub const MOST_STEPS: usize = 40;

/// No stall is declared until there has been a step for each so many equations. New factors take as
/// long as a step for each 100, and acceleration needs one for each singular value that these miss.
const ORDER_FOR_A_STEP: usize = 2048;

/// The most terms, n^2 for each right-hand side, that are always polished: a few milliseconds' work
/// for one core. It is spent on orders up to 256, where elimination in `f64` is hard to match.
const ALWAYS_POLISHED_TERMS: usize = 1 << 21;

/// The most right-hand sides that are polished beyond that. A precise residual reads A once for
/// every four.
pub const MOST_POLISHED_RHS: usize = 16;

/// The vectors of one step, which the caller makes: x += (inverse of A) `residual`, and then
/// `residual` = `b` - A x and `magnitudes` = |A| |x|. All are of the equilibrated system.
#[allow(missing_docs)]
pub struct Iterate<'a> {
    pub b: &'a [f64],
    pub x: &'a mut [f64],
    pub residual: &'a mut [f64],
    pub magnitudes: &'a mut [f64],
}

/// When to polish: to go on, with residuals in twice the precision, until x itself stops changing.
/// That makes x right to its last digits, where a small backward error leaves it as wrong as the
/// condition allows. Elimination in `f64` often does better than that on a matrix with structure.
#[derive(Clone, Copy, PartialEq)]
pub enum Polish {
    /// From the start.
    Always,
    /// If the first answer's backward error is at most two roundoffs of `f32`. Elimination then
    /// lost next to nothing, and in `f64` it would have beaten the goal.
    IfAccurate,
    /// Not at all.
    Never,
}

impl Polish {
    /// What `count` right-hand sides of a system can afford.
    pub fn affordable(order: usize, count: usize) -> Self {
        if order <= 256 && order * order * count <= ALWAYS_POLISHED_TERMS {
            Self::Always
        } else if count <= MOST_POLISHED_RHS {
            Self::IfAccurate
        } else {
            Self::Never
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// Corrections bring the whole residual down.
    Converging,
    /// They bring down the residuals of the rows whose terms are too small to show in the whole.
    Peeling,
    /// The best answer has been rounded to `f32`, and is measured once more.
    Rounding,
    Done,
}

/// What a residual says of an answer.
#[derive(Clone, Copy, Default)]
pub(super) struct Errors {
    pub normwise: f64,
    pub componentwise: f64,
    residual: f64,
    /// ‖A‖ ‖x‖ + ‖b‖
    size: f64,
    /// The largest residual among the rows that are over the componentwise limit.
    excess: f64,
}

/// One right-hand side under refinement.
pub struct Refinement<'a> {
    /// What the next step works on.
    pub iterate: Iterate<'a>,
    /// The answer to keep.
    pub best: &'a mut [f64],
    /// Of `best`: |residual| + roundoff (|A| |x| + |b|), which the inverse turns into its error.
    pub(super) uncertainty: &'a mut [f64],
    pub(super) errors: Errors,
    /// Those of `best` once it is rounded to the answer's precision.
    pub(super) rounded_errors: Errors,
    /// The relative size of the last correction, if corrections had stopped shrinking.
    pub(super) doubt: f64,
    /// The user's x is this one times 2^(`shift` - the column's exponent).
    pub(super) shift: i32,
    pub(super) steps: usize,
    scaling: Scaling<'a>,
    standard: Standard,
    polish: Polish,
    /// A residual so small that the x which would mend it underflows.
    negligible: f64,
    phase: Phase,
    previous_x: &'a mut [f64],
    previous_correction: f64,
    /// The last two values of what this phase brings down, the newer first.
    history: [Option<f64>; 2],
}

impl<'a> Refinement<'a> {
    /// The vectors that one takes from its workspace.
    pub const VECTORS: usize = 7;

    /// Starts on the user's right-hand side `b(0)`, `b(1)`, and so on.
    pub fn new(
        b: impl Fn(usize) -> f64,
        scaling: Scaling<'a>,
        standard: Standard,
        polish: Polish,
        workspace: &'a mut [f64],
    ) -> Self {
        let scaled = &mut workspace[..scaling.rows.len()];
        scaled.iter_mut().zip(0..).for_each(|(entry, row)| *entry = b(row));
        let shift = scaling.scale_rhs(scaled);
        let least_x = if standard.part == Dtype::F32 { -149 } else { -1074 };
        let least_x = scale(1.0, least_x + scaling.least_column - shift);
        let negligible = scaling.negligible(least_x);
        Self { shift, polish, negligible, ..Self::start(scaling, standard, workspace) }
    }

    /// Starts on the probe, whose normwise error alone matters.
    pub fn of_probe(scaling: Scaling<'a>, workspace: &'a mut [f64]) -> Self {
        let order = scaling.rows.len();
        fill_probe(&mut workspace[..order]);
        Self::start(scaling, Standard::new(order, Dtype::F64), workspace)
    }

    /// Starts on the scaled right-hand side at the front of `workspace`.
    pub fn start(scaling: Scaling<'a>, standard: Standard, mut workspace: &'a mut [f64]) -> Self {
        let [b, x, residual, magnitudes, best, uncertainty, previous_x] =
            take(&mut workspace, scaling.rows.len());
        residual.copy_from_slice(b);
        x.fill(0.0);
        previous_x.fill(0.0);
        Self {
            iterate: Iterate { b, x, residual, magnitudes },
            best,
            uncertainty,
            errors: Errors::default(),
            rounded_errors: Errors::default(),
            doubt: 0.0,
            shift: 0,
            steps: 0,
            scaling,
            standard,
            polish: Polish::Never,
            negligible: f64::INFINITY,
            phase: Phase::Converging,
            previous_x,
            previous_correction: f64::INFINITY,
            history: [None; 2],
        }
    }

    /// Whether it needs no further step.
    pub fn is_done(&self) -> bool {
        self.phase == Phase::Done
    }

    /// Whether the next residual is wanted in twice the precision.
    pub fn is_polishing(&self) -> bool {
        self.polish == Polish::Always
    }

    /// Whether the residual is still so large that differences of residuals are not mere rounding.
    pub fn is_far_from_goal(&self) -> bool {
        self.phase == Phase::Converging && self.history[0] > Some(1e3 * self.standard.goal)
    }

    /// Whether it is converging, and its last residual has not reached the goal.
    pub fn is_short_of_goal(&self) -> bool {
        self.phase == Phase::Converging && self.history[0] > Some(self.standard.goal)
    }

    /// Whether it is far from the goal, and its last step has gained under three bits.
    pub fn is_slow(&self) -> bool {
        let [last, before_last] = self.history;
        self.is_far_from_goal() && before_last.is_some_and(|before| last > Some(before / 8.0))
    }

    /// After the first step, the test of [`Polish::IfAccurate`].
    pub fn is_accurate(&self) -> bool {
        self.errors.normwise <= 2.0 * Dtype::F32.roundoff()
    }

    /// What the best answer's backward errors amount to.
    pub fn stability(&self) -> Stability {
        self.standard.stability(self.errors.normwise, self.errors.componentwise)
    }

    /// Takes the result of a step, and sets up the next.
    pub fn advance(&mut self) {
        let errors = vectorised!(self.measure());
        match self.phase {
            Phase::Converging => vectorised!(self.converge(errors)),
            Phase::Peeling => self.peel(errors),
            Phase::Rounding | Phase::Done => {
                self.rounded_errors = errors;
                self.phase = Phase::Done;
            }
        }
        self.previous_x.copy_from_slice(self.iterate.x);
    }

    #[inline(always)]
    fn converge(&mut self, errors: Errors) {
        let x_norm = self.scaling.user_norm(self.iterate.x);
        self.previous_x.iter_mut().zip(&*self.iterate.x).for_each(|(old, x)| *old -= x);
        let correction = self.scaling.user_norm(self.previous_x);
        let contraction = fraction(correction, self.previous_correction);
        let contracts = contraction <= 0.5;
        self.previous_correction = correction;
        self.doubt = if contracts { 0.0 } else { fraction(correction, x_norm) };

        // A diverging x shrinks the backward error, so it is the residual that must fall. Once that
        // is mere rounding it cannot, and shrinking corrections are the sign of progress.
        let is_rounding =
            errors.residual <= (ROUNDOFF * errors.size).max(2.0 * self.errors.residual);
        if self.steps == 0 || errors.residual < self.errors.residual || (contracts && is_rounding) {
            self.keep(errors);
        }
        if self.steps == 0 && self.polish == Polish::IfAccurate {
            self.polish = if self.is_accurate() { Polish::Always } else { Polish::Never };
        }

        // One correction is always made: it is cheap, and turns 0.9999999999999999 into 1.
        let has_arrived = self.history[0].is_some_and(|last| {
            let slows = errors.normwise > last / 2.0;
            self.errors.normwise
                <= if slows { self.standard.normwise_limit } else { self.standard.goal }
        });
        let has_stalled =
            self.stalls_at(errors.normwise) && self.steps >= self.best.len() / ORDER_FOR_A_STEP;
        let next_correction = contraction * correction;
        let would_gain =
            self.is_polishing() && contracts && next_correction > ROUNDOFF / 4.0 * x_norm;
        let can_go_on =
            errors.normwise > 0.0 && errors.normwise.is_finite() && self.steps < MOST_STEPS;
        if can_go_on && (would_gain || !(has_arrived || has_stalled)) {
            self.steps += 1;
        } else if can_go_on && self.stability() == Stability::Normwise {
            self.phase = Phase::Peeling;
            self.history = [None; 2];
            self.steps += 1;
        } else {
            self.finish();
        }
    }

    /// The large rows' residuals are rounding, which a solve would spread over the small entries of
    /// x, or which would push theirs out of the range of `f32`. So they are left out, layer by layer.
    fn peel(&mut self, errors: Errors) {
        let limit = self.standard.normwise_limit * self.errors.size.min(errors.size);
        if errors.excess < self.errors.excess && errors.residual <= limit {
            self.keep(errors);
        }
        if self.errors.excess == 0.0 || errors.normwise.is_infinite() {
            self.finish();
        } else if self.zero_cancelled_entries() {
            self.iterate.residual.fill(0.0);
        } else if self.stalls_at(errors.excess) || self.steps >= MOST_STEPS {
            self.finish();
        } else {
            let large = self.iterate.residual.iter_mut().filter(|row| row.abs() > errors.excess);
            large.for_each(|residual| *residual = 0.0);
            self.steps += 1;
        }
    }

    /// An entry that should be zero only shrinks with each correction, and a row of such entries
    /// never passes. So one that a correction all but cancelled is tried as zero.
    fn zero_cancelled_entries(&mut self) -> bool {
        let entries = self.iterate.x.iter_mut().zip(&*self.previous_x);
        let cancelled = entries.filter(|(x, old)| **x != 0.0 && 16.0 * x.abs() <= old.abs());
        cancelled.map(|(x, _)| *x = 0.0).count() > 0
    }

    /// Notes a step's figure, and says whether two steps have failed to divide it by four.
    fn stalls_at(&mut self, figure: f64) -> bool {
        let [last, before_last] = self.history;
        self.history = [Some(figure), last];
        before_last.is_some_and(|before_last| figure > before_last / 4.0)
    }

    #[inline(always)]
    fn keep(&mut self, errors: Errors) {
        self.errors = errors;
        self.best.copy_from_slice(self.iterate.x);
        for (uncertainty, (residual, size)) in self.uncertainty.iter_mut().zip(self.iterate.rows())
        {
            *uncertainty = residual + ROUNDOFF * size;
        }
    }

    fn finish(&mut self) {
        self.rounded_errors = self.errors;
        self.phase = Phase::Done;
        if self.standard.part == Dtype::F32 {
            // The audit accounts for underflow.
            let rounded = self.best.iter().map(|&best| round_to_single(best));
            self.iterate.x.iter_mut().zip(rounded).for_each(|(x, rounded)| *x = rounded);
            self.iterate.residual.fill(0.0);
            self.phase = Phase::Rounding;
        }
    }

    #[inline(always)]
    fn measure(&self) -> Errors {
        let Iterate { b, x, residual, .. } = &self.iterate;
        let [b, x, residual] = [*b, x, residual].map(norm_of);
        let size = self.scaling.norm * x + b;
        let normwise = if size.is_finite() { fraction(residual, size) } else { f64::INFINITY };
        let errors = Errors { normwise, residual, size, ..Errors::default() };
        if self.phase == Phase::Converging
            && self.standard.stability(normwise, 0.0) == Stability::Unstable
        {
            // No such answer is given out, so its rows need no look.
            return Errors { componentwise: 1.0, ..errors };
        }
        // Magnitudes order as their bits do, and only the largest of integers takes vector instructions.
        let [mut componentwise, mut excess] = [0; 2];
        for (residual, size) in self.iterate.rows() {
            let error = if residual > self.negligible { residual / size } else { 0.0 };
            let is_over = error > self.standard.componentwise_limit;
            componentwise = componentwise.max(if error > 0.0 { error.to_bits() } else { 0 });
            excess = excess.max(if is_over { residual.to_bits() } else { 0 });
        }
        let [componentwise, excess] = [componentwise, excess].map(f64::from_bits);
        Errors { componentwise, excess, ..errors }
    }
}

impl Iterate<'_> {
    /// |residual| and |A| |x| + |b| in each row.
    #[inline(always)]
    fn rows(&self) -> impl Iterator<Item = (f64, f64)> {
        let sizes = self.magnitudes.iter().zip(self.b).map(|(magnitude, b)| magnitude + b.abs());
        self.residual.iter().map(|residual| residual.abs()).zip(sizes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Refines x = 1 with factors that take the inverse for `inverse`, and gives the answer kept.
    fn refine_with(inverse: f64) -> f64 {
        let mut workspace = [0.0; Refinement::VECTORS];
        let scaling = Scaling::new(&[0], &[0], 1.0);
        let standard = Standard::new(1, Dtype::F64);
        let mut refinement =
            Refinement::new(|_| 1.0, scaling, standard, Polish::Never, &mut workspace);
        while !refinement.is_done() {
            let Iterate { b, x, residual, magnitudes } = &mut refinement.iterate;
            x[0] += inverse * residual[0];
            residual[0] = b[0] - x[0];
            magnitudes[0] = x[0].abs();
            refinement.advance();
        }
        scale(refinement.best[0], refinement.shift)
    }

    /// From 4 the answers run -8, 28, -80. The third has a lesser backward error than the second.
    #[test]
    fn corrections_count_only_while_the_residual_falls() {
        assert_eq!(refine_with(4.0), 4.0);
        assert_eq!(refine_with(1.0 + 1e-6), 1.0);
    }
}
