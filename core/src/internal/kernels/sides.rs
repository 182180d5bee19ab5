//! Between B or X as the user has them, in columns, and the scaled rows of `f64` that refinement works on.

use super::equilibrate::BIAS;
use crate::internal::accuracy::{exponent, scale};
use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::simd::vectorised;
use crate::internal::with_real;
use core::ops::Range;

const SCALE: &str = include_str!("scale.glsl");
const SIDES: &str = include_str!("sides.glsl");

/// The bits of an entry's fraction that fit in a word beside its stored exponent.
const KEPT_BITS: u32 = 19;

/// The rows of a survey that one invocation takes, and the columns in one of its parts.
const SURVEYED: usize = 64;

/// The side of the tiles that are turned: a cache line of `f64`, and no more lines than a cache has ways.
const TILE: usize = 8;

/// Some columns of B or X, in `f32` or `f64`.
#[derive(Clone, Copy)]
pub struct Sides {
    /// Their reals.
    pub stored: Region,
    /// The reals in an entry, which count as so many rows.
    pub parts: usize,
    /// A row of `i32`, with the power of two that multiplies each of those rows.
    pub exponents: Region,
}

impl Sides {
    /// The columns.
    pub fn count(self) -> usize {
        self.stored.width / self.parts
    }

    fn launch(self, sources: &'static [&'static str], groups: usize) -> Launch<'static> {
        Launch::new(sources, groups)
            .real(Dtype::F64)
            .define("BIAS", BIAS as usize)
            .define("PARTS", self.parts)
            .define("IS_SINGLE", self.stored.dtype == Dtype::F32)
    }
}

/// What a survey found of one column, once its rows were multiplied. A column of zeros leaves zeros.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Spread {
    /// The stored exponent of the largest entry, and its leading bits. All are set unless it is finite.
    largest: u32,
    /// The stored negative of the exponent of the least that is not zero.
    least: u32,
}

impl Spread {
    /// Whether every entry is.
    pub fn is_finite(self) -> bool {
        self.largest != u32::MAX
    }

    /// Those of the least and the largest entry, zeros aside.
    pub fn exponents(self) -> Option<[i32; 2]> {
        let largest = (self.largest >> KEPT_BITS) as i32 - BIAS;
        (self.least != 0).then_some([BIAS - self.least as i32, largest])
    }

    /// The column's norm, divided by 2^`shift`. It is too small by two millionths at most.
    pub fn norm(self, shift: i32) -> f64 {
        let leading = f64::from(self.largest % (1 << KEPT_BITS) + (1 << KEPT_BITS));
        self.exponents().map_or(0.0, |[_, it]| scale(leading, it - shift - KEPT_BITS as i32))
    }
}

/// Finds each column's [`Spread`].
#[allow(missing_docs)]
pub struct Survey {
    pub sides: Sides,
    /// A row of two `u32` for each column, which start as zeros.
    pub spreads: Region,
}

impl Survey {
    #[inline(always)]
    fn survey<T: Real>(&self, memory: &dyn Memory, columns: Range<usize>) {
        let Sides { stored, parts, exponents } = self.sides;
        let reals = memory.view::<T>(stored.columns(columns.start * parts..columns.end * parts));
        let exponents = memory.view::<i32>(exponents);
        let [mut largest, mut least] = [[0u32; 2 * SURVEYED]; 2];
        for row in 0..stored.height {
            let of_parts = [0, parts - 1].map(|part| exponents.get(0, row * parts + part));
            let found = largest.iter_mut().zip(&mut least).zip(reals.row(row)).enumerate();
            for (at, ((largest, least), real)) in found {
                let size = real.into().abs();
                let of_row = if at % 2 == 0 { of_parts[0] } else { of_parts[1] };
                let normal = if size < f64::MIN_POSITIVE { size / f64::EPSILON } else { size };
                let leading = (normal.to_bits() >> (52 - KEPT_BITS)) as u32 % (1 << KEPT_BITS);
                let scaled = exponent(size).map(|own| own + of_row);
                let word = scaled.map_or(0, |it| ((BIAS + it) as u32) << KEPT_BITS | leading);
                *largest = if size.is_finite() { word.max(*largest) } else { u32::MAX };
                *least = scaled.map_or(0, |it| (BIAS - it) as u32).max(*least);
            }
        }
        for (at, column) in columns.enumerate() {
            let of_column = |words: &[u32]| words[at * parts].max(words[(at + 1) * parts - 1]);
            let words = [of_column(&largest), of_column(&least)];
            memory.view::<u32>(self.spreads).set_row(column, words.into_iter());
        }
    }
}

