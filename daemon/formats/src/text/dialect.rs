//! Works out the delimiter of a table, its decimal mark, and how it writes complex numbers.

use super::cells::{Splitter, cells, filled_cells};
use super::lines::Text;
use super::number::Numbers;
use super::words::words;
use crate::error::{Fault, Result, quoted};
use crate::options::{Decimal, Delimiter};
use crate::reading::Reading;
use memchr::{memchr, memchr2};
use std::cmp::Reverse;

/// The delimiter that turns the most lines of `sample` into rows of numbers, and then that finds
/// the most numbers. Spaces lose a tie, as they would hide an empty cell between tabs.
pub(super) fn delimiter(sample: &[&[u8]], decimal: Option<Decimal>) -> Delimiter {
    const ENOUGH_CELLS: usize = 32;
    let mut readers = [Decimal::Point, Decimal::Comma].map(Numbers::lenient);
    let score = |&delimiter: &Delimiter| {
        let mut rows = 0;
        let mut numbers = 0;
        for line in sample {
            let mut found = 0;
            let mut is_row = true;
            for (index, cell) in cells(line, delimiter).take(ENOUGH_CELLS).enumerate() {
                if readers.iter_mut().any(|reader| reader.accepts(cell)) {
                    found += 1;
                } else if index > 0 && !cell.is_empty() {
                    is_row = false;
                }
            }
            // A lone number is a row under any delimiter, and says nothing for one.
            rows += usize::from(is_row && found > 1);
            numbers += found;
        }
        Reverse((rows, numbers))
    };
    let occurs = |delimiter: Delimiter| {
        let splits = |line: &&[u8]| cells(line, delimiter).nth(1).is_some();
        delimiter == Delimiter::Space || sample.iter().any(splits)
    };
    let is_decimal_mark = |found| found == Delimiter::Comma && decimal == Some(Decimal::Comma);
    let all = [Delimiter::Semicolon, Delimiter::Tab, Delimiter::Comma, Delimiter::Space];
    let candidates = all.into_iter().filter(|&found| occurs(found) && !is_decimal_mark(found));
    candidates.min_by_key(score).unwrap_or(Delimiter::Space)
}

/// Decides whether `4 +2j` is one cell, given a `sample` of the rows of `body`.
///
/// It is not if that makes the rows ragged, as in `0 -1j` above `1j 0`. Failing that, the expected
/// shape may tell. Failing that too, it is one if it has a plus, which a cell seldom starts with,
/// or if every cell is of the form `4 -2j`.
pub(super) fn splitter(
    body: Text,
    sample: &[&[u8]],
    delimiter: Delimiter,
    labels: bool,
    reading: &mut Reading,
) -> Splitter {
    let apart = Splitter::from(delimiter);
    let joined = Splitter { delimiter: Delimiter::Space, joins_parts: true };
    let has_units = sample.iter().any(|line| line.iter().any(|byte| b"ijIJ".contains(byte)));
    if !matches!(delimiter, Delimiter::Space | Delimiter::Tab) || !has_units {
        return apart;
    }
    let all = sample.iter().flat_map(|line| cells(line, joined).skip(labels.into()));
    let sums: Vec<_> = all.filter(|sum| cells(sum, apart).nth(1).is_some()).collect();
    let [joined_width, apart_width] = [joined, apart].map(|splitter| {
        let mut widths = sample.iter().map(|line| filled_cells(line, splitter).len());
        let first = widths.next().filter(|&first| widths.all(|width| width == first))?;
        first.checked_sub(labels.into())
    });
    let signs: Vec<u8> = sums.iter().filter_map(|sum| Some(words(sum).nth(1)?[0])).collect();
    let are_signed = signs.iter().all(|sign| b"+-".contains(sign));
    let joins = match (reading.options.spaced_complex, &sums[..], joined_width, apart_width) {
        (Some(joins), ..) => joins,
        (_, [], ..) | (_, _, None, _) => false,
        (_, _, _, None) => are_signed,
        (None, [example, ..], Some(joined_width), Some(apart_width)) => {
            let rows = body.content().count();
            let fits = |width| reading.options.expected.allows([rows, width]);
            let has_plus = signs.contains(&b'+');
            let are_pairs =
                are_signed && delimiter == Delimiter::Space && apart_width == 2 * joined_width;
            let shape_tells = fits(joined_width) != fits(apart_width);
            let joins = if shape_tells { fits(joined_width) } else { has_plus || are_pairs };
            let (taken, other) = if joins { ("one number", "no") } else { ("two cells", "yes") };
            let is_sure = shape_tells || has_plus;
            let remarks = if is_sure { &mut reading.notes } else { &mut reading.warnings };
            let example = quoted(example);
            remarks
                .push(format!("read {example} as {taken}; if not, use --spaced-complex {other}"));
            joins
        }
    };
    if joins { joined } else { apart }
}

