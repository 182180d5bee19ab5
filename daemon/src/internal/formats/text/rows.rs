//! Reads lines of equally many numbers. This is where a large text file spends its time.

use super::lines::{Line, Text, blocks, cells, lines, without_remark};
use super::number::{Notation, Numbers, Refusal};
use crate::internal::formats::Reading;
use crate::internal::formats::error::{Fault, Result, counted, quoted};
use crate::internal::formats::options::{Decimal, Delimiter};
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_scheduler::internal::host::HostBuffer;
use std::mem;

/// Text for one task.
const BLOCK: usize = 1 << 20;

/// What every row must look like.
#[derive(Clone, Copy)]
pub(super) struct RowForm {
    pub delimiter: Delimiter,
    pub notation: Notation,
    pub labels: bool,
    /// Values in a row, after any label.
    pub width: usize,
}

/// What was passed over between and within the rows.
#[derive(Default)]
pub(super) struct Skipped {
    pub blank_lines: usize,
    pub comments: usize,
    pub trailing_separators: bool,
    pub thousands_separators: bool,
}

/// The first line that is not a row.
pub(super) struct BadRow<'a> {
    pub line: &'a [u8],
    pub flaw: Flaw<'a>,
}

/// Cells are counted from zero, and a label is one.
pub(super) enum Flaw<'a> {
    Empty { index: usize },
    Refused { index: usize, cell: &'a [u8], refusal: Refusal },
    Width { found: usize },
}

impl BadRow<'_> {
    /// The fault, with `advice` after its cause.
    pub fn explain(&self, text: Text, width: usize, advice: &str) -> Fault {
        let (why, place) = match self.flaw {
            Flaw::Empty { index } => {
                ("the cell is empty".into(), text.cell_place(self.line, index))
            }
            Flaw::Refused { index, cell, refusal } => {
                let verdict = match refusal {
                    Refusal::NotANumber => "is not a number",
                    Refusal::OutOfRange => "is too large for a 64-bit float",
                };
                (format!("{} {verdict}", quoted(cell)), text.cell_place(self.line, index))
            }
            Flaw::Width { found } => {
                let why = format!("expected {}, found {found}", counted(width, "value"));
                (why, text.place(self.line))
            }
        };
        Fault::invalid(why + advice).at(place)
    }
}

/// The values of a text, still in the blocks that they were read in.
pub(super) struct Rows {
    blocks: Vec<Block>,
    width: usize,
}

