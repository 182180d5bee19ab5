//! The course of one right-hand side's refinement, and the decision to stop.

use super::system::Scaling;
use rowband_core::internal::accuracy::{self, Standard, exponent, norm, scale};
use rowband_core::internal::array::Dtype;

/// One right-hand side under refinement.
#[derive(Default)]
pub struct Track {
    /// b, scaled by the rows and by 2^-`shift`, so that its norm is near 1.
    pub side: Vec<f64>,
    pub shift: i32,
    /// Where the next step starts.
    pub answer: Vec<f64>,
    pub residual: Vec<f64>,
    /// The answer with the least backward error so far, and that error.
    pub best: Vec<f64>,
    pub error: f64,
    /// The backward error after each step.
    history: Vec<f64>,
    /// The answer before any correction.
    pub first: Vec<f64>,
    /// Earlier changes of the answer and of the residual, with the latter orthonormal.
    directions: Vec<(Vec<f64>, Vec<f64>)>,
    pub limit: f64,
    pub is_probe: bool,
    pub is_settled: bool,
}

impl Track {
    pub fn new(b: &[f64], scaling: &Scaling, standard: &Standard) -> Self {
        let entries = || b.iter().zip(&scaling.rows);
        let shift = entries().filter_map(|(&b, row)| Some(exponent(b)? - row)).max().unwrap_or(0);
        Self::start(
            entries().map(|(&b, row)| scale(b, -row - shift)).collect(),
            shift,
            standard.limit,
        )
    }

    pub fn probe(order: usize) -> Self {
        let mut side = vec![0.0; order];
        accuracy::fill_probe(&mut side);
        Self { is_probe: true, ..Self::start(side, 0, Standard::new(order, Dtype::F64).limit) }
    }

    fn start(side: Vec<f64>, shift: i32, limit: f64) -> Self {
        let (answer, residual) = (vec![0.0; side.len()], side.clone());
        Self { side, shift, answer, residual, error: f64::INFINITY, limit, ..Self::default() }
    }

    pub fn measure(&self, answer: &[f64], residual: &[f64], matrix_norm: f64) -> f64 {
        let [residual, answer, side] =
            [residual, answer, &self.side].map(|vector| norm(vector.iter().copied()));
        accuracy::backward_error(residual, matrix_norm, answer, side)
    }

    /// Takes the result of a step, and decides whether to go on and from where.
    pub fn advance(
        &mut self,
        answer: &[f64],
        residual: &[f64],
        matrix_norm: f64,
        accelerates: bool,
    ) {
        let error = self.measure(answer, residual, matrix_norm);
        if error < self.error {
            (self.best, self.error) = (answer.to_vec(), error);
        }
        // Even an `f32` answer is refined towards `f64`'s goal, which makes it right to its last digit.
        let goal = Standard::new(answer.len(), Dtype::F64).goal;
        self.is_settled = match self.history[..] {
            _ if error == 0.0 || error.is_infinite() => true,
            [] => false,
            [.., last]
                if self.error <= goal || (self.error <= self.limit && error > last / 2.0) =>
            {
                true
            }
            [.., before_last, _] => error > before_last / 4.0,
            [_] => false,
        };
        if self.history.is_empty() {
            self.first = answer.to_vec();
        }
        self.history.push(error);

        let before = (
            std::mem::replace(&mut self.answer, answer.to_vec()),
            std::mem::replace(&mut self.residual, residual.to_vec()),
        );
        // Near the floor, differences of residuals are mostly rounding.
        if accelerates && !self.is_settled && self.history.len() > 1 && error > 1e3 * goal {
            self.accelerate(before);
        }
    }

    /// Moves to the combination of all answers so far with the least residual, as GMRES would.
    fn accelerate(&mut self, (mut answer_change, mut residual_change): (Vec<f64>, Vec<f64>)) {
        subtract(&mut answer_change, 1.0, &self.answer);
        subtract(&mut residual_change, 1.0, &self.residual);
        for (answer_direction, residual_direction) in &self.directions {
            let along = dot(&residual_change, residual_direction);
            subtract(&mut answer_change, along, answer_direction);
            subtract(&mut residual_change, along, residual_direction);
        }
        let normaliser = 1.0 / dot(&residual_change, &residual_change).sqrt();
        if normaliser.is_finite() {
            answer_change
                .iter_mut()
                .chain(&mut residual_change)
                .for_each(|value| *value *= normaliser);
            self.directions.push((answer_change, residual_change));
        }
        for (answer_direction, residual_direction) in &self.directions {
            let along = dot(&self.residual, residual_direction);
            subtract(&mut self.answer, along, answer_direction);
            subtract(&mut self.residual, along, residual_direction);
        }
    }

    /// Whether the factors' inverse is like the matrix's: either they are backward stable in `f64`,
    /// or their first answer was already of the right size and direction.
    pub fn vouches_for_factors(&self) -> bool {
        let drift = norm(self.first.iter().zip(&self.best).map(|(first, best)| first - best));
        self.history[0] <= 64.0 * self.limit
            || drift <= 0.7 * norm(self.first.iter().chain(&self.best).copied())
    }
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    faer::RowRef::from_slice(left) * faer::ColRef::from_slice(right)
}

fn subtract(from: &mut [f64], times: f64, vector: &[f64]) {
    from.iter_mut().zip(vector).for_each(|(from, value)| *from -= times * value);
}