/// Whether every value is in brackets, so that `(4,2)` is hardly a negative amount.
pub(super) fn has_pairs(sample: &[&[u8]], splitter: Splitter, labels: bool) -> bool {
    let mut values = sample.iter().flat_map(|line| cells(line, splitter).skip(labels.into()));
    values.all(|cell| matches!(cell, [] | [b'(', ..]))
}

/// `1,5` above `2,25` is two columns, or one with decimal commas. A fraction such as the `05` of
/// `1,05` makes that a real doubt. Without one, the user is only told, unless the table is square.
pub(super) fn doubt_two_columns(body: Text) -> Result<Option<String>> {
    let mut rows = 0;
    let mut padded = None;
    for line in body.content() {
        let unsigned = line.trim_ascii().strip_prefix(b"-").unwrap_or(line.trim_ascii());
        let Some((whole, fraction)) = memchr(b',', unsigned).map(|at| unsigned.split_at(at)) else {
            return Ok(None);
        };
        if fraction.len() < 2 || !whole.iter().chain(&fraction[1..]).all(u8::is_ascii_digit) {
            return Ok(None);
        }
        padded = padded.or(matches!(fraction, [_, b'0', _, ..]).then_some(line));
        rows += 1;
    }
    let Some(line) = padded else {
        let note = "read two columns; for one with decimal commas, use --decimal comma";
        return Ok((rows != 2).then(|| note.into()));
    };
    let why = format!(
        "{} may be two cells or one number; settle it with --delimiter comma or --decimal comma",
        quoted(line)
    );
    Err(Fault::ambiguous(why).at(body.place(line)))
}

/// The mark that the first cell with only one reading uses. `1,234` and `1.234` have two.
pub(super) fn decimal(body: Text, splitter: Splitter, labels: bool) -> Result<Decimal> {
    let delimiter = splitter.delimiter;
    let may_be_comma = match delimiter {
        Delimiter::Semicolon => memchr2(b',', b'.', body.rest),
        Delimiter::Comma => memchr(b'"', body.rest),
        Delimiter::Tab | Delimiter::Space => memchr(b',', body.rest),
    };
    if may_be_comma.is_none() {
        return Ok(Decimal::Point);
    }
    let [mut point, mut comma] = [Decimal::Point, Decimal::Comma].map(Numbers::lenient);
    let mut doubtful_point = None;
    let mut doubtful_comma = None;
    for line in body.content() {
        let values = cells(line, splitter).enumerate().skip(labels.into());
        for (index, cell) in values.filter(|(_, cell)| memchr2(b',', b'.', cell).is_some()) {
            let doubtful = match (point.accepts(cell), comma.accepts(cell)) {
                (true, false) => return Ok(Decimal::Point),
                (false, true) => return Ok(Decimal::Comma),
                (false, false) => continue,
                (true, true) if cell.contains(&b',') => &mut doubtful_comma,
                (true, true) => &mut doubtful_point,
            };
            doubtful.get_or_insert((line, index, cell));
        }
    }
    // Semicolons are the custom where the comma is the decimal mark.
    let (custom, against_custom) = match delimiter {
        Delimiter::Semicolon if doubtful_comma.is_some() => (Decimal::Comma, doubtful_point),
        Delimiter::Semicolon => (Decimal::Point, doubtful_point),
        _ => (Decimal::Point, doubtful_comma),
    };
    let Some((line, index, cell)) = against_custom else { return Ok(custom) };
    let why = format!(
        "the mark in {} may start a fraction or group thousands; \
         settle it with --decimal point or --decimal comma",
        quoted(cell)
    );
    Err(Fault::ambiguous(why).at(body.cell_place(line, index)))
}
