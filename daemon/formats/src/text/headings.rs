//! Finds the titles, the header and the row labels around a table's numbers.
//!
//! A line is skipped only if it cannot be a row with a mistake in it. Any other stays, and the
//! parser then refuses its first bad cell.

use super::lines::{Text, cells, filled_cells};
use super::number::{Numbers, count, is_word};
use crate::error::{Fault, Result, quoted};
use crate::options::{Decimal, Delimiter, ReadOptions};

/// What surrounds the numbers.
pub(super) struct Headings {
    /// How many lines of the sample lie above the first row.
    pub lines: usize,
    /// Whether the first column names the rows.
    pub labels: bool,
}

type Row<'a> = Vec<&'a [u8]>;

pub(super) fn find(
    text: Text,
    sample: &[&[u8]],
    delimiter: Delimiter,
    options: &ReadOptions,
) -> Result<Headings> {
    let rows: Vec<Row> = sample.iter().map(|line| filled_cells(line, delimiter)).collect();
    let typical = rows.iter().rev().find(|row| row.last().is_some_and(|cell| is_number(cell)));
    let typical = typical.map_or(&[][..], Vec::as_slice);
    let mut lines = usize::from(options.header == Some(true));
    if options.header != Some(false) {
        lines += rows.iter().skip(lines).take_while(|row| is_heading(row, typical)).count();
    }
    if let (None, [first, below @ ..]) = (options.header, &rows[lines..]) {
        if numbers_columns_beside_labels(first, below) {
            lines += 1;
        } else if lines == 0 && may_number_columns(first, below) {
            let why = "this row may be data, or the column numbers that pandas writes; \
                       settle it with --header yes or --header no";
            return Err(Fault::ambiguous(why).at(text.place(sample[0])));
        }
    }
    let (above, body) = rows.split_at(lines);
    let labels = match options.row_labels {
        Some(labels) => labels,
        None => has_labels(above, body).map_err(|fault| fault.at(text.place(sample[lines - 1])))?,
    };
    Ok(Headings { lines, labels })
}

/// A spreadsheet's last row of sums would pass for one more labelled row.
pub(super) fn refuse_totals(body: Text, delimiter: Delimiter) -> Result<()> {
    const NAMES: [&str; 4] = ["total", "totals", "grand total", "sum"];
    let line = body.content().last().unwrap_or_default();
    match cells(line, delimiter).next().filter(|label| is_one_of(label, &NAMES)) {
        None => Ok(()),
        Some(label) => Err(Fault::ambiguous(format!(
            "the row {} may be data or sums; remove it, or keep it with --row-labels yes",
            quoted(label)
        ))
        .at(body.place(line))),
    }
}

fn is_one_of(cell: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| cell.eq_ignore_ascii_case(name.as_bytes()))
}

fn is_number(cell: &[u8]) -> bool {
    [Decimal::Point, Decimal::Comma].into_iter().any(|mark| Numbers::lenient(mark).accepts(cell))
}

/// Whether `row` is a title or a header, in a table whose rows are like `typical`.
fn is_heading(row: &[&[u8]], typical: &[&[u8]]) -> bool {
    let starts_with_word = |row: &[&[u8]]| row.first().is_some_and(|cell| is_word(cell));
    if !row.iter().any(|cell| is_word(cell)) {
        // A rule, such as `-----`.
        return row.iter().all(|cell| cell.len() > 2 && cell.iter().all(|b| b"-=_*".contains(b)));
    }
    let has_digit = |cell: &[u8]| cell.iter().any(u8::is_ascii_digit);
    let values = row.iter().filter(|cell| is_number(cell) || has_digit(cell) && !is_word(cell));
    let values = values.count();
    if values == 0 {
        return true;
    }
    // What is left holds words and numbers, such as `Stiffness at step 3` or `Date,2024-05-01`.
    let is_labelled = starts_with_word(typical);
    let width = typical.len() - usize::from(is_labelled);
    let is_short_row = is_labelled && row[1..].iter().all(|cell| is_number(cell));
    starts_with_word(row) && row.len() != typical.len() && values < width && !is_short_row
}

/// Whether `cells` are 0, 1, 2, ... or 1, 2, 3, ...
fn counts_up<'a>(cells: impl IntoIterator<Item = &'a [u8]>) -> bool {
    let mut counts = cells.into_iter().map(count);
    let Some(Some(first @ (0 | 1))) = counts.next() else { return false };
    counts.zip(first + 1..).all(|(found, expected)| found == Some(expected))
}

fn first_column<'a>(rows: &[Row<'a>]) -> impl Iterator<Item = &'a [u8]> {
    rows.iter().map(|row| row.first().copied().unwrap_or_default())
}

/// `,0,1,2` above labelled rows, as pandas writes by default.
fn numbers_columns_beside_labels(first: &[&[u8]], below: &[Row]) -> bool {
    matches!(first, [[], numbers @ ..] if counts_up(numbers.iter().copied()))
        && !below.is_empty()
        && (counts_up(first_column(below)) || first_column(below).all(is_word))
}

/// `0,1,2` above rows that all have decimal points, as pandas writes without its index.
fn may_number_columns(first: &[&[u8]], below: &[Row]) -> bool {
    matches!(first, [b"0", _, ..])
        && counts_up(first.iter().copied())
        && below.len() > 1
        && below.iter().flatten().all(|cell| cell.contains(&b'.') || cell.contains(&b'e'))
}

fn has_labels(above: &[Row], body: &[Row]) -> Result<bool> {
    const INDEX_NAMES: [&str; 7] = ["id", "idx", "index", "row", "no", "no.", "unnamed: 0"];
    let Some(width @ 2..) = body.first().map(Vec::len) else { return Ok(false) };
    // One row that starts with a word is more likely a mistake, unless a header vouches for it.
    if first_column(body).all(is_word) && above.len() + body.len() > 1 {
        return Ok(true);
    }
    let Some(header) = above.last() else { return Ok(false) };
    let mut headers = above.iter().filter(|row| row.len() == width);
    if header.len() == width && headers.all(|row| row[0].is_empty()) {
        return Ok(header[1..].iter().all(|name| !name.is_empty()));
    }
    // R leaves the column of row numbers without a name, but so does a title of that many words.
    let is_unnamed = header.len() + 1 == width;
    let name = header.first().copied().unwrap_or_default();
    let is_index = is_one_of(name, &INDEX_NAMES);
    if (is_unnamed || is_index) && body.len() > 1 && counts_up(first_column(body)) {
        return Err(Fault::ambiguous(format!(
            "the first column below {} counts the rows, and may be labels or data; \
             settle it with --row-labels yes or --row-labels no",
            quoted(name)
        )));
    }
    Ok(false)
}
