//! Between C order and Fortran order, where the first index runs fastest.

use crate::buffer::Buffer;
use crate::error::Result;
use bytemuck::Pod;
use rayon::prelude::*;
use rowband_core::internal::array::Array;

/// Rows moved together, so that each cache line of the source is fetched once.
const BAND: usize = 16;

/// Reorders an array that has the right shape but holds its elements in Fortran order.
pub fn from_fortran(array: Array) -> Result<Array> {
    let shape: Vec<usize> = array.shape().iter().copied().filter(|&extent| extent > 1).collect();
    if array.is_empty() || shape.len() < 2 {
        return Ok(array);
    }
    let mut buffer = Buffer::new(array.bytes().len())?;
    match array.dtype().size() {
        1 => reorder::<[u8; 1]>(array.bytes(), &mut buffer, &shape),
        4 => reorder::<[u8; 4]>(array.bytes(), &mut buffer, &shape),
        8 => reorder::<[u8; 8]>(array.bytes(), &mut buffer, &shape),
        _ => reorder::<[u8; 16]>(array.bytes(), &mut buffer, &shape),
    }
    Ok(buffer.into_array(array.dtype(), array.shape()))
}

/// The same array with its axes reversed, whose C order is the Fortran order of `array`.
pub fn transposed(array: &Array) -> Result<Array> {
    from_fortran(array.reshaped(&array.shape().iter().rev().copied().collect::<Vec<_>>()))
}

/// n x m x count as count x n x m.
pub fn last_axis_first(array: &Array) -> Result<Array> {
    rotated(array, array.shape().len().saturating_sub(1))
}

/// The array with its first `axes` moved behind the others.
pub fn rotated(array: &Array, axes: usize) -> Result<Array> {
    let (front, back) = array.shape().split_at(axes);
    let matrix = array.reshaped(&[front.iter().product(), back.iter().product()]);
    Ok(transposed(&matrix)?.reshaped(&[back, front].concat()))
}

fn reorder<T: Pod + Send + Sync>(source: &[u8], target: &mut Buffer, shape: &[usize]) {
    let source: &[T] = bytemuck::cast_slice(source);
    let rows = shape[0];
    let row_length = source.len() / rows;
    let bands = target.values_mut::<T>().par_chunks_mut(BAND * row_length).enumerate();
    bands.for_each(|(band, target)| {
        let height = target.len() / row_length;
        for column in 0..row_length {
            let start = fortran_position(column, &shape[1..]) * rows + band * BAND;
            for (row, &value) in source[start..][..height].iter().enumerate() {
                target[row * row_length + column] = value;
            }
        }
    });
}

/// Where the element at `position` in C order lies in Fortran order.
fn fortran_position(mut position: usize, shape: &[usize]) -> usize {
    let mut reversed = 0;
    for &extent in shape[1..].iter().rev() {
        reversed = reversed * extent + position % extent;
        position /= extent;
    }
    reversed * shape[0] + position
}
