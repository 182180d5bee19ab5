//! Solves with the transpose of a matrix that is factored already. The matrix is transposed where it
//! lies, for the residuals, and its factors are used the other way round.

use super::blas;
use super::factorisation::Factorisation;
use super::fetch::fetch;
use super::matrix::BandMatrix;
use super::placement::Placement;
use super::vectors::Vectors;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::accuracy::determinant::Determinant;
use rowband_core::internal::accuracy::norm_of;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::form::Form;
use rowband_core::internal::kernels::{convert::Convert, unfold::Unfold};
use rowband_core::internal::layout::Region;

/// Transposes `a`, a pair of blocks at a time, and gives its new norm.
pub fn transpose(plan: &mut Plan, a: &BandMatrix) -> Result<f64, Halt> {
    for (index, upper) in a.bands.iter().enumerate() {
        for lower in &a.bands[index..] {
            let blocks = [(upper, lower), (lower, upper)]
                .map(|(own, other)| own.entries().columns(other.rows.clone()));
            let copies = blocks.map(|block| transposed_copy(plan, block));
            for (copy, target) in copies.into_iter().rev().zip(blocks) {
                match copy.buffer.device == target.buffer.device {
                    true => plan.run(Convert::copy(copy, target)),
                    false => plan.send(copy, &[target])?,
                }
                plan.free(copy);
            }
        }
    }
    let both = plan.allocate(a.bands[0].device(), Dtype::F64, 2, a.order());
    let [ones, row_sums] = [both.rows(..1), both.rows(1..)];
    plan.upload_values(vec![1.0; a.order()], ones);
    blas::everywhere(plan, a, ones, row_sums, blas::magnitudes)?;
    let norm = norm_of(&fetch(plan, [row_sums])?[0]);
    plan.free(both);
    Ok(norm)
}

fn transposed_copy(plan: &mut Plan, stored: Region) -> Region {
    let target = plan.allocate(stored.buffer.device, Dtype::F64, stored.width, stored.height);
    let form = Form { is_transposed: true, ..Form::default() };
    plan.run(Unfold { form, stored, first: 0, target, top: 0, left: 0 });
    target
}

/// Some factors, taken as those of the transpose.
pub struct Transposed<'a>(pub &'a mut dyn Factorisation);

impl Factorisation for Transposed<'_> {
    fn factor(_: &mut Plan, _: &BandMatrix, _: &Placement) -> Result<Self, Halt> {
        unreachable!("it only borrows factors")
    }

    fn first_band(&self) -> Region {
        self.0.first_band()
    }

    fn solve(&self, plan: &mut Plan, vectors: &mut Vectors, transposed: bool) -> Result<(), Halt> {
        self.0.solve(plan, vectors, !transposed)
    }

    fn determinant(&self, plan: &mut Plan) -> Result<Determinant, Halt> {
        self.0.determinant(plan)
    }
}
