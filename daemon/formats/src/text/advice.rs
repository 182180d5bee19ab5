//! What to tell the user about text that is no table. Advice must never lead to a loss of data.

use super::cells::cells;
use super::lines::{Text, lines};
use super::number::{Refusal, is_missing, is_word};
use super::rows::{BadRow, Flaw, RowForm};
use crate::error::{Fault, Result};
use crate::options::{Decimal, Delimiter};

pub(crate) const R_DATA: &str = "R's own format, .rds or .RData; save the matrix with write.csv";

/// Refuses formats whose lines could pass for titles above a table.
pub(super) fn refuse_foreign(text: Text) -> Result<()> {
    let what = match lines(text.rest).take(5).map(<[u8]>::trim_ascii).collect::<Vec<_>>()[..] {
        // The oldest version of R that can read it is the fourth line.
        [b"A", b"2" | b"3", _, b"131840" | b"197888", ..] | [b"RDA2" | b"RDA3", b"A", ..] => R_DATA,
        [_, _, kind, [b'(', ..], ..] if is_boeing_type(&kind[..kind.len().min(4)]) => {
            "a Harwell-Boeing or Rutherford-Boeing file; convert it to Matrix Market, \
             as with SciPy's hb_read and mmwrite"
        }
        _ => return Ok(()),
    };
    Err(Fault::unsupported(format!("this is {what}")))
}

/// A letter each for the field, the symmetry and the assembly, as in `RUA`.
fn is_boeing_type(start: &[u8]) -> bool {
    let choices: [&[u8]; 4] = [b"RCPIQ", b"SUHZR", b"AE", b" \t"];
    let is_among = |(letter, choice): (&u8, &[u8])| choice.contains(&letter.to_ascii_uppercase());
    start.len() == 4 && start.iter().zip(choices).all(is_among)
}

/// The fault of a table's first bad row. `size_line` is the first line of the sized form.
pub(super) fn explain(bad: BadRow, body: Text, form: RowForm, size_line: Option<&[u8]>) -> Fault {
    let first = body.content().next().unwrap_or(bad.line);
    let delimiter = form.splitter.delimiter;
    let advice = match (&bad.flaw, size_line) {
        (Flaw::Width { .. }, Some(line)) => {
            format!(" (line {} gives the columns, then the rows)", body.line_number(line))
        }
        (&Flaw::Width { found }, None) => {
            let index = form.width + usize::from(form.labels);
            if found > form.width && cells(first, form.splitter).count() > index {
                let bad = BadRow { line: first, flaw: Flaw::Empty { index } };
                return bad.explain(body, form.width, "");
            }
            let may_be_column = delimiter == Delimiter::Comma && found + form.width == 3;
            format!(
                " (the rows differ in length, and line {} is the first){}",
                body.line_number(first),
                if may_be_column { "; for a column like 1,5 use --decimal comma" } else { "" }
            )
        }
        (Flaw::Empty { .. }, _) if delimiter == Delimiter::Tab => {
            "; if tabs only align the columns, use --delimiter space".into()
        }
        (&Flaw::Refused { index, cell, refusal: Refusal::NotANumber }, _) => {
            on_cell(cell, index, first.as_ptr() == bad.line.as_ptr(), form).into()
        }
        _ => String::new(),
    };
    bad.explain(body, form.width, &advice)
}

fn on_cell(cell: &[u8], index: usize, is_first_row: bool, form: RowForm) -> &'static str {
    let is_made_of = |bytes: &[u8]| cell.iter().all(|b| b.is_ascii_digit() || bytes.contains(b));
    let has_any = |bytes: &[u8]| cell.iter().any(|byte| bytes.contains(byte));
    let has_digit = cell.iter().any(u8::is_ascii_digit);
    let after_digits = cell.iter().find(|byte| !byte.is_ascii_digit());
    match form.notation.decimal {
        Decimal::Point if is_made_of(b"+-.,") && cell.contains(&b',') => {
            " with a decimal point; see --decimal and --delimiter"
        }
        Decimal::Comma if is_made_of(b"+-.,") && cell.contains(&b'.') => {
            " with a decimal comma; see --decimal"
        }
        _ if has_digit && cell[0] != b'*' && after_digits == Some(&b'*') => {
            "; Fortran's repeat counts are not read, so write the values with an explicit format"
        }
        _ if has_digit && has_any(b"ijIJ,") && is_made_of(b"+-.,eEfijIJm*() ") => {
            "; a complex value is written as 4+2j, or as (4,2) if all values are"
        }
        _ if memchr::memmem::find(cell, b"(:,:,").is_some() => {
            "; a display of several pages is not read, so save them as .mat"
        }
        // Skipping the line would lose a factor, or a row with a mistyped or missing number.
        _ if matches!(cell, b"*" | b"+") => "",
        _ if has_digit && is_made_of(b"+-.()") || is_missing(cell) => "",
        _ if is_first_row && index == 0 => {
            "; if this line or column holds no data, see --header, --skip-lines and --row-labels"
        }
        _ if is_first_row => "; if this line holds no data, use --header yes or --skip-lines",
        _ if index == 0 && is_word(cell) => "; if the rows have names, use --row-labels yes",
        _ => "",
    }
}
