//! A residual with about twenty more bits than `f64` has, from three plain products.
//!
//! A and x are each cut into a high part of few bits and the rest. The product of the high parts is then
//! exact in any order of summing (Ozaki's splitting), and the other two are too small to lose much.

use crate::linalg::blas::gemv;
use crate::linalg::matrix::BandMatrix;
use crate::runtime::Plan;
use rowband_core::internal::accuracy::{exponent, scale};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::kernels::{convert::Convert, product::Product};
use rowband_core::internal::layout::Region;

/// No entry of an equilibrated matrix is larger.
const LARGEST_ENTRY: f64 = 2.0;

/// The offset that cuts values of up to this `norm`, so that a sum of `order` products stays exact.
pub fn offset(norm: f64, order: usize) -> f64 {
    let bits = (f64::MANTISSA_DIGITS - order.next_power_of_two().ilog2()) as i32 / 2;
    let last_place = exponent(norm).unwrap_or(0) + 1 - bits;
    scale(1.5, (last_place + 52).min(f64::MAX_EXP - 3))
}

/// `results` -= x A', over the bands on the device that holds x. The high parts of x are the upper half
/// of `parts`, and the rest is below.
pub fn subtract_product(plan: &mut Plan, a: &BandMatrix, parts: Region, results: Region) {
    let device = parts.buffer.device;
    let [x_high, x_low] = [parts.rows(..results.height), parts.rows(results.height..)];
    let Region { height, width, .. } = a.bands[0].entries();
    let offsets = plan.allocate(device, Dtype::F64, 1, height);
    let room = plan.allocate(device, Dtype::F64, height, width);
    plan.upload_values(vec![offset(LARGEST_ENTRY, width); height], offsets);
    for band in a.bands_on(device) {
        let offsets = offsets.columns(..band.rows.len());
        let part = room.rows(..band.rows.len());
        let exact = plan.allocate(device, Dtype::F64, results.height, band.rows.len());
        let results = results.columns(band.rows.clone());
        plan.run(Convert::high_part(offsets, band.entries(), part));
        gemv(plan, Product::subtract(exact, x_high, part.transposed()));
        plan.run(Convert::sum(exact, results));
        plan.free(exact);
        plan.run(Convert::low_part(offsets, band.entries(), part));
        gemv(plan, Product::subtract(results, x_high, part.transposed()));
        gemv(plan, Product::subtract(results, x_low, band.entries().transposed()));
    }
    plan.free(offsets);
    plan.free(room);
}
