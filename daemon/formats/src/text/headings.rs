//! Finds the titles, the header and the row labels around a table's numbers.
//!
//! A line is skipped only if it cannot be a row with a mistake in it. Any other stays, and the
//! parser then refuses its first bad cell.

use super::cells::{cells, filled_cells};
use super::lines::Text;
use super::number::{Numbers, count, is_word};
use super::rows::RowForm;
use crate::error::{Fault, Result, quoted};
use crate::options::{Decimal, Delimiter, Expected, ReadOptions};
use crate::reading::Reading;

/// What surrounds the numbers.
pub(super) struct Headings {
    /// How many lines of the sample lie above the first row.
    pub lines: usize,
    /// Whether the first column names the rows.
    pub labels: bool,
}

const COUNTS_ROWS: &str = "the first column counts the rows, and may be labels or data; \
                           settle it with --row-labels yes or --row-labels no";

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
    // The flags may be meant for A alone. A column has no labels to spare, and one that is exactly
    // as long as A has no header, unless that is the `0` of pandas.
    let is_column = typical.len() == 1;
    let is_bare = || {
        is_column
            && matches!(rows[0][..], [cell] if cell != b"0" && is_number(cell))
            && options.expected == Expected::Rows(text.content().count())
    };
    let mut lines = usize::from(options.header == Some(true) && !is_bare());
    if options.header != Some(false) {
        lines += rows.iter().skip(lines).take_while(|row| is_heading(row, typical)).count();
        let from_r = lines_above_r_rows(text, sample, delimiter);
        if let Some(lines) = from_r.filter(|found| found.abs_diff(lines) <= 1) {
            return Ok(Headings { lines, labels: options.row_labels.unwrap_or(true) });
        }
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
        Some(labels) => labels && !is_column,
        None => has_labels(above, body).map_err(|fault| fault.at(text.place(sample[lines - 1])))?,
    };
    Ok(Headings { lines, labels })
}

/// R quotes the names of rows and columns, and no number. Above the names of the rows, its header
/// has `""` or nothing. The names themselves may be numbers, or empty.
fn lines_above_r_rows(text: Text, sample: &[&[u8]], delimiter: Delimiter) -> Option<usize> {
    let start = sample.iter().rposition(|line| !is_r_row(line, delimiter)).map_or(0, |at| at + 1);
    let first = sample.get(start)?;
    let header = line_above(text, first)?;
    let has_corner = header.starts_with(b"\"\"");
    let names = cells(header, delimiter).count();
    let width = cells(first, delimiter).count();
    let fits = names + 1 == width || has_corner && names == width;
    (header.starts_with(b"\"") && fits).then_some(start)
}

/// Whether only the first of several cells is quoted, and not for being a number with a comma.
fn is_r_row(line: &[u8], delimiter: Delimiter) -> bool {
    let is_name = |cell: &[u8]| !cell.contains(&b',') || is_word(cell);
    line.starts_with(b"\"")
        && memchr::memchr_iter(b'"', line).count() == 2
        && matches!(filled_cells(line, delimiter)[..], [name, _, ..] if is_name(name))
}

/// The nearest line above that is not empty. It may be a header whose names all are.
fn line_above<'a>(text: Text<'a>, line: &[u8]) -> Option<&'a [u8]> {
    text.above(line).filter(|line| !line.trim_ascii().is_empty()).last()
}

/// Doubts a first row or column of numbers that may be names as well as data. pandas writes such
/// when it is told to leave out only its index or only its header, and R when a column has no name.
pub(super) fn doubt_names(
    text: Text,
    [above, body]: [&[&[u8]]; 2],
    form: RowForm,
    height: usize,
    reading: &mut Reading,
) -> Result<()> {
    /// A shorter column that counts from one is likely to be data.
    const LONG: usize = 4;
    let RowForm { splitter, width, labels, .. } = form;
    let options = reading.options;
    let shape = [height, width];
    let rows: Vec<Row> = body.iter().map(|line| filled_cells(line, splitter)).collect();
    let counts_rows = counts_up(first_column(&rows));
    let is_quoted = body.iter().all(|line| is_r_row(line, splitter.delimiter));
    if labels {
        let may_be_data = !counts_rows && !is_quoted && first_column(&rows).all(is_number);
        if options.row_labels.is_none() && may_be_data {
            let why = "the first column has no name, and may be labels or data; \
                       settle it with --row-labels yes or --row-labels no";
            reading.doubt(shape, [height, width + 1], why)?;
        }
        return Ok(());
    }
    let is_header = |line: &&[u8]| filled_cells(line, splitter).len() == width;
    let has_corner = |line: &[u8]| cells(line, splitter).next() == Some(b"");
    let [first, below @ ..] = &rows[..] else { return Ok(()) };
    if below.is_empty() || above.iter().any(|line| is_header(line) && !has_corner(line)) {
        return Ok(());
    }
    let from_zero = first[0] == b"0";
    // Many a vector starts with a zero.
    let is_telling = width > 1 || matches!(options.expected, Expected::Rows(_)) || are_reals(below);
    if options.header.is_none() && from_zero && is_telling && counts_up(first.iter().copied()) {
        let why = "the first row counts the columns, and may be a header or data; \
                   settle it with --header yes or --header no";
        reading.doubt(shape, [height - 1, width], why)?;
    }
    let is_telling = from_zero
        || is_quoted
        || height >= LONG
        || line_above(text, body[0]).is_some_and(has_corner);
    if options.row_labels.is_none() && width > 1 && is_telling && counts_rows {
        reading.doubt(shape, [height, width - 1], COUNTS_ROWS)?;
    }
    Ok(())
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
        && are_reals(below)
}

fn are_reals(rows: &[Row]) -> bool {
    rows.iter().flatten().all(|cell| cell.contains(&b'.') || cell.contains(&b'e'))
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
        return Err(Fault::ambiguous(COUNTS_ROWS));
    }
    Ok(false)
}
