//! Cuts a line into cells. Quotes, brackets and the sign within a complex number hold one together.

use super::lines::without_remark;
use super::number::{is_imaginary, without_unit};
use crate::options::Delimiter;
use memchr::{memchr, memchr2};
use std::iter;

/// Where a line is cut.
#[derive(Clone, Copy)]
pub(super) struct Splitter {
    pub delimiter: Delimiter,
    /// Whether `4 +2j` or `4 2j` between spaces is one cell. `4 + 2j` always is.
    pub joins_parts: bool,
}

impl From<Delimiter> for Splitter {
    fn from(delimiter: Delimiter) -> Self {
        Self { delimiter, joins_parts: false }
    }
}

/// The cells of a line, without their quotes and the spaces around them.
pub(super) fn cells(line: &[u8], splitter: impl Into<Splitter>) -> impl Iterator<Item = &[u8]> {
    let Splitter { delimiter, joins_parts } = splitter.into();
    let mut rest = Some(without_remark(line));
    iter::from_fn(move || {
        let mut text = rest?;
        let length = if delimiter == Delimiter::Space {
            text = Some(text.trim_ascii_start()).filter(|text| !text.is_empty())?;
            spaced_length(text, joins_parts)
        } else {
            let start = enclosed_length(text);
            memchr(delimiter.byte(), &text[start..]).map_or(text.len(), |length| start + length)
        };
        rest = text.get(length + 1..);
        Some(match text[..length].trim_ascii() {
            [b'"', inside @ .., b'"'] | [b'\'', inside @ .., b'\''] => inside.trim_ascii(),
            cell => cell,
        })
    })
}

/// The cells of a line, without the empty ones that trailing separators leave.
pub(super) fn filled_cells(line: &[u8], splitter: impl Into<Splitter>) -> Vec<&[u8]> {
    let mut cells: Vec<_> = cells(line, splitter).collect();
    while cells.pop_if(|cell| cell.is_empty()).is_some() {}
    cells
}

/// The length of the first word, and of the imaginary part that may follow it.
fn spaced_length(text: &[u8], joins_parts: bool) -> usize {
    let real = word(text);
    let next = text[real.len()..].trim_ascii_start();
    let rest = match (real, next) {
        ([_, .., b'+' | b'-'], _) => next,
        (_, [b'+' | b'-', b' ', rest @ ..]) => rest.trim_ascii_start(),
        _ if joins_parts => next,
        _ => return real.len(),
    };
    let imaginary = word(rest);
    let is_real = matches!(real, [b'0'..=b'9' | b'+' | b'-' | b'.', ..]);
    match is_real && without_unit(real).is_none() && is_imaginary(imaginary) {
        true => text.len() - rest.len() + imaginary.len(),
        false => real.len(),
    }
}

fn word(text: &[u8]) -> &[u8] {
    let start = enclosed_length(text);
    &text[..memchr2(b' ', b'\t', &text[start..]).map_or(text.len(), |length| start + length)]
}

/// The length of the quotes or brackets that `text` starts with. `""` is a quote within quotes.
fn enclosed_length(text: &[u8]) -> usize {
    /// Two numbers of quadruple precision, with Fortran's padding.
    const LONGEST_PAIR: usize = 128;
    let mut end = text.iter().take_while(|&&byte| byte == b' ').count();
    if text.get(end) == Some(&b'(') {
        return end + text[end..].iter().take(LONGEST_PAIR).position(|&b| b == b')').unwrap_or(0);
    }
    while let [b'"', rest @ ..] = &text[end..]
        && let Some(length) = memchr(b'"', rest)
    {
        end += length + 2;
    }
    end
}
