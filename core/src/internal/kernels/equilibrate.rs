//! Scales an `f64` matrix by powers of two, as `accuracy::scaling` describes, a band at a time.
//!
//! Only exponents are compared, as integers, so nothing overflows or underflows on the way.

use crate::internal::accuracy::exponent;
use crate::internal::accuracy::scaling::{COLUMNS_FIRST_LEAD, divide_line};
use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::simd::vectorised;
use core::ops::Range;

/// What is added to a stored exponent, so that 0 can stand for a row or column of zeros.
pub const BIAS: i32 = 4096;

/// The stored exponent of a row with an infinity or a NaN.
pub const NOT_FINITE: u32 = (BIAS + 1024) as u32;

/// The height of the table of exponents. Each of the first three passes fills two of its rows: one
/// for the matrix's rows, and one for its columns.
pub const TABLE_ROWS: usize = 6;

/// Columns that one part of a survey takes. A workgroup takes four times as many.
const COLUMNS: usize = 256;

/// Rows that one workgroup of a survey takes.
const ROWS: usize = 16;

/// Which pass to make.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    /// Raises the exponent of each row and column to that of its largest entry.
    Survey,
    /// The same for each row were the columns scaled, and for each column were the rows.
    SurveyScaled,
    /// Chooses between rows first and columns first. It is made once, and not for each band.
    Choose,
    /// Scales the band, and sums the magnitudes in each row.
    Scale,
}

/// One pass over a band.
#[derive(Clone, Copy)]
pub struct Equilibrate {
    /// What to do.
    pub pass: Pass,
    /// The band's entries.
    pub band: Region,
    /// The band's first row.
    pub top: usize,
    /// The table, of `u32`, which starts as zeros.
    pub exponents: Region,
    /// A row of `f64`, with a place for each of the band's rows.
    pub row_sums: Region,
}

impl Equilibrate {
    /// The rows of the table that the pass reads, and what it writes.
    fn known_and_found(&self) -> (Region, Region) {
        let table = |rows: Range<usize>| self.exponents.rows(rows);
        match self.pass {
            Pass::Survey => (table(4..6), table(0..2)),
            Pass::SurveyScaled => (table(0..2), table(2..4)),
            Pass::Choose => (table(0..4), table(4..6)),
            Pass::Scale => (table(4..6), self.row_sums),
        }
    }

    /// Surveys a share of the rows, and then one of the columns.
    #[inline(always)]
    fn survey(&self, memory: &dyn Memory, parts: Range<usize>) {
        let (known, found) = self.known_and_found();
        // No branch, so that the compiler can use vector instructions.
        let scales = i32::from(self.pass == Pass::SurveyScaled);
        let stored = move |entry: f64, known: u32| {
            exponent(entry).unwrap_or(-4 * BIAS) + BIAS + scales * (BIAS - known as i32)
        };
        let view = |region: Region, columns: &Range<usize>| {
            memory.view::<u32>(region.columns(columns.clone()))
        };

        let all = 0..self.band.width;
        let [first, end] =
            [parts.start, parts.end].map(|part| part * self.band.height / self.parts());
        for row in first..end {
            let mut largest = 0;
            for (entry, column) in memory.view(self.band).row(row).zip(view(known, &all).row(1)) {
                largest = stored(entry, column).max(largest);
            }
            view(found, &all).set(0, self.top + row, largest as u32);
        }

        let of_rows = view(known, &(self.top..self.top + self.band.height));
        for part in parts {
            let some = part * COLUMNS..self.band.width.min((part + 1) * COLUMNS);
            let entries = memory.view::<f64>(self.band.columns(some.clone()));
            let mut largest = [0; COLUMNS];
            for (row, of_row) in of_rows.row(0).enumerate() {
                for (largest, entry) in largest.iter_mut().zip(entries.row(row)) {
                    *largest = stored(entry, of_row).max(*largest);
                }
            }
            let found = view(found, &some);
            found.set_row(1, found.row(1).zip(largest).map(|(old, new)| old.max(new as u32)));
        }
    }

