//! Speeds refinement up: each step starts from the combination of all answers so far that has the
//! least residual, as GMRES would.

use rowband_core::internal::accuracy::refinement::Iterate;

/// An answer and its residual, or a change of both.
struct Pair {
    x: Vec<f64>,
    residual: Vec<f64>,
}

/// What one right-hand side's steps have shown.
#[derive(Default)]
pub struct Gmres {
    /// Where the last step started.
    start: Option<Pair>,
    /// The changes that steps made, combined so that those of the residual are orthonormal.
    basis: Vec<Pair>,
}

impl Gmres {
    /// Takes the result of a step, and moves it to where the next should start.
    pub fn accelerate(&mut self, Iterate { x, residual, .. }: &mut Iterate) {
        if let Some(mut change) = self.start.take() {
            subtract(&mut change.x, 1.0, x);
            subtract(&mut change.residual, 1.0, residual);
            self.project_out(&mut change.x, &mut change.residual);
            let normaliser = 1.0 / dot(&change.residual, &change.residual).sqrt();
            if normaliser.is_finite() {
                change
                    .x
                    .iter_mut()
                    .chain(&mut change.residual)
                    .for_each(|value| *value *= normaliser);
                self.basis.push(change);
            }
            self.project_out(x, residual);
        }
        self.start = Some(Pair { x: x.to_vec(), residual: residual.to_vec() });
    }

    /// Uses what earlier steps have shown, and learns no more. Plain steps may diverge without that.
    pub fn project(&self, Iterate { x, residual, .. }: &mut Iterate) {
        self.project_out(x, residual);
    }

    /// Makes `residual` orthogonal to the basis, and moves `x` to match.
    fn project_out(&self, x: &mut [f64], residual: &mut [f64]) {
        for direction in &self.basis {
            let along = dot(residual, &direction.residual);
            subtract(x, along, &direction.x);
            subtract(residual, along, &direction.residual);
        }
    }
}

pub fn dot(left: &[f64], right: &[f64]) -> f64 {
    faer::RowRef::from_slice(left) * faer::ColRef::from_slice(right)
}

pub fn subtract(from: &mut [f64], times: f64, vector: &[f64]) {
    from.iter_mut().zip(vector).for_each(|(from, value)| *from -= times * value);
}
