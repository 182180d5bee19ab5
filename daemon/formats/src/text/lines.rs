//! Cuts text into lines.

use crate::error::Place;
use memchr::{memchr_iter, memchr2};
use std::iter;

/// The unread part of a text, which can tell the place of any slice of the whole.
#[derive(Clone, Copy)]
pub(super) struct Text<'a> {
    whole: &'a [u8],
    pub rest: &'a [u8],
}

impl<'a> Text<'a> {
    /// Drops a byte-order mark, the end-of-file mark of DOS, and blank lines at the end.
    pub fn new(text: &'a [u8]) -> Self {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        let text = text.strip_suffix(b"\x1a").unwrap_or(text);
        let filled = text.trim_ascii_end().len();
        let whole = &text[..filled + split_line(&text[filled..]).0.len()];
        Self { whole, rest: whole }
    }

    fn offset(self, piece: &[u8]) -> usize {
        piece.as_ptr().addr() - self.whole.as_ptr().addr()
    }

    pub fn starting_at(self, line: &[u8]) -> Self {
        Self { rest: &self.whole[self.offset(line)..], ..self }
    }

    pub fn after(self, line: &[u8]) -> Self {
        Self { rest: split_line(self.starting_at(line).rest).1, ..self }
    }

    /// The text as if it ended above `line`.
    pub fn before(self, line: &[u8]) -> Self {
        let whole = &self.whole[..self.offset(line)];
        Self { whole, rest: &whole[self.offset(self.rest)..] }
    }

    /// The unread lines above `line`.
    pub fn above(self, line: &[u8]) -> impl Iterator<Item = &'a [u8]> {
        lines(self.before(line).rest)
    }

    /// The unread lines that are neither blank nor comments.
    pub fn content(self) -> impl Iterator<Item = &'a [u8]> {
        lines(self.rest).filter(|line| Line::of(line) == Line::Content)
    }

    /// Takes time in proportion to the text above `line`.
    pub fn line_number(self, line: &[u8]) -> usize {
        lines(&self.whole[..self.offset(line)]).count() + 1
    }

    pub fn place(self, line: &[u8]) -> Place {
        Place::Line(self.line_number(line))
    }

    /// The place of the cell at `index`, counted from zero.
    pub fn cell_place(self, line: &[u8], index: usize) -> Place {
        Place::Cell { line: self.line_number(line), column: index + 1 }
    }
}

/// The first line, and what follows its LF, CRLF or CR.
fn split_line(text: &[u8]) -> (&[u8], &[u8]) {
    let (line, rest) = text.split_at(memchr2(b'\n', b'\r', text).unwrap_or(text.len()));
    (line, &rest[if rest.starts_with(b"\r\n") { 2 } else { rest.len().min(1) }..])
}

pub(super) fn lines(mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let line;
        (line, text) = (!text.is_empty()).then(|| split_line(text))?;
        Some(line)
    })
}

/// Runs of whole lines, each a little longer than `length` but for the last.
pub(super) fn blocks(mut text: &[u8], length: usize) -> impl Iterator<Item = &[u8]> {
    iter::from_fn(move || {
        let (_, rest) = split_line(&text[length.min(text.len())..]);
        let block = &text[..text.len() - rest.len()];
        text = rest;
        (!block.is_empty()).then_some(block)
    })
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Line {
    /// Nothing but white space, separators and quotes.
    Blank,
    Comment,
    Content,
}

impl Line {
    pub fn of(line: &[u8]) -> Self {
        let is_filler = |byte: &u8| byte.is_ascii_whitespace() || b",;\"".contains(byte);
        match line.trim_ascii_start() {
            line if line.iter().all(is_filler) => Self::Blank,
            line @ [b'#', ..] if !starts_with_spreadsheet_error(line) => Self::Comment,
            [b'%', ..] | [b'/', b'/', ..] | [b'>', b'>', ..] | [b'`', b'`', b'`', ..] => {
                Self::Comment
            }
            _ => Self::Content,
        }
    }
}

/// `#N/A` and `#DIV/0!` stand where a value should, so they must not pass for comments.
pub(super) fn starts_with_spreadsheet_error(text: &[u8]) -> bool {
    let cell = text.split(|byte| b",; \t".contains(byte)).next().unwrap_or(text);
    match cell {
        b"#N/A" | b"#NV" | b"#N/D" => true,
        [b'#', name @ .., b'!' | b'?'] => {
            !name.is_empty() && !name.iter().any(u8::is_ascii_lowercase)
        }
        _ => false,
    }
}

/// `line` without a `#` comment that follows a number and a space.
pub(super) fn without_remark(line: &[u8]) -> &[u8] {
    let starts_remark = |&at: &usize| {
        let before = line[..at].trim_ascii_end();
        before.len() < at
            && matches!(before.last(), Some(b'0'..=b'9' | b'.' | b',' | b';'))
            && !starts_with_spreadsheet_error(&line[at..])
    };
    &line[..memchr_iter(b'#', line).find(starts_remark).unwrap_or(line.len())]
}
