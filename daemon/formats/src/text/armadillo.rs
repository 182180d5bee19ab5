//! Armadillo's text: a line with the type, one with the sizes, then the rows, slice after slice.

use super::lines::Text;
use super::number::count;
use super::rows::Rows;
use super::words::words;
use crate::error::{Fault, Result};
use crate::reading::Reading;
use rowband_core::internal::array::Array;

pub(super) fn is_saved(text: Text) -> bool {
    let first = text.content().next().unwrap_or_default().trim_ascii_start();
    first.starts_with(b"ARMA_MAT_TXT_") || first.starts_with(b"ARMA_CUB_TXT_")
}

pub(super) fn read(text: Text, reading: &Reading) -> Result<Array> {
    let line = text.content().take(2).last().unwrap_or_default();
    let shape = match words(line).map(count).collect::<Vec<_>>()[..] {
        [Some(rows), Some(columns)] => vec![rows, columns],
        [Some(rows), Some(columns), Some(slices)] => vec![slices, rows, columns],
        _ => {
            let why = "Armadillo's second line has the counts of rows, columns and any slices";
            return Err(Fault::invalid(why).at(text.place(line)));
        }
    };
    Rows::read_shape(text.after(line), &shape, reading)
}
