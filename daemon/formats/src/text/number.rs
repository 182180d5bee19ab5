//! Reads one cell as a number. The whole cell must be one: nothing is read from a prefix.

use super::lines::starts_with_spreadsheet_error;
use crate::options::Decimal;

/// How a file spells its numbers.
#[derive(Clone, Copy)]
pub(super) struct Notation {
    pub decimal: Decimal,
    /// Whether the other mark, an apostrophe or a no-break space may stand between thousands.
    pub allows_groups: bool,
    /// Whether `(4,2)` is complex. Accountants write a negative number like that.
    pub allows_pairs: bool,
}

impl Notation {
    /// As programs write.
    pub const PLAIN: Self =
        Self { decimal: Decimal::Point, allows_groups: false, allows_pairs: true };
}

#[derive(Clone, Copy)]
pub(super) struct Number {
    pub real: f64,
    pub imaginary: Option<f64>,
    pub is_grouped: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Refusal {
    NotANumber,
    OutOfRange,
}

/// What stands between thousands once a cell has been respelled.
const GROUP: u8 = b'\'';

/// Reads cells in one notation, reusing its scratch space.
pub(super) struct Numbers {
    notation: Notation,
    spelling: Vec<u8>,
}

impl Numbers {
    pub fn new(notation: Notation) -> Self {
        Self { notation, spelling: Vec::new() }
    }

    pub fn lenient(decimal: Decimal) -> Self {
        Self::new(Notation {
            decimal,
            allows_groups: true,
            allows_pairs: decimal == Decimal::Point,
        })
    }

    pub fn accepts(&mut self, cell: &[u8]) -> bool {
        !matches!(self.parse(cell), Err(Refusal::NotANumber))
    }

    pub fn parse(&mut self, cell: &[u8]) -> Result<Number, Refusal> {
        if let [b'(', inside @ .., b')'] = cell
            && let Some(comma) = memchr::memchr(b',', inside).filter(|_| self.notation.allows_pairs)
        {
            let real = self.part(&inside[..comma])?;
            let imaginary = Some(self.part(&inside[comma + 1..])?);
            return Ok(Number { real, imaginary, is_grouped: false });
        }
        self.respell(cell).ok_or(Refusal::NotANumber)?;
        let is_grouped = self.spelling.contains(&GROUP);
        if is_grouped {
            if !self.notation.allows_groups || !groups_are_thousands(&self.spelling) {
                return Err(Refusal::NotANumber);
            }
            self.spelling.retain(|&byte| byte != GROUP);
        }
        let text = self.spelling.trim_ascii();
        let inside = text.strip_prefix(b"(").and_then(|rest| rest.strip_suffix(b")"));
        let Some(sum) = without_unit(inside.map_or(text, <[u8]>::trim_ascii)) else {
            return Ok(Number { real: real(text)?, imaginary: None, is_grouped });
        };
        let (real, imaginary) = complex(sum)?;
        Ok(Number { real, imaginary: Some(imaginary), is_grouped })
    }

    fn part(&mut self, text: &[u8]) -> Result<f64, Refusal> {
        self.respell(text.trim_ascii()).ok_or(Refusal::NotANumber)?;
        real(&self.spelling)
    }

