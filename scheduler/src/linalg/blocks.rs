//! Steps on blocks of any size, as sequences of kernels.

use crate::runtime::Plan;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::kernels::product::Product;
use rowband_core::internal::kernels::substitute::{Substitute, Triangle, WIDEST};
use rowband_core::internal::layout::Region;

/// Kernels that each depend on the one before.
pub type Sequence = Vec<Box<dyn Kernel>>;

/// Where to halve a length: at a power of two, so that blocks stay aligned.
pub fn middle(length: usize) -> usize {
    length.next_power_of_two() / 2
}

/// `rows` = `rows` times the inverse of `triangle`.
pub fn trsm(rows: Region, triangle: Triangle) -> Sequence {
    let width = rows.width;
    if width <= WIDEST {
        return vec![Box::new(Substitute { rows, triangle })];
    }
    let (mut first, mut second) = (0..middle(width), middle(width)..width);
    if triangle.is_lower {
        (first, second) = (second, first);
    }
    // X1 = B1 / T11;  X2 = (B2 - X1 T12) / T22
    let (x1, x2) = (rows.columns(first.clone()), rows.columns(second.clone()));
    let mut sequence = trsm(x1, triangle.part(first.clone()));
    sequence.push(Box::new(Product::subtract(
        x2,
        x1,
        triangle.square.rows(first).columns(second.clone()),
    )));
    sequence.extend(trsm(x2, triangle.part(second)));
    sequence
}

/// Runs independent sequences a step of each at a time, so that they share their barriers.
pub fn run_abreast(plan: &mut Plan, sequences: impl IntoIterator<Item = Sequence>) {
    let mut sequences: Vec<_> = sequences.into_iter().map(Vec::into_iter).collect();
    while !sequences.is_empty() {
        sequences
            .retain_mut(|sequence| sequence.next().map(|kernel| plan.dispatch(kernel)).is_some());
    }
}
