//! What the operations on lists of points share.

use crate::internal::array::Array;
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::BadInput;
use crate::internal::with_real;
use alloc::{format, vec::Vec};

/// The most sources that one dispatch sums over, since a software driver cuts long loops short.
const SOURCES_IN_A_DISPATCH: usize = 4096;

/// Checks that `array` is a real, finite table with these columns, and counts its rows.
pub fn count_rows(array: &Array, name: &str, columns: &[&str]) -> Result<usize, BadInput> {
    let rows = match *array.shape() {
        [rows, width] if width == columns.len() => rows,
        [width] if width == columns.len() => 1,
        ref shape => {
            let count = columns.len();
            let names = columns.join(", ");
            let why = format!("{name} must have {count} columns ({names}), not shape {shape:?}");
            return Err(BadInput(why));
        }
    };
    finite_values(array, name, columns.len()).map(|_| rows)
}

/// The values of `array`, which is seen as rows of `width`, if all are real and finite.
pub fn finite_values(array: &Array, name: &str, width: usize) -> Result<Vec<f64>, BadInput> {
    if array.dtype().is_complex() {
        return Err(BadInput(format!("{name} must be real, not complex")));
    }
    let values = array.to_f64();
    match values.iter().position(|value| !value.is_finite()) {
        Some(at) => Err(BadInput(format!("row {} of {name} holds {}", at / width + 1, values[at]))),
        None => Ok(values),
    }
}

/// Cuts the rows of `sources` into those of each dispatch.
pub fn slices(sources: Region) -> impl Iterator<Item = Region> {
    let slice = move |top| sources.rows(top..sources.height.min(top + SOURCES_IN_A_DISPATCH));
    (0..sources.height).step_by(SOURCES_IN_A_DISPATCH).map(slice)
}

/// The rows of a real region, widened.
pub fn read_rows<const WIDTH: usize>(memory: &dyn Memory, region: Region) -> Vec<[f64; WIDTH]> {
    fn widen(value: impl Into<f64>) -> f64 {
        value.into()
    }
    with_real!(region.dtype, T => {
        let view = memory.view::<T>(region);
        let row = |row| core::array::from_fn(|column| widen(view.get(row, column)));
        (0..region.height).map(row).collect()
    })
}