    /// Rewrites `cell` in lower-case ASCII, with a decimal point and `e` for the exponent.
    fn respell(&mut self, cell: &[u8]) -> Option<()> {
        // Writing out the smallest f64 in full takes 1076.
        const LONGEST: usize = 4096;
        if cell.len() > LONGEST {
            return None;
        }
        self.spelling.clear();
        let decimal = self.notation.decimal;
        if cell.is_ascii() {
            self.spelling.extend(cell.iter().map(|&byte| respell_ascii(byte, decimal)));
        } else {
            let is_padding = |found: char| found.is_whitespace() || found == '\u{feff}';
            for found in str::from_utf8(cell).ok()?.trim_matches(is_padding).chars() {
                self.spelling.push(match found {
                    '\u{2212}' | '\u{2010}'..='\u{2013}' => b'-',
                    '\u{a0}' | '\u{2009}' | '\u{202f}' | '\u{2019}' => GROUP,
                    // The full-width forms of East Asian keyboards.
                    '\u{ff01}'..='\u{ff5e}' => {
                        respell_ascii((found as u32 - 0xfee0) as u8, decimal)
                    }
                    _ => respell_ascii(u8::try_from(found).ok()?, decimal),
                });
            }
        }
        // `1,` is a number and a stray separator.
        (cell.last() != Some(&b',')).then_some(())
    }
}

fn respell_ascii(byte: u8, decimal: Decimal) -> u8 {
    match (byte, decimal) {
        (b',', Decimal::Comma) => b'.',
        (b'.', Decimal::Comma) | (b',', Decimal::Point) => GROUP,
        (b'd' | b'D' | b'q' | b'Q', _) => b'e',
        _ => byte.to_ascii_lowercase(),
    }
}

fn groups_are_thousands(text: &[u8]) -> bool {
    let unsigned = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
    let length =
        unsigned.iter().take_while(|&&byte| byte.is_ascii_digit() || byte == GROUP).count();
    let (whole, fraction) = unsigned.split_at(length);
    let mut groups = whole.split(|&byte| byte == GROUP);
    matches!(groups.next(), Some([b'1'..=b'9', more @ ..]) if more.len() < 3)
        && groups.all(|group| group.len() == 3)
        && fraction.iter().all(|&byte| byte.is_ascii_digit() || byte == b'.')
}

fn real(text: &[u8]) -> Result<f64, Refusal> {
    let value: f64 = match (fast_float2::parse(text), text.split_last_chunk()) {
        (Ok(value), _) => value,
        // Fortran drops the letter before an exponent of three digits: 0.25-100.
        (_, Some((digits, exponent @ [b'+' | b'-', _, _, _]))) if digits.contains(&b'.') => {
            fast_float2::parse([digits, b"e", exponent].concat()).or(Err(Refusal::NotANumber))?
        }
        _ => return Err(Refusal::NotANumber),
    };
    if value.is_infinite() && text.iter().any(u8::is_ascii_digit) {
        return Err(Refusal::OutOfRange);
    }
    Ok(value)
}

/// `text` without the `i`, `j` or `im` that ends it, and any `*` before that.
pub(super) fn without_unit(text: &[u8]) -> Option<&[u8]> {
    match text {
        [rest @ .., b'i' | b'j' | b'I' | b'J'] | [rest @ .., b'i', b'm'] => {
            Some(rest.strip_suffix(b"*").unwrap_or(rest))
        }
        _ => None,
    }
}

/// Whether `text` looks like `2j` or `-1e-3i`, with no real part.
pub(super) fn is_imaginary(text: &[u8]) -> bool {
    matches!(text, [b'0'..=b'9' | b'+' | b'-' | b'.', ..])
        && without_unit(text.strip_prefix(b"+").unwrap_or(text))
            .is_some_and(|factor| operator(factor).is_none())
}

/// Where the sign between two parts is.
fn operator(sum: &[u8]) -> Option<usize> {
    (1..sum.len()).find(|&at| b"+-".contains(&sum[at]) && !b"eEdD".contains(&sum[at - 1]))
}

/// The parts of `1+2`, `1 - 2`, `1+-2`, `1+`, `1 2` or `2`, which the imaginary unit followed.
fn complex(sum: &[u8]) -> Result<(f64, f64), Refusal> {
    let Some(at) = operator(sum).or(sum.iter().position(u8::is_ascii_whitespace)) else {
        return Ok((0.0, real(sum)?));
    };
    let imaginary = match sum[at + 1..].trim_ascii() {
        [] if !sum[at].is_ascii_whitespace() => 1.0,
        text => real(text)?,
    };
    Ok((real(sum[..at].trim_ascii_end())?, if sum[at] == b'-' { -imaginary } else { imaginary }))
}

/// Whether `cell` marks a value as missing.
pub(super) fn is_missing(cell: &[u8]) -> bool {
    let marks: [&[u8]; 5] = [b"na", b"<na>", b"n/a", b"null", b"none"];
    marks.iter().any(|mark| cell.eq_ignore_ascii_case(mark)) || starts_with_spreadsheet_error(cell)
}

/// Whether `cell` is a name: not a number, a mistyped number, or a mark for a missing one.
pub(super) fn is_word(cell: &[u8]) -> bool {
    let text = String::from_utf8_lossy(&cell[..cell.len().min(64)]).to_lowercase();
    let core = text.trim_start_matches(|found: char| !found.is_alphanumeric());
    core.starts_with(char::is_alphabetic)
        && !["nan", "inf", "infinity", "true", "false"].contains(&core)
        && !is_missing(cell)
        && !is_missing(core.as_bytes())
        && !Numbers::lenient(Decimal::Point).accepts(cell)
}

/// `cell` as a count, if it is nothing but digits.
pub(super) fn count(cell: &[u8]) -> Option<usize> {
    cell.iter().all(u8::is_ascii_digit).then(|| str::from_utf8(cell).ok()?.parse().ok())?
}
