//! Dense linear algebra on slices, in this process or in the daemon.
//!
//! A [`Solver`] takes each matrix as a [`View`] of a slice, and gives [`Checked`] results. Stacks of
//! matrices, and the choice of devices or strategy for one call, go through a [`Job`].

mod matrix;

pub use matrix::{Matrix, Scalar, View};
pub use num_complex::Complex;

use crate::api::{Client, Engine, Error, Job, Outcome};

/// A result, and how far it can be trusted.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[must_use]
pub struct Checked<T> {
    /// The result itself.
    pub value: T,
    /// An estimated bound on its relative error. From 1 up, it may have no correct digit.
    pub error_bound: f64,
    /// An estimate of the reciprocal of A's condition number.
    pub rcond: f64,
    /// Reasons to distrust it. There is one whenever the bound is over 0.01.
    pub warnings: Vec<String>,
}

/// The answer of least squares.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Fit<T> {
    /// Of those that bring A X nearest to B, the one of least norm.
    pub x: Matrix<T>,
    /// How many singular values of A counted.
    pub rank: usize,
}

/// The half of a square that is read, with the diagonal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Triangle {
    /// On and below the diagonal.
    Lower,
    /// On and above it.
    Upper,
}

/// Runs the routines. Make one [from](From) an [`Engine`] or a [`Client`].
pub struct Solver(Box<Runner>);

type Runner = dyn FnMut(&Job) -> Result<Outcome, Error> + Send;

impl From<Engine> for Solver {
    fn from(engine: Engine) -> Self {
        Self(Box::new(move |job| engine.run(job)))
    }
}

impl From<Client> for Solver {
    fn from(mut client: Client) -> Self {
        Self(Box::new(move |job| client.run(job)))
    }
}

impl Solver {
    /// The X with A X = B. A singular A is the error `singular`.
    pub fn solve<T: Scalar>(
        &mut self,
        a: View<T>,
        b: View<T>,
    ) -> Result<Checked<Matrix<T>>, Error> {
        self.run(job("solve", a, Some(b))?, Matrix::of)
    }

    /// The same, from one `triangle` of A.
    pub fn solve_triangular<T: Scalar>(
        &mut self,
        a: View<T>,
        b: View<T>,
        triangle: Triangle,
    ) -> Result<Checked<Matrix<T>>, Error> {
        let job = job("solve_triangular", a, Some(b))?;
        self.run(job.parameter("lower", triangle == Triangle::Lower), Matrix::of)
    }

    /// The inverse of A.
    pub fn inv<T: Scalar>(&mut self, a: View<T>) -> Result<Checked<Matrix<T>>, Error> {
        self.run(job("inv", a, None)?, Matrix::of)
    }

    /// The determinant of A.
    pub fn det<T: Scalar>(&mut self, a: View<T>) -> Result<Checked<T>, Error> {
        self.run(job("det", a, None)?, |outcome| matrix::entries(outcome)[0])
    }

    /// Its sign, and the natural logarithm of its size. A singular A has 0 and minus infinity.
    pub fn slogdet<T: Scalar>(&mut self, a: View<T>) -> Result<Checked<(T, T::Real)>, Error> {
        self.run(job("slogdet", a, None)?, |outcome| {
            let pair = matrix::entries::<T>(outcome);
            (pair[0], bytemuck::cast_slice(&pair[1..])[0])
        })
    }

    /// The lower triangular L that, times its conjugate transpose, makes A. Only A's lower triangle is
    /// read. If there is no such L, that is the error `not_positive_definite`.
    pub fn cholesky<T: Scalar>(&mut self, a: View<T>) -> Result<Checked<Matrix<T>>, Error> {
        self.run(job("cholesky", a, None)?, Matrix::of)
    }

    /// Least squares, for an A of any shape and rank. Singular values up to `rcond` times the largest
    /// count as zero. By default that is 2^-52 times the longer side of A.
    pub fn lstsq<T: Scalar>(
        &mut self,
        a: View<T>,
        b: View<T>,
        rcond: Option<f64>,
    ) -> Result<Checked<Fit<T>>, Error> {
        let mut job = job("lstsq", a, Some(b))?;
        if let Some(rcond) = rcond {
            job = job.parameter("rcond", rcond);
        }
        self.run(job, |outcome| Fit {
            x: Matrix::of(outcome),
            rank: outcome.figures().rank.expect("least squares reports it"),
        })
    }

    fn run<V>(&mut self, job: Job, read: impl Fn(&Outcome) -> V) -> Result<Checked<V>, Error> {
        let outcome = self.0(&job)?;
        Ok(Checked {
            value: read(&outcome),
            error_bound: outcome.figures().error_bound,
            rcond: outcome.figures().rcond,
            warnings: outcome.report.warnings,
        })
    }
}

/// An A that lies by columns is copied as it lies.
fn job<T: Scalar>(routine: &str, a: View<T>, b: Option<View<T>>) -> Result<Job, Error> {
    let b = b.map(|b| b.to_array(false)).transpose()?;
    let job = Job::new(routine, [a.to_array(a.is_column_major())?].into_iter().chain(b));
    Ok(if a.is_column_major() { job.parameter("column-major", true) } else { job })
}
