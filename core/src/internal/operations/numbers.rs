//! What the operations on arrays of numbers share.

use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::operation::{BadInput, Recorder};
use crate::internal::{element::Real, layout::Region, random::Random};
use alloc::{format, vec::Vec};
use core::ops::Range;

/// The inputs of an operation that takes exactly `N`.
pub fn exactly<'a, const N: usize>(
    name: &str,
    inputs: &'a [Array],
) -> Result<&'a [Array; N], BadInput> {
    let noun = if N == 1 { "input" } else { "inputs" };
    let wrong = |_| BadInput(format!("{name} takes {N} {noun}, not {}", inputs.len()));
    inputs.try_into().map_err(wrong)
}

/// The precision that `inputs` meet in: `f32` if all are, and otherwise `f64`.
pub fn precision(inputs: &[Array]) -> Dtype {
    let is_single = inputs.iter().all(|input| input.dtype().part() == Dtype::F32);
    if is_single { Dtype::F32 } else { Dtype::F64 }
}

/// Real inputs of one shape, in one precision. A column, a row and a vector count as one shape.
pub fn alike(name: &str, inputs: &[Array]) -> Result<Vec<Array>, BadInput> {
    let extents = |array: &Array| -> Vec<_> {
        array.shape().iter().copied().filter(|&extent| extent != 1).collect()
    };
    if inputs.iter().any(|input| input.dtype().is_complex()) {
        return Err(BadInput(format!("{name} takes real numbers, not complex ones")));
    }
    if let Some(odd) = inputs.iter().find(|input| extents(input) != extents(&inputs[0])) {
        let first = inputs[0].shape();
        let odd = odd.shape();
        return Err(BadInput(format!(
            "{name} takes inputs of one shape, not {first:?} and {odd:?}"
        )));
    }
    Ok(inputs.iter().map(|input| input.with_precision(precision(inputs))).collect())
}

/// Whether `device` computes in the precision of `dtype`.
pub fn computes_in(device: &DeviceInfo, dtype: Dtype) -> bool {
    device.has_f64 || dtype.part() == Dtype::F32
}

/// Puts some elements of each array on the device, as a column.
pub fn upload_each(
    recorder: &mut dyn Recorder,
    arrays: &[Array],
    range: Range<usize>,
) -> Vec<Region> {
    arrays.iter().map(|array| recorder.upload_rows(array, range.clone(), 1)).collect()
}

/// Some squares of `f32`s, uniform in [-0.5, 0.5).
pub fn squares(count: usize, side: usize, seed: u64) -> Vec<Array> {
    let mut random = Random::new(seed);
    let square =
        |_| Array::new(&[side, side], (0..side * side).map(|_| random.centred() as f32).collect());
    (0..count).map(square).collect()
}

/// The lesser of two values, or NaN if either is.
pub fn least<T: Real>(a: T, b: T) -> T {
    if a < b || a.into().is_nan() { a } else { b }
}

/// The greater of two values, or NaN if either is.
pub fn greatest<T: Real>(a: T, b: T) -> T {
    if a > b || a.into().is_nan() { a } else { b }
}
