//! CSV, TSV and text between spaces, with or without a line of sizes on top.

use super::cells::{Splitter, cells, filled_cells};
use super::lines::{Line, Text, lines};
use super::number::{Notation, count};
use super::rows::{RowForm, Rows, Skipped};
use super::{advice, dialect, headings, market};
use crate::error::{Fault, Result, counted, quoted};
use crate::options::{Decimal, Delimiter, Expected, Layout, ReadOptions};
use crate::reading::Reading;
use crate::sparse::whole;
use rowband_core::internal::array::Array;

/// Lines that settle the delimiter and the headings.
const SAMPLE: usize = 48;

pub(super) fn read(text: Text, reading: &mut Reading) -> Result<Array> {
    let options = reading.options;
    let sample: Vec<_> = text.content().take(SAMPLE).collect();
    let delimiter =
        options.delimiter.unwrap_or_else(|| dialect::delimiter(&sample, options.decimal));
    let headings::Headings { lines, labels } = headings::find(text, &sample, delimiter, options)?;
    let (above, below) = sample.split_at(lines);
    let size = SizeLine::find(text, below, delimiter, options)?;
    let below = &below[usize::from(size.is_some())..];
    let Some(&first) = below.first() else {
        return Err(Fault::invalid(format!(
            "there is no row of numbers in {}; --delimiter and --skip-lines may help",
            if sample.len() < SAMPLE { "the file" } else { "the first lines" }
        )));
    };
    let body = text.starting_at(first);
    let splitter = dialect::splitter(body, below, delimiter, labels, reading);
    let decimal = options.decimal.map_or_else(|| dialect::decimal(body, splitter, labels), Ok)?;
    let width = match &size {
        Some(size) => size.columns,
        None => width(first, above.last().copied(), splitter).saturating_sub(labels.into()).max(1),
    };
    let allows_pairs = decimal == Decimal::Point && dialect::has_pairs(below, splitter, labels);
    let notation = Notation { decimal, allows_groups: true, allows_pairs };
    let form = RowForm { splitter, notation, labels, width };
    let size_line = size.as_ref().map(|size| size.line);
    let rows = Rows::parse(body, form, |bad| advice::explain(bad, body, form, size_line))?;
    if let Some(size) = size {
        size.check(text, rows.count())?;
    } else if options.layout.is_none() && above.is_empty() && is_coordinates(body, &rows, form)? {
        return market::read_without_banner(text, reading);
    } else {
        headings::doubt_names(text, [above, below], form, rows.count(), reading)?;
    }
    if labels && options.row_labels.is_none() {
        headings::refuse_totals(body, delimiter)?;
    }
    if delimiter == Delimiter::Comma && options.delimiter.is_none() && options.decimal.is_none() {
        reading.notes.extend(dialect::doubt_two_columns(body)?);
    }
    for line in above {
        reading.notes.push(format!("skipped line {}, {}", text.line_number(line), quoted(line)));
    }
    let mut skipped = rows.skipped();
    let count_above = |kind| text.above(first).filter(|line| Line::of(line) == kind).count();
    skipped.comments += count_above(Line::Comment);
    skipped.blank_lines += count_above(Line::Blank);
    mention(&skipped, form, &mut reading.notes);
    rows.into_array(reading)
}

/// The cells in a row. A trailing separator makes none, unless the header has a name for it.
fn width(first: &[u8], header: Option<&[u8]>, splitter: Splitter) -> usize {
    let named = header.map_or(0, |header| filled_cells(header, splitter).len());
    filled_cells(first, splitter).len().max(named.min(cells(first, splitter).count()))
}

/// The first line of the sized form.
struct SizeLine<'a> {
    line: &'a [u8],
    columns: usize,
    rows: usize,
}

impl<'a> SizeLine<'a> {
    fn find(
        text: Text,
        sample: &[&'a [u8]],
        delimiter: Delimiter,
        options: &ReadOptions,
    ) -> Result<Option<Self>> {
        let [line, below @ ..] = sample else { return Ok(None) };
        let size = match filled_cells(line, delimiter)[..] {
            [columns, rows] => count(columns).zip(count(rows)),
            _ => None,
        };
        let size = size.map(|(columns, rows)| Self { line, columns, rows });
        match options.layout {
            Some(Layout::Sized) if size.is_none() => {
                let why = "the sized form starts with the counts of columns and rows";
                Err(Fault::invalid(why).at(text.place(line)))
            }
            Some(Layout::Sized) => Ok(size),
            Some(_) => Ok(None),
            None => Ok(size.filter(|size| match (size.columns, below) {
                // `2 1` above one row is also a matrix of order two.
                (2, [_]) => size.rows == 1 && options.expected == Expected::Augmented,
                (0..=2, _) | (_, []) => false,
                (columns, [first, ..]) => {
                    let width = filled_cells(first, delimiter).len();
                    width > 2 && (width == columns || columns == size.rows.saturating_add(1))
                }
            })),
        }
    }

    fn check(&self, text: Text, found: usize) -> Result<()> {
        if found == self.rows {
            return Ok(());
        }
        let columns = counted(self.columns, "column");
        let rows = counted(self.rows, "row");
        let why = format!("this line promises {columns} and {rows}, but there are {found} rows");
        Err(Fault::invalid(why).at(text.place(self.line)))
    }
}

/// Whether the table is a square coordinate file that has lost its banner: `n n entries`, then
/// exactly that many lines, each starting with two indices from 1 to n.
fn is_coordinates(body: Text, rows: &Rows, form: RowForm) -> Result<bool> {
    /// Fewer lines may fit that pattern by chance.
    const CONVINCING: usize = 8;
    let first = lines(body.rest).next().unwrap_or_default();
    if form.width != 3 || !matches!(form.splitter.delimiter, Delimiter::Space | Delimiter::Tab) {
        return Ok(false);
    }
    let size: Vec<_> = cells(first, form.splitter).map(count).collect();
    let [Some(order @ 2..), Some(columns), Some(entries)] = size[..] else { return Ok(false) };
    let is_index = |&value: &f64| whole(value).is_some_and(|index| (1..=order).contains(&index));
    let fits = order == columns
        && entries >= order
        && entries == rows.count() - 1
        && rows.iter().skip(1).all(|row| row[..2].iter().all(is_index));
    if fits && entries < CONVINCING {
        let why = "this line may be a row, or the size of a list of coordinates; \
                   settle it with --layout table or --layout coordinate";
        return Err(Fault::ambiguous(why).at(body.place(first)));
    }
    Ok(fits)
}

fn mention(skipped: &Skipped, form: RowForm, notes: &mut Vec<String>) {
    let passed_over: Vec<String> = [
        (form.labels, "the row labels in the first column".into()),
        (skipped.comments > 0, counted(skipped.comments, "comment")),
        (skipped.blank_lines > 0, counted(skipped.blank_lines, "blank line")),
        (skipped.trailing_separators, "separators at the ends of rows".into()),
        (skipped.thousands_separators, "separators between thousands".into()),
    ]
    .into_iter()
    .filter_map(|(applies, what)| applies.then_some(what))
    .collect();
    if !passed_over.is_empty() {
        notes.push(format!("skipped {}", passed_over.join(", ")));
    }
    if form.notation.decimal == Decimal::Comma {
        notes.push("read commas as decimal marks".into());
    }
}
