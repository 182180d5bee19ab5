//! Factors that stay on the devices between jobs.

use super::batch;
use super::determinant::Figure;
use super::ladder::Ladder;
use super::problem::{Matrices, Problem};
use super::solution::Subject;
use super::stack::{self, BatchOptions, CACHED_ORDER, Tally};
use super::structure::Structure;
use crate::host::HostBuffer;
use crate::job::Options;
use crate::report::{Error, Outcome};
use crate::runtime::Context;
use parking_lot::Mutex;
use rowband_core::internal::array::Array;
use rowband_core::internal::kernels::batch::LARGEST_ORDER;

/// The most members of a middling order that keep factors of their own. With more, one kernel factors
/// and solves them all in less time than their solves take in turn.
const FEW_MEMBERS: usize = 16;

/// A matrix or a stack, whose factors stay on the devices until this is dropped.
pub struct Factored {
    matrices: Matrices,
    /// One for each member, or none where those are factored anew for each solve.
    ladders: Vec<Mutex<Ladder>>,
    options: Options,
}

impl Factored {
    /// Factors `a`. The outcome has no array, and the report that a typical solve would have.
    pub fn new(
        context: Context,
        a: &Array,
        structure: Structure,
    ) -> Result<(Self, Outcome), Error> {
        let matrices = Matrices::new(a, structure)?;
        let Matrices { order, count, is_batch, .. } = matrices;
        let keeps =
            !is_batch || order > if count <= FEW_MEMBERS { CACHED_ORDER } else { LARGEST_ORDER };
        let members = 0..if keeps { count } else { 0 };
        let ladders =
            members.map(|index| Mutex::new(Ladder::kept(matrices.member(index)))).collect();
        let mut factored = Self { matrices, ladders, options: context.options.clone() };
        let no_columns = [&a.shape()[..a.shape().len() - 1], &[0]].concat();
        let none = Array::from_bytes(a.dtype(), &no_columns, Default::default());
        let outcome = factored.solve(context, &none)?;
        Ok((factored, Outcome { arrays: Vec::new(), ..outcome }))
    }

    /// Solves for `b`, with the same checks as any solve. Factors that do not suffice, or whose
    /// device is lost, are replaced.
    pub fn solve(&mut self, mut context: Context, b: &Array) -> Result<Outcome, Error> {
        let x = self.solve_real_form(&mut context, b, false)?;
        Ok(context.finish(vec![x]))
    }

    /// The same with the transpose of A, unconjugated.
    pub fn solve_transposed(&mut self, mut context: Context, b: &Array) -> Result<Outcome, Error> {
        let x = if self.ladders.is_empty() {
            let problem = Problem::new(self.matrices.transposed(), b)?;
            batch::solve(&mut context, &problem, BatchOptions::default())?
        } else if self.matrices.form.is_complex {
            // The transpose of a real form is that of the conjugate transpose.
            conjugate(&self.solve_real_form(&mut context, &conjugate(b), true)?)
        } else {
            self.solve_real_form(&mut context, b, true)?
        };
        Ok(context.finish(vec![x]))
    }

    fn solve_real_form(
        &self,
        context: &mut Context,
        b: &Array,
        is_transposed: bool,
    ) -> Result<Array, Error> {
        let problem = &Problem::new(self.matrices.clone(), b)?;
        let solve = |context: &mut Context, index: usize| {
            self.ladders[index].lock().solve(context, problem, index, is_transposed)
        };
        if self.ladders.is_empty() {
            batch::solve(context, problem, BatchOptions::default())
        } else if self.matrices.is_batch {
            let x = HostBuffer::new(problem.rhs.byte_len())?;
            let mut tally = Tally::new(&self.matrices, Default::default(), x, problem.rhs.dtype())?;
            let members = Vec::from_iter(0..self.ladders.len());
            stack::one_by_one(context, &mut tally, &members, problem.width, solve)?;
            Ok(problem.deliver(&tally.deliver(context, Subject::Solution)?))
        } else {
            let solution = solve(context, 0)?;
            solution.grade.report(&mut context.report, Subject::Solution, self.matrices.equations);
            Ok(problem.deliver(&solution.x))
        }
    }

    /// What the routine `slogdet` gives. Factors that are not of `f64` quality are replaced.
    pub fn slogdet(&mut self, mut context: Context) -> Result<Outcome, Error> {
        let figure = Figure::Logarithm;
        let on_devices = |context: &mut Context, index: usize| match self.ladders.get(index) {
            Some(ladder) => figure.on_devices(context, &mut ladder.lock()),
            None => figure.on_devices(context, &mut Ladder::new(self.matrices.member(index))),
        };
        let found = figure.of_each(&mut context, &self.matrices, Default::default(), on_devices)?;
        Ok(context.finish(vec![found]))
    }

    /// Those of the job that made it, for the context of each later solve.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// The bytes that it holds, on the host and on devices.
    pub fn bytes(&self) -> usize {
        let on_devices = self.ladders.iter().map(|ladder| ladder.lock().reserved());
        self.matrices.stored.byte_len() + on_devices.sum::<usize>()
    }
}

fn conjugate(array: &Array) -> Array {
    if !array.dtype().is_complex() {
        return array.clone();
    }
    let entries = array.to_f64().chunks(2).map(|parts| [parts[0], 0.0 - parts[1]]).collect();
    Array::new(array.shape(), entries).with_precision(array.dtype().part())
}
