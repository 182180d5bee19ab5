//! The one table of what a job can be. The engine, the server, the command line and the experiments
//! walk it, and name no routine.

mod dense;
mod dynamics;
mod factors;
mod lapack;
mod least_squares;
mod routine;
mod solve;

pub use routine::Routine;

use crate::report::Error;
use rowband_core::internal::operations;

/// Every routine, in the order in which help lists them.
pub static ROUTINES: &[Routine] = &[
    solve::ROUTINE,
    solve::TRIANGULAR,
    solve::INVERSE,
    factors::SLOGDET,
    factors::DET,
    factors::CHOLESKY,
    least_squares::ROUTINE,
    Routine::from_operation(&operations::matmul::OPERATION),
    Routine::from_operation(&operations::map::OPERATION),
    Routine::from_operation(&operations::reduce::REDUCE),
    Routine::from_operation(&operations::reduce::DOT),
    Routine::from_operation(&operations::histogram::OPERATION),
    Routine::from_operation(&operations::grey::GREY),
    Routine::from_operation(&operations::grey::THRESHOLD),
    Routine::from_operation(&operations::blur::OPERATION),
    Routine::from_operation(&operations::convolve::OPERATION),
    Routine::from_operation(&operations::mri_q::OPERATION),
    Routine::from_operation(&operations::coulomb::OPERATION),
    Routine::from_operation(&operations::sad::OPERATION),
    Routine::from_operation(&operations::md5::OPERATION),
    Routine::from_operation(&operations::raster::OPERATION),
    dynamics::ROUTINE,
    lapack::ROUTINE,
];

/// The routine of this name.
pub fn find(name: &str) -> Result<&'static Routine, Error> {
    let found = ROUTINES.iter().find(|routine| routine.name == name);
    found.ok_or_else(|| Error::bad_input(format!("there is no operation {name:?}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::Status;

    #[test]
    fn each_example_passes_its_check_and_costs_more_as_it_grows() {
        for routine in ROUTINES {
            assert!(std::ptr::eq(find(routine.name).unwrap(), routine), "a name is used twice");
            let [small, large] = [1, 200].map(|size| {
                let cost = routine.check(&routine.example_job(size, 1)).unwrap();
                cost.operations + cost.bytes
            });
            assert!(0.0 < small && small < large, "{}: {small} and {large}", routine.name);
        }
    }

    #[test]
    fn each_check_refuses_a_strange_parameter_and_too_many_inputs() {
        let spare = solve::ROUTINE.example_job(2, 1).inputs.remove(0);
        for routine in ROUTINES {
            let mut job = routine.example_job(8, 1);
            job.parameters = job.parameters.with("colour-of-magic", 8);
            let error = routine.check(&job).unwrap_err();
            assert!(error.to_string().contains("no parameter \"colour-of-magic\""), "{error}");

            let mut job = routine.example_job(8, 1);
            job.inputs.resize(40, spare.clone());
            assert_eq!(routine.check(&job).unwrap_err().status, Status::BadInput);
        }
    }
}