impl Kernel for Survey {
    fn name(&self) -> &'static str {
        "survey_sides"
    }

    fn arguments(&self) -> Arguments {
        let Sides { stored, exponents, .. } = self.sides;
        Arguments::default().reads(stored).address(exponents, false).address(self.spreads, true)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.sides.stored.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let Region { height, width, .. } = self.sides.stored;
        let groups = height.div_ceil(SURVEYED) * width.div_ceil(64);
        let launch = self.sides.launch(&[SCALE, SIDES, include_str!("survey_sides.comp")], groups);
        launch.define("ROWS", SURVEYED).define("KEPT_BITS", KEPT_BITS as usize)
    }

    fn parts(&self) -> usize {
        self.sides.count().div_ceil(SURVEYED)
    }

    fn reference(&self, memory: &dyn Memory, parts: Range<usize>) {
        for first in parts.map(|part| part * SURVEYED) {
            let columns = first..self.sides.count().min(first + SURVEYED);
            with_real!(self.sides.stored.dtype, T => vectorised!(self.survey::<T>(memory, columns)))
        }
    }
}

/// Makes each column a vector, or each vector a column, and multiplies it by powers of two on the way.
#[allow(missing_docs)]
pub struct Turn {
    pub sides: Sides,
    /// Rows of `f64`.
    pub vectors: Region,
    /// A row of `i32`, with the power of two that multiplies each column.
    pub shifts: Region,
    /// Whether it is the vectors that are written.
    pub is_inward: bool,
}

impl Turn {
    fn turn<T: Real>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let Sides { stored, parts, exponents } = self.sides;
        let stored = memory.view::<T>(stored);
        let vectors = memory.view::<f64>(self.vectors.columns(rows.clone()));
        let exponents = memory.view::<i32>(exponents.columns(rows.clone())).row_cells(0);
        for (column, shift) in memory.view::<i32>(self.shifts).row(0).enumerate() {
            let entries = vectors.row_cells(column).iter().zip(exponents).zip(rows.clone());
            for ((entry, exponent), row) in entries {
                let [row, at] = [row >> (parts - 1), column * parts + (row & (parts - 1))];
                match self.is_inward {
                    true => entry.set(scale(stored.get(row, at).into(), exponent.get() + shift)),
                    false => stored.set(row, at, T::of(scale(entry.get(), exponent.get() + shift))),
                }
            }
        }
    }
}

impl Kernel for Turn {
    fn name(&self) -> &'static str {
        "turn_sides"
    }

    fn arguments(&self) -> Arguments {
        let Sides { stored, exponents, .. } = self.sides;
        let [from, to] =
            if self.is_inward { [stored, self.vectors] } else { [self.vectors, stored] };
        let arguments = Arguments::default().reads(from).writes(to);
        arguments.address(exponents, false).address(self.shifts, false)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.sides.stored.bytes() + self.vectors.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let groups = self.vectors.height.div_ceil(16) * self.vectors.width.div_ceil(64);
        let launch = self.sides.launch(&[SCALE, SIDES, include_str!("turn_sides.comp")], groups);
        launch.define("IS_INWARD", self.is_inward)
    }

    fn parts(&self) -> usize {
        self.vectors.width.div_ceil(TILE)
    }

    fn reference(&self, memory: &dyn Memory, parts: Range<usize>) {
        for first in parts.map(|part| part * TILE) {
            let rows = first..self.vectors.width.min(first + TILE);
            with_real!(self.sides.stored.dtype, T => self.turn::<T>(memory, rows))
        }
    }
}
