//! The archives of `scipy.sparse.save_npz`, whose members together describe one matrix.

use super::archive::Archive;
use crate::error::{Fault, Result, quoted};
use crate::reading::Reading;
use crate::sparse::{Scatter, complex_values, indices, spans, whole};
use num_complex::Complex64;
use rowband_core::internal::array::Array;

pub(super) fn read(archive: &mut Archive, reading: &mut Reading) -> Result<Array> {
    let Ok(shape) = <[usize; 2]>::try_from(indices(&archive.array("shape", reading)?)?) else {
        return Err(Fault::unsupported("a sparse array must have two dimensions"));
    };
    let format = archive.word("format")?;
    let data = archive.array("data", reading)?;
    let matrix = Scatter::new(shape, data.dtype().is_complex(), data.len(), reading)?;
    let mut entries = Entries { matrix, shape, values: complex_values(&data) };
    let has_rows = archive.has("row");
    let mut member = |name| indices(&archive.array(name, reading)?);
    match (format.as_str(), data.shape()) {
        ("csr", [_]) => entries.add_block_rows(&member("indptr")?, &member("indices")?, [1, 1]),
        ("bsr", &[_, height @ 1..=usize::MAX, width @ 1..=usize::MAX]) => {
            entries.add_block_rows(&member("indptr")?, &member("indices")?, [height, width])
        }
        ("csc", [_]) => entries.add_columns(&member("indptr")?, &member("indices")?),
        ("coo", [_]) if has_rows => entries.add_coordinates(&member("row")?, &member("col")?),
        ("coo", [_]) => {
            let both = member("coords")?;
            let (rows, columns) = both.split_at(both.len() / 2);
            entries.add_coordinates(rows, columns)
        }
        ("dia", &[_, length]) => {
            entries.add_diagonals(&archive.array("offsets", reading)?.to_f64(), length)
        }
        _ => Err(Fault::unsupported(format!(
            "the sparse format {} is unknown, or its data has the wrong shape",
            quoted(format.as_bytes())
        ))),
    }?;
    Ok(entries.matrix.finish(reading).with_precision(data.dtype().precision()))
}

struct Entries {
    matrix: Scatter,
    shape: [usize; 2],
    values: Vec<Complex64>,
}

impl Entries {
    /// Checks that the values make `count` groups of `size`.
    fn expect(&self, count: usize, size: usize) -> Result<()> {
        if count.checked_mul(size) == Some(self.values.len()) {
            return Ok(());
        }
        Err(Fault::invalid("the sparse matrix has unequal numbers of indices and values"))
    }

    fn add_block_rows(
        &mut self,
        starts: &[usize],
        columns: &[usize],
        [height, width]: [usize; 2],
    ) -> Result<()> {
        let size = height * width;
        self.expect(columns.len(), size)?;
        for (block_row, span) in spans(starts, self.shape[0] / height, columns.len())?.enumerate() {
            for block in span {
                for (index, &value) in self.values[block * size..][..size].iter().enumerate() {
                    let column = columns[block].saturating_mul(width).saturating_add(index % width);
                    self.matrix.add([block_row * height + index / width, column], value)?;
                }
            }
        }
        Ok(())
    }

    fn add_columns(&mut self, starts: &[usize], rows: &[usize]) -> Result<()> {
        self.expect(rows.len(), 1)?;
        for (column, span) in spans(starts, self.shape[1], rows.len())?.enumerate() {
            for entry in span {
                self.matrix.add([rows[entry], column], self.values[entry])?;
            }
        }
        Ok(())
    }

    fn add_coordinates(&mut self, rows: &[usize], columns: &[usize]) -> Result<()> {
        self.expect(rows.len(), 1)?;
        self.expect(columns.len(), 1)?;
        for ((&row, &column), &value) in rows.iter().zip(columns).zip(&self.values) {
            self.matrix.add([row, column], value)?;
        }
        Ok(())
    }

    /// `A[j - offsets[k], j] = data[k, j]`. What falls outside the matrix is padding.
    fn add_diagonals(&mut self, offsets: &[f64], length: usize) -> Result<()> {
        self.expect(offsets.len(), length)?;
        for (diagonal, &offset) in offsets.iter().enumerate() {
            if whole(offset.abs()).is_none() {
                return Err(Fault::invalid("the offset of a diagonal is not a whole number"));
            }
            for column in 0..length.min(self.shape[1]) {
                if let Some(row) = whole(column as f64 - offset).filter(|&row| row < self.shape[0])
                {
                    self.matrix.add([row, column], self.values[diagonal * length + column])?;
                }
            }
        }
        Ok(())
    }
}
