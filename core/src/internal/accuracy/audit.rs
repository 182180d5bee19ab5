//! Delivers refined answers in the user's units and type, and bounds their error there.
//!
//! The bound is that of LAPACK's DGERFS: ‖D |inverse of A| g‖ / ‖D x‖, where D gives x its units,
//! and g = |residual| + roundoff (|A| |x| + |b|). It also covers a rounding of each entry of A and b.

use super::condition::{Conditioning, weighted_inverse_norm};
use super::refinement::Refinement;
use super::scaling::Scaling;
use super::{Quality, ROUNDOFF, Standard, WORRYING_ERROR, fraction, norm, norm_of, scale};
use crate::internal::element::Dtype;
use crate::internal::simd::vectorised;

/// A bound under this is not worth the three or more solves that a tighter one takes.
const HARMLESS_ERROR: f64 = 1e-3 * WORRYING_ERROR;

/// The worst of the answers that have been delivered so far.
pub struct Audit<'a> {
    scaling: Scaling<'a>,
    standard: Standard,
    /// g / ‖D x‖, the largest in each row.
    weights: &'a mut [f64],
    quality: Quality,
    /// The componentwise error before x was rounded to its type.
    componentwise: f64,
    doubt: f64,
    /// The relative change that rounding to the type made, underflow included.
    rounding: f64,
    /// The largest entry that was delivered.
    largest: f64,
}

impl<'a> Audit<'a> {
    /// An audit of no answers. `weights` is workspace, of the system's order.
    pub fn new(scaling: Scaling<'a>, standard: Standard, weights: &'a mut [f64]) -> Self {
        weights.fill(0.0);
        Self {
            scaling,
            standard,
            weights,
            quality: Quality::PERFECT,
            componentwise: 0.0,
            doubt: 0.0,
            rounding: 0.0,
            largest: 0.0,
        }
    }

    /// Counts a finished refinement's answer, and gives it in the user's units.
    pub fn deliver<'b>(&mut self, refined: &'b mut Refinement) -> &'b [f64] {
        let Scaling { columns, least_column, .. } = self.scaling;
        let is_single = self.standard.part == Dtype::F32;
        let shift = refined.shift;
        vectorised!({
            for ((delivered, &x), column) in
                refined.iterate.x.iter_mut().zip(&*refined.best).zip(columns)
            {
                let wide = scale(x, shift - column);
                *delivered = if is_single { f64::from(wide as f32) } else { wide };
            }
            let entries = refined.iterate.x.iter().zip(&*refined.best).zip(columns);
            let rounding = norm(entries.map(
                #[inline(always)]
                |((&delivered, x), column)| {
                    scale(scale(delivered, column - shift) - x, least_column - column)
                },
            ));
            let x_norm = self.scaling.user_norm(refined.best);
            self.admit_weights(refined.uncertainty.iter().map(|&g| fraction(g, x_norm)));
            self.rounding = self.rounding.max(fraction(rounding, x_norm));
        });
        self.doubt = self.doubt.max(refined.doubt);
        let quality = Quality {
            steps: refined.steps,
            normwise: refined.rounded_errors.normwise,
            componentwise: refined.rounded_errors.componentwise,
            stability: refined.stability(),
            ..Quality::PERFECT
        };
        self.admit(quality, refined.errors.componentwise, norm_of(refined.iterate.x));
        refined.iterate.x
    }

    /// Counts an answer that had this `componentwise` error before it was rounded, and has this `norm`.
    /// One that was delivered elsewhere must be well within the range of its type.
    pub fn admit(&mut self, quality: Quality, componentwise: f64, norm: f64) {
        self.quality = self.quality.worst(quality);
        self.componentwise = self.componentwise.max(componentwise);
        self.largest = super::norm([self.largest, norm]);
    }

    /// Counts g / ‖D x‖ of one answer, or the largest of several in each row.
    #[inline(always)]
    pub fn admit_weights(&mut self, weights: impl Iterator<Item = f64>) {
        for (most, weight) in self.weights.iter_mut().zip(weights) {
            *most = most.max(weight);
        }
    }

    /// Judges them all. `solve` applies the inverse of A, or of its transpose, to `scratch`.
    pub fn conclude<E>(
        &self,
        conditioning: Conditioning,
        scratch: &mut [f64],
        mut solve: impl FnMut(&mut [f64], bool) -> Result<(), E>,
    ) -> Result<Quality, E> {
        let Standard { data_error, componentwise_limit, .. } = self.standard;
        let harmless = HARMLESS_ERROR.min(WORRYING_ERROR * ROUNDOFF / data_error);
        let mut estimate = |units: &dyn Fn(f64, usize) -> f64, weights: &[f64]| {
            let loose = conditioning.inverse_norm * norm_of(weights);
            if loose <= harmless || !conditioning.trusts_solves {
                return Ok(loose);
            }
            weighted_inverse_norm(units, weights, scratch, &mut solve)
        };
        let rcond = conditioning.rcond(self.scaling);
        let own = estimate(&|value, at| self.scaling.in_user_units(value, at), self.weights)?;
        let mut first_order = own.max(self.doubt);
        // Skeel's condition number of x
        let mut condition = own / (ROUNDOFF + self.componentwise.min(componentwise_limit));

        // A tiny rcond may only mean that no scaling suits the matrix, as with many triangular ones.
        // But this b may also hide that it is singular, which the probe does not.
        let may_be_singular = rcond < data_error;
        let is_all_zeros = self.largest == 0.0;
        if may_be_singular || is_all_zeros {
            let of_probe = estimate(&|value, _| value, conditioning.probe_weights)?;
            condition = condition.max(of_probe / ROUNDOFF);
            first_order = first_order.max(if is_all_zeros { of_probe } else { 0.0 });
        }
        let tolerated = if may_be_singular { WORRYING_ERROR } else { 1.0 };
        let least_bound = if condition * data_error < tolerated { 0.0 } else { 1.0 };
        Ok(Quality {
            rcond,
            error_bound: self.standard.error_bound(first_order, self.rounding).max(least_bound),
            is_out_of_range: !self.largest.is_finite() || (is_all_zeros && self.rounding > 0.0),
            ..self.quality
        })
    }
}