    fn choose(&self, memory: &dyn Memory) {
        let table = memory.view::<u32>(self.exponents);
        let sum = |row| table.row(row).map(i64::from).sum::<i64>();
        let lead = sum(0) + sum(3) - sum(1) - sum(2);
        let [rows, columns] = if lead > COLUMNS_FIRST_LEAD.into() { [2, 1] } else { [0, 3] };
        table.set_row(4, table.row(rows));
        table.set_row(5, table.row(columns));
    }

    #[inline(always)]
    fn scale(&self, memory: &dyn Memory, rows: Range<usize>) {
        let band = memory.view::<f64>(self.band);
        let table = memory.view::<u32>(self.exponents);
        for row in rows {
            let of_row = table.get(4, self.top + row) as i32 - BIAS;
            // Sums are kept apart in lanes, so that the compiler can use vector instructions.
            let mut sums = [0.0; COLUMNS];
            let parts = band.row_cells(row).chunks(COLUMNS).zip(table.row_cells(5).chunks(COLUMNS));
            for (cells, stored) in parts {
                let mut scaled = [0.0; COLUMNS];
                let mut columns = [0; COLUMNS];
                scaled.iter_mut().zip(cells).for_each(|(slot, cell)| *slot = cell.get());
                columns
                    .iter_mut()
                    .zip(stored)
                    .for_each(|(slot, it)| *slot = it.get() as i32 - BIAS);
                divide_line(&mut scaled, of_row, &columns);
                cells.iter().zip(&scaled).for_each(|(cell, &entry)| cell.set(entry));
                sums.iter_mut().zip(&scaled).for_each(|(sum, entry)| *sum += entry.abs());
            }
            memory.view(self.row_sums).set(0, row, sums.iter().sum::<f64>());
        }
    }
}

impl Kernel for Equilibrate {
    fn name(&self) -> &'static str {
        match self.pass {
            Pass::Survey | Pass::SurveyScaled => "survey",
            Pass::Choose | Pass::Scale => "equilibrate",
        }
    }

    fn arguments(&self) -> Arguments {
        let (known, found) = self.known_and_found();
        let arguments = Arguments::default();
        if self.pass == Pass::Scale {
            arguments.writes(self.band)
        } else {
            arguments.reads(self.band)
        }
        .address(known, false)
        .address(found, true)
        .count(self.top)
    }

    fn cost(&self) -> Cost {
        Cost::moving(match self.pass {
            Pass::Survey | Pass::SurveyScaled => self.band.bytes(),
            Pass::Choose => self.exponents.bytes(),
            Pass::Scale => 2 * self.band.bytes(),
        })
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let groups = match self.pass {
            Pass::Survey | Pass::SurveyScaled => {
                self.parts().div_ceil(4) * self.band.height.div_ceil(ROWS)
            }
            Pass::Choose | Pass::Scale => self.parts(),
        };
        Launch::new(&[include_str!("scale.glsl"), include_str!("equilibrate.comp")], groups)
            .real(Dtype::F64)
            .define("PASS", self.pass as usize)
            .define("BIAS", BIAS as usize)
            .define("ROWS", ROWS)
            .define("COLUMNS_FIRST_LEAD", COLUMNS_FIRST_LEAD as usize)
    }

    fn parts(&self) -> usize {
        match self.pass {
            Pass::Survey | Pass::SurveyScaled => self.band.width.div_ceil(COLUMNS),
            Pass::Choose => 1,
            Pass::Scale => self.band.height,
        }
    }

    fn reference(&self, memory: &dyn Memory, parts: Range<usize>) {
        match self.pass {
            Pass::Survey | Pass::SurveyScaled => vectorised!(self.survey(memory, parts)),
            Pass::Choose => self.choose(memory),
            Pass::Scale => vectorised!(self.scale(memory, parts)),
        }
    }
}
