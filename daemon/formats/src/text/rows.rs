//! Reads lines of equally many numbers. This is where a large text file spends its time.

use super::cells::{Splitter, cells};
use super::lines::{Line, Text, blocks, lines, without_remark};
use super::number::{Notation, Numbers, Refusal};
use crate::buffer::Buffer;
use crate::error::{Fault, Result, counted, dimensions, quoted};
use crate::options::{Decimal, Delimiter};
use crate::reading::Reading;
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use std::mem;

/// The least and the most text for one task.
const BLOCK: (usize, usize) = (1 << 20, 16 << 20);

/// What every row must look like.
#[derive(Clone, Copy)]
pub(super) struct RowForm {
    pub splitter: Splitter,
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
    /// Reads `body`, or gives what `explain` makes of its first bad row.
    pub fn parse(body: Text, form: RowForm, explain: impl FnOnce(BadRow) -> Fault) -> Result<Self> {
        let length = (body.rest.len() / (4 * rayon::current_num_threads())).clamp(BLOCK.0, BLOCK.1);
        // A value takes a digit and a separator at least. Room that is not used costs nothing.
        let with_room =
            |text| Buffer::new(8 * (size_of_val(text) / 2 + 1)).map(|room| (text, room));
        let texts = blocks(body.rest, length).map(with_room).collect::<Result<Vec<_>, _>>()?;
        let parsed: Vec<_> =
            texts.into_par_iter().map(|(text, room)| Block::parse(text, form, room)).collect();
        let blocks = parsed.into_iter().collect::<Result<_, _>>().map_err(explain)?;
        Ok(Self { blocks, width: form.width })
    }

    /// Reads numbers between spaces, as a program wrote them.
    pub fn plain(body: Text, width: usize) -> Result<Self> {
        let splitter = Delimiter::Space.into();
        let form = RowForm { splitter, notation: Notation::PLAIN, labels: false, width };
        Self::parse(body, form, |bad| bad.explain(body, width, ""))
    }

    /// The same for an array whose shape the file has declared.
    pub fn read_shape(body: Text, shape: &[usize], reading: &Reading) -> Result<Array> {
        reading.limits.check_array(Dtype::F64, shape)?;
        let array = Self::plain(body, shape[shape.len() - 1])?.into_array(reading)?;
        if array.len() != shape.iter().product() {
            let found = counted(array.shape()[0], "row");
            let why = format!("expected {} values from here, found {found}", dimensions(shape));
            return Err(Fault::invalid(why).at(body.place(body.rest)));
        }
        Ok(array.reshaped(shape))
    }

    pub fn count(&self) -> usize {
        self.blocks.iter().map(|block| block.real.len()).sum::<usize>() / self.width.max(1)
    }

    pub fn is_complex(&self) -> bool {
        self.blocks.iter().any(|block| !block.imaginary.is_empty())
    }

    /// The real parts of each row.
    pub fn iter(&self) -> impl Iterator<Item = &[f64]> {
        self.blocks.iter().flat_map(|block| block.real.values().chunks(self.width.max(1)))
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
        let dtype = if self.is_complex() { Dtype::Complex128 } else { Dtype::F64 };
        let parts = dtype.size() / size_of::<f64>();
        let shape = [self.count(), self.width];
        let mut buffer = Buffer::new(reading.limits.check_array(dtype, &shape)?)?;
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

struct Block {
    real: Array,
    /// Reaches as far as the last complex cell.
    imaginary: Vec<f64>,
    skipped: Skipped,
}

impl Block {
    fn parse(text: &[u8], form: RowForm, mut room: Buffer) -> Result<Self, BadRow<'_>> {
        let mut parser = Parser { real: room.values_mut(), ..Parser::default() };
        parser.push_lines(text, form)?;
        let Parser { count, imaginary, skipped, .. } = parser;
        let real = Array::from_bytes(Dtype::F64, &[count], room.freeze().slice(..8 * count));
        Ok(Self { real, imaginary, skipped })
    }

    /// `target` has room for the real parts, or for both parts.
    fn copy_to(self, target: &mut [f64]) {
        let real = self.real.values();
        if target.len() == real.len() {
            return target.copy_from_slice(real);
        }
        for (index, pair) in target.as_chunks_mut().0.iter_mut().enumerate() {
            *pair = [real[index], self.imaginary.get(index).copied().unwrap_or(0.0)];
        }
    }
}

/// A [`Block`] that is being filled.
#[derive(Default)]
struct Parser<'a> {
    real: &'a mut [f64],
    count: usize,
    imaginary: Vec<f64>,
    skipped: Skipped,
}

impl Parser<'_> {
    fn push(&mut self, value: f64) {
        self.real[self.count] = value;
        self.count += 1;
    }

    fn push_lines<'a>(&mut self, text: &'a [u8], form: RowForm) -> Result<(), BadRow<'a>> {
        let mut numbers = Numbers::new(form.notation);
        let may_be_plain = !form.labels && form.notation.decimal == Decimal::Point;
        for line in lines(text) {
            let start = self.count;
            if may_be_plain
                && self.push_plain(line, form.splitter.delimiter.byte())
                && self.count - start == form.width
            {
                continue;
            }
            self.count = start;
            match Line::of(line) {
                Line::Blank => self.skipped.blank_lines += 1,
                Line::Comment => self.skipped.comments += 1,
                Line::Content => {
                    self.push_row(line, form, &mut numbers).map_err(|flaw| BadRow { line, flaw })?
                }
            }
        }
        Ok(())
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
                    self.push(value);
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
        let mut found = 0;
        let mut first_empty = None;
        for (index, cell) in cells(line, form.splitter).enumerate().skip(form.labels.into()) {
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
                self.imaginary.resize(self.count, 0.0);
                self.imaginary.push(imaginary);
            }
            self.push(number.real);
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
}
