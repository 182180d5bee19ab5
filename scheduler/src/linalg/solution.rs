//! An answer with its grade, and what the user is told of it.

use crate::report::{Code, Error, Method, Report, Rung, SolveReport, Status};
use rowband_core::internal::accuracy::{Quality, Stability, WORRYING_ERROR};
use rowband_core::internal::array::Array;

/// One system's X, laid out like its B.
pub struct Solution {
    /// Its bytes, which may lie on a device.
    pub x: Array,
    pub grade: Grade,
}

/// How one system was solved, or the worst of several.
#[derive(Clone, Copy)]
pub struct Grade {
    pub method: Method,
    pub rung: Rung,
    pub quality: Quality,
}

/// What a grade is of.
#[derive(Clone, Copy, PartialEq)]
pub enum Subject {
    Solution,
    Fit,
    Inverse,
    Determinant,
    Factor,
}

impl Solution {
    /// Whether both backward errors are small, so that no other factors could do better.
    pub fn is_stable(&self) -> bool {
        self.grade.quality.stability == Stability::Componentwise
    }

    /// Whether it is stable, and its bound beyond doubt. In `f32`, the solves that estimate a bound
    /// can be mostly noise, so only `f64` factors may raise an alarm.
    pub fn is_final(&self) -> bool {
        let Grade { rung, quality, .. } = self.grade;
        self.is_stable() && (rung >= Rung::F64 || quality.error_bound <= WORRYING_ERROR)
    }

    /// One that can be given out, and then the one with the lesser error bound.
    pub fn better(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        let rank =
            |it: &Self| (!it.grade.quality.is_acceptable(), it.grade.quality.error_bound.to_bits());
        first.into_iter().chain(second).min_by_key(rank)
    }

    /// Refuses it if it cannot be given out. No better factors are to be had.
    pub fn checked(self) -> Result<Self, Error> {
        let quality = self.grade.quality;
        if quality.rcond == 0.0 {
            Err(inverse_overflows())
        } else if quality.is_out_of_range {
            Err(Error::failed(Code::OutOfRange, "the answer overflows or underflows its type"))
        } else if !quality.is_acceptable() {
            let why = "no method reached the backward error that is promised";
            Err(Error::failed(Code::Inaccurate, why))
        } else {
            Ok(self)
        }
    }
}

pub fn inverse_overflows() -> Error {
    Error::singular("its inverse overflows")
}

impl Grade {
    /// That of a system with nothing to solve.
    pub const PERFECT: Self =
        Self { method: Method::Lu, rung: Rung::F64, quality: Quality::PERFECT };

    pub fn worst(self, other: Self) -> Self {
        Self {
            method: self.method.max(other.method),
            rung: self.rung.max(other.rung),
            quality: self.quality.worst(other.quality),
        }
    }

    pub fn status(&self) -> Status {
        if self.quality.is_ill_conditioned() { Status::IllConditioned } else { Status::Ok }
    }

    /// Fills in the report of a system of `n` equations, and gives its part on the solve.
    pub fn report<'a>(
        &self,
        report: &'a mut Report,
        subject: Subject,
        n: usize,
    ) -> &'a mut SolveReport {
        report.status = self.status();
        report.warnings.extend(self.warning(subject));
        if self.quality.is_out_of_range {
            let why =
                "the determinant overflows or underflows its type; slogdet gives its logarithm";
            report.warnings.push(why.into());
        }
        report.solve.insert(SolveReport {
            n,
            method: Some(self.method),
            factors: self.rung,
            refinement_steps: self.quality.steps,
            backward_error: self.quality.normwise,
            componentwise_error: (subject == Subject::Solution)
                .then_some(self.quality.componentwise),
            rcond: self.quality.rcond,
            error_bound: self.quality.error_bound,
            failed: None,
            member_rcond: None,
            rank: None,
            singular_values: None,
        })
    }

    fn warning(&self, subject: Subject) -> Option<String> {
        let (whole, x) = match subject {
            Subject::Solution | Subject::Fit => ("system", "x"),
            Subject::Inverse => ("matrix", "the inverse"),
            Subject::Determinant => ("matrix", "the determinant"),
            Subject::Factor => ("matrix", "the factor"),
        };
        let Quality { rcond, error_bound, componentwise, stability, .. } = self.quality;
        if self.quality.is_ill_conditioned() {
            Some(format!(
                "the {whole} is ill-conditioned: {x} may have no correct digit (rcond {rcond:.1e})"
            ))
        } else if error_bound > WORRYING_ERROR {
            Some(format!(
                "the relative error of {x} may reach {error_bound:.1e} (rcond {rcond:.1e})"
            ))
        } else if stability > Stability::Componentwise {
            Some(format!(
                "the smallest entries of x may be wrong: the componentwise backward error is {componentwise:.1e}"
            ))
        } else {
            None
        }
    }
}
