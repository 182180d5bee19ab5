//! A matrix as MATLAB and Octave show it: perhaps a common factor such as `1.0e+03 *`, and if it is
//! wide, in parts below lines such as `Columns 1 through 8`.

use super::cells::cells;
use super::lines::Text;
use super::number::{count, is_word};
use super::rows::Rows;
use super::words::{numbers, words};
use crate::error::{Fault, Result, counted};
use crate::options::Delimiter;
use crate::reading::Reading;
use crate::sparse::{Scatter, complex_values};
use rowband_core::internal::array::Array;

pub(super) fn factor(line: &[u8]) -> Option<f64> {
    let line = line.rsplit(|&byte| byte == b'=').next()?.trim_ascii();
    let number = line.strip_suffix(b"*").or(line.strip_prefix(b"Common scale factor is"))?;
    numbers([number.trim_ascii()], "").ok().map(|[factor]| factor)
}

/// The first and the last column of the part below `line`.
fn columns(line: &[u8]) -> Option<[usize; 2]> {
    let line = line.trim_ascii_end();
    match words(line.strip_suffix(b":").unwrap_or(line)).take(5).collect::<Vec<_>>()[..] {
        [b"Columns", first, b"through" | b"and", last] => Some([count(first)?, count(last)?]),
        [b"Column", only] => Some([count(only)?; 2]),
        _ => None,
    }
}

/// The text below any titles, such as `A =` and `2×2 single matrix`.
fn body(text: Text) -> Text {
    const MOST_TITLES: usize = 16;
    let is_title =
        |line| words(line).any(is_word) && factor(line).is_none() && columns(line).is_none();
    let first = text.content().take(MOST_TITLES).find(|line| !is_title(line));
    first.map_or(text, |line| text.starting_at(line))
}

/// Whether the text is such a display, and not also a plain table.
pub(super) fn is_scaled_or_wrapped(text: Text) -> bool {
    let first = body(text).content().next().unwrap_or_default();
    // A lone `Column 1` is a header.
    let is_wrapped = || text.content().filter_map(columns).nth(1).is_some();
    factor(first).is_some() || columns(first).is_some() && is_wrapped()
}

pub(super) fn read(text: Text, reading: &mut Reading) -> Result<Array> {
    let mut body = body(text);
    let first = body.content().next().unwrap_or_default();
    let scale = factor(first).inspect(|scale| {
        reading.notes.push(format!("multiplied by the common factor {scale:e}"));
        body = body.after(first);
    });
    let parts = parts(body, reading)?;
    let shape = [parts[0].shape()[0], parts.iter().map(|part| part.shape()[1]).sum()];
    let is_complex = parts.iter().any(|part| part.dtype().is_complex());
    let mut matrix = Scatter::new(shape, is_complex, shape[0] * shape[1], reading)?;
    let mut left = 0;
    for part in &parts {
        let width = part.shape()[1];
        for (index, value) in complex_values(part).into_iter().enumerate() {
            matrix.add([index / width, left + index % width], value * scale.unwrap_or(1.0))?;
        }
        left += width;
    }
    Ok(matrix.finish(reading))
}

/// One matrix or more, of equal height.
fn parts(body: Text, reading: &Reading) -> Result<Vec<Array>> {
    let Some(first) = body.content().next() else {
        return Err(Fault::invalid("no values follow the common factor"));
    };
    if columns(first).is_none() {
        let shape = [body.content().count(), cells(first, Delimiter::Space).count()];
        return Ok(vec![Rows::read_shape(body, &shape, reading)?]);
    }
    let mut headings = body.content().filter_map(|line| Some((line, columns(line)?))).peekable();
    let mut parts = Vec::new();
    let mut height = None;
    let mut done = 0;
    while let Some((line, [first, last])) = headings.next() {
        if first.checked_sub(1) != Some(done) || last < first {
            let why = format!("this part does not go on from {}", counted(done, "column"));
            return Err(Fault::invalid(why).at(body.place(line)));
        }
        let part = headings.peek().map_or(body, |(next, _)| body.before(next)).after(line);
        let height = *height.get_or_insert_with(|| part.content().count().max(1));
        parts.push(Rows::read_shape(part, &[height, last - done], reading)?);
        done = last;
    }
    Ok(parts)
}
