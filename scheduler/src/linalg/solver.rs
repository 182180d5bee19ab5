//! The devices' part in refinement: solves with the factors, and residuals against the matrix.
//!
//! Each piece of work is started and finished apart, so that the devices can go on with one while
//! the host thinks about another.

use super::blas;
use super::factorisation::Factorisation;
use super::matrix::BandMatrix;
use super::rhs::ENTRIES_FOR_A_THREAD;
use super::vectors::Vectors;
use crate::runtime::{Halt, Pending, Plan};
use rayon::prelude::*;
use rowband_core::internal::accuracy::refinement::Refinement;
use rowband_core::internal::array::{Dtype, bytes_of};
use rowband_core::internal::kernels::convert::Convert;

/// The least order at which ten more steps of refinement take much less time than new factors.
const LEAST_WORTH_SAVING: usize = 2048;

/// An equilibrated matrix and its factors.
pub struct Solver<'a> {
    pub plan: &'a mut Plan,
    pub a: &'a BandMatrix,
    pub factors: &'a dyn Factorisation,
}

/// A solve for one vector that has been started.
pub struct Solving {
    answer: Pending,
    dtype: Dtype,
    weight: f64,
}

/// A step of refinement that has been started: a table from each device that has bands of A.
pub struct Stepping(Vec<Pending>);

impl Solver<'_> {
    /// Replaces `vector` by about the inverse, or its transpose, times it.
    pub fn solve(&mut self, vector: &mut [f64], transposed: bool) -> Result<(), Halt> {
        let solving = self.start_solve(vector, transposed)?;
        self.finish_solve(solving, vector)
    }

    pub fn start_solve(&mut self, vector: &[f64], transposed: bool) -> Result<Solving, Halt> {
        let (mut solved, weights) = self.start_solves(&[vector], transposed)?;
        let [x, _] = solved.visit(self.plan, solved.device)?;
        let answer = self.plan.download(x.columns(..vector.len()))?;
        solved.free(self.plan);
        Ok(Solving { answer, dtype: x.dtype, weight: weights[0] })
    }

    /// Gives the answers, and the weights that they are to be multiplied by.
    fn start_solves(
        &mut self,
        rhs: &[&[f64]],
        transposed: bool,
    ) -> Result<(Vectors, Vec<f64>), Halt> {
        let (mut vectors, weights) = Vectors::upload(self.plan, rhs, self.factors.first_band());
        self.factors.solve(self.plan, &mut vectors, transposed)?;
        Ok((vectors, weights))
    }

    pub fn finish_solve(&mut self, solving: Solving, vector: &mut [f64]) -> Result<(), Halt> {
        let answer = self.plan.receive(solving.answer)?.into_array(solving.dtype, &[vector.len()]);
        vector.iter_mut().zip(answer.to_f64()).for_each(|(x, found)| *x = found * solving.weight);
        Ok(())
    }

    /// Starts the step that `refinement::Iterate` describes, for each refinement.
    pub fn start_step(&mut self, open: &[&mut Refinement]) -> Result<Stepping, Halt> {
        let order = self.a.order();
        let count = open.len();
        let residuals: Vec<_> = open.iter().map(|each| &*each.iterate.residual).collect();
        let (mut corrections, weights) = self.start_solves(&residuals, false)?;
        let plan = &mut *self.plan;

        // A table holds each x, then each b, which becomes its residual, and then the magnitudes.
        // Until those are made, the corrections' weights lie in their place.
        let answers = open.iter().map(|each| &*each.iterate.x);
        let inputs = answers.chain(open.iter().map(|each| each.iterate.b));
        let inputs = bytes_of(inputs.chain([&weights[..]]).collect::<Vec<_>>().concat());
        let is_precise = open.iter().any(|each| each.is_polishing());
        let mut pending = Vec::new();
        for (device, [correction, _]) in corrections.share(plan, self.a.devices())? {
            let flat = plan.allocate(device, Dtype::F64, 1, 3 * count * order);
            plan.upload(inputs.clone(), flat.columns(..2 * count * order + count));
            let weights = flat.columns(2 * count * order..).columns(..count);
            let table = flat.reshaped(3 * count, order);
            plan.run(Convert::add(weights, correction.columns(..order), table.rows(..count)));
            blas::residual(plan, self.a, table.rows(..count), table.rows(count..), is_precise);
            pending.push(plan.download(flat)?);
            plan.free(flat);
        }
        corrections.free(plan);
        self.a.devices().into_iter().for_each(|device| _ = plan.flush(device));
        Ok(Stepping(pending))
    }

    pub fn finish_step(
        &mut self,
        step: Stepping,
        open: &mut [&mut Refinement],
    ) -> Result<(), Halt> {
        let order = self.a.order();
        let count = open.len();
        let share = self.share();
        let a = self.a;
        for (device, pending) in self.a.devices().into_iter().zip(step.0) {
            let mut table = self.plan.receive(pending)?;
            let rows: Vec<_> = table.values_mut::<f64>().chunks(order).collect();
            open.par_iter_mut().enumerate().with_min_len(share).for_each(|(index, each)| {
                let iterate = &mut each.iterate;
                let [x, residual, magnitudes] = [0, 1, 2].map(|part| rows[part * count + index]);
                iterate.x.copy_from_slice(x);
                for own in a.bands_on(device).map(|band| &band.rows) {
                    iterate.residual[own.clone()].copy_from_slice(&residual[own.clone()]);
                    iterate.magnitudes[own.clone()].copy_from_slice(&magnitudes[own.clone()]);
                }
            });
        }
        Ok(())
    }

    /// Whether more steps should make up for a singular value that the factors have missed.
    pub fn is_worth_saving(&self) -> bool {
        self.factors.first_band().dtype == Dtype::F32 && self.a.order() >= LEAST_WORTH_SAVING
    }

    /// The fewest vectors that are worth a thread.
    pub fn share(&self) -> usize {
        ENTRIES_FOR_A_THREAD.div_ceil(self.a.order())
    }
}