impl Rows {
    pub fn parse(body: Text<'_>, form: RowForm) -> Result<Self, BadRow<'_>> {
        let texts: Vec<_> = blocks(body.rest, BLOCK).collect();
        let parsed: Vec<_> = texts.into_par_iter().map(|text| Block::parse(text, form)).collect();
        Ok(Self { blocks: parsed.into_iter().collect::<Result<_, _>>()?, width: form.width })
    }

    pub fn count(&self) -> usize {
        self.blocks.iter().map(|block| block.real.len()).sum::<usize>() / self.width.max(1)
    }

    pub fn is_complex(&self) -> bool {
        self.blocks.iter().any(|block| !block.imaginary.is_empty())
    }

    /// The real parts of each row.
    pub fn iter(&self) -> impl Iterator<Item = &[f64]> {
        self.blocks.iter().flat_map(|block| block.real.chunks(self.width.max(1)))
    }

    pub fn skipped(&self) -> Skipped {
        let each = || self.blocks.iter().map(|block| &block.skipped);
        Skipped {
            blank_lines: each().map(|skipped| skipped.blank_lines).sum(),
            comments: each().map(|skipped| skipped.comments).sum(),
            trailing_separators: each().any(|skipped| skipped.trailing_separators),
            thousands_separators: each().any(|skipped| skipped.thousands_separators),
        }
    }

    pub fn into_array(self, reading: &Reading) -> Result<Array> {
        let (dtype, parts) =
            if self.is_complex() { (Dtype::Complex128, 2) } else { (Dtype::F64, 1) };
        let shape = [self.count(), self.width];
        let mut buffer = HostBuffer::new(reading.limits.check_array(dtype, &shape)?)?;
        let mut rest = buffer.values_mut::<f64>();
        let mut moves = Vec::new();
        for block in self.blocks {
            let target;
            (target, rest) = mem::take(&mut rest).split_at_mut(block.real.len() * parts);
            moves.push((block, target));
        }
        moves.into_par_iter().for_each(|(block, target)| block.copy_to(target));
        Ok(buffer.into_array(dtype, &shape))
    }
}

#[derive(Default)]
struct Block {
    real: Vec<f64>,
    /// Reaches as far as the last complex cell.
    imaginary: Vec<f64>,
    skipped: Skipped,
}

impl Block {
    fn parse(text: &[u8], form: RowForm) -> Result<Self, BadRow<'_>> {
        let mut block = Self::default();
        let mut numbers = Numbers::new(form.notation);
        let may_be_plain = !form.labels && form.notation.decimal == Decimal::Point;
        for line in lines(text) {
            let start = block.real.len();
            if may_be_plain
                && block.push_plain(line, form.delimiter.byte())
                && block.real.len() - start == form.width
            {
                continue;
            }
            block.real.truncate(start);
            match Line::of(line) {
                Line::Blank => block.skipped.blank_lines += 1,
                Line::Comment => block.skipped.comments += 1,
                Line::Content => block
                    .push_row(line, form, &mut numbers)
                    .map_err(|flaw| BadRow { line, flaw })?,
            }
        }
        Ok(block)
    }

    /// One pass over a line of finite numbers as programs print them. Gives up on anything else.
    fn push_plain(&mut self, mut line: &[u8], delimiter: u8) -> bool {
        loop {
            while let [b' ', rest @ ..] = line {
                line = rest;
            }
            if line.is_empty() {
                return delimiter == b' ';
            }
            match fast_float2::parse_partial::<f64, _>(line) {
                Ok((value, length)) if value.is_finite() => {
                    self.real.push(value);
                    match &line[length..] {
                        [] => return true,
                        [next, rest @ ..] if *next == delimiter => line = rest,
                        _ => return false,
                    }
                }
                _ => return false,
            }
        }
    }

    fn push_row<'a>(
        &mut self,
        line: &'a [u8],
        form: RowForm,
        numbers: &mut Numbers,
    ) -> Result<(), Flaw<'a>> {
        let (mut found, mut first_empty) = (0, None);
        for (index, cell) in cells(line, form.delimiter).enumerate().skip(form.labels.into()) {
            if cell.is_empty() {
                first_empty.get_or_insert(index);
                continue;
            }
            if let Some(index) = first_empty {
                return Err(Flaw::Empty { index });
            }
            let number =
                numbers.parse(cell).map_err(|refusal| Flaw::Refused { index, cell, refusal })?;
            if let Some(imaginary) = number.imaginary {
                self.imaginary.resize(self.real.len(), 0.0);
                self.imaginary.push(imaginary);
            }
            self.real.push(number.real);
            self.skipped.thousands_separators |= number.is_grouped;
            found += 1;
        }
        self.skipped.trailing_separators |= first_empty.is_some();
        self.skipped.comments += usize::from(without_remark(line).len() < line.len());
        match first_empty {
            _ if found == form.width => Ok(()),
            Some(index) if found < form.width => Err(Flaw::Empty { index }),
            _ => Err(Flaw::Width { found }),
        }
    }

    /// `target` has room for the real parts, or for both parts.
    fn copy_to(self, target: &mut [f64]) {
        if target.len() == self.real.len() {
            return target.copy_from_slice(&self.real);
        }
        for (index, pair) in target.as_chunks_mut().0.iter_mut().enumerate() {
            *pair = [self.real[index], self.imaginary.get(index).copied().unwrap_or(0.0)];
        }
    }
}
