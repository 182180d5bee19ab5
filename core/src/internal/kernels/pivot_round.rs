//! One round of the tournament that chooses the pivot columns of a strip.
//!
//! Each group of candidates is eliminated in a private copy, and the columns that it pivots on go
//! to the next round. The last round has one group. It leaves its winners eliminated, so that,
//! once exchanged, they are the strip's diagonal block: L on and below the diagonal, U above.

use crate::internal::element::{Dtype, Real};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, LARGEST_WORKGROUP, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::scalar::Scalar;
use crate::internal::simd::vectorised;
use core::ops::Range;
use num_complex::Complex;

/// Rows in a strip. A complex one has half as many, the even rows of its real form.
pub const STRIP: usize = 32;

/// The most candidates in a group.
pub const LARGEST_GROUP: usize = 1024;

/// What stands in for a zero pivot, so that the factors can still be tested for growth.
pub const STAND_IN: f64 = f64::EPSILON / 2.0;

/// A round over a strip whose width is a multiple of [`STRIP`].
pub struct PivotRound {
    /// The strip, from its diagonal on.
    pub strip: Region,
    /// A row of the last round's winners. In the first round every column is a candidate.
    pub candidates: Option<Region>,
    /// Candidates in a group: a power of two, at least 128.
    pub group: usize,
    /// A row for the winners. In the last round it is as wide as the strip, and gets the origins
    /// of its reals, which an [`Exchange`](super::exchange::Exchange) reads.
    pub winners: Region,
    /// Room for the last round's copy of its group: [`STRIP`] rows of `group` entries.
    pub scratch: Region,
    /// One `u32`, which the last round sets if it meets a zero pivot.
    pub zero_pivot: Region,
    /// Only for a complex strip: a row in which the last round leaves the phase of each pivot. It
    /// multiplies the rows of L by them.
    pub phases: Option<Region>,
}

impl PivotRound {
    fn entrants(&self) -> usize {
        self.candidates.map_or(self.strip.width / (STRIP / self.strip.height), |it| it.width)
    }

    fn is_last(&self) -> bool {
        self.parts() == 1
    }

    /// Plays some `groups`, whose strip has `ROWS` rows of `S`.
    fn play<S: Scalar, const ROWS: usize>(&self, memory: &dyn Memory, groups: Range<usize>) {
        let [strip, winners] = [self.strip, self.winners].map(|it| memory.view::<S::Part>(it));
        let candidates = self.candidates.map(|candidates| memory.view::<S::Part>(candidates));
        let mut copy = [[S::from_real(0.0); LARGEST_GROUP]; ROWS];
        for group in groups {
            let first = group * self.group;
            let count = self.group.min(self.entrants() - first);
            let column = |place| {
                candidates.map_or(first + place, |it| it.get(0, first + place).into() as usize)
            };
            for (row, copy) in copy.iter_mut().enumerate() {
                (0..count).for_each(|place| copy[place] = S::get(&strip, row, column(place)));
            }
            let (places, has_zero_pivot) = vectorised!(eliminate(&mut copy, count));
            if self.is_last() {
                let square =
                    places.map(|place| (column(place), copy.each_ref().map(|row| row[place])));
                self.conclude(memory, square, has_zero_pivot);
            } else {
                for (step, place) in places.into_iter().enumerate() {
                    winners.set(0, group * ROWS + step, Real::of(column(place) as f64));
                }
            }
        }
    }

    /// Writes the winners back eliminated, and the origins of them and of the columns that they displace.
    fn conclude<S: Scalar, const ROWS: usize>(
        &self,
        memory: &dyn Memory,
        winners: [(usize, [S; ROWS]); ROWS],
        has_zero_pivot: bool,
    ) {
        let [strip, origins] = [self.strip, self.winners].map(|it| memory.view::<S::Part>(it));
        let set_origin = |column: usize, origin: usize| {
            for part in 0..S::PARTS {
                origins.set(
                    0,
                    column * S::PARTS + part,
                    Real::of((origin * S::PARTS + part) as f64),
                );
            }
        };
        let mut displaced = (0..ROWS).filter(|&front| winners.iter().all(|it| it.0 != front));
        let phase = |row: usize| winners[row].1[row].phase();
        let phases: [S; ROWS] = core::array::from_fn(phase);
        for (step, &(column, mut entries)) in winners.iter().enumerate() {
            if let Some(row) = self.phases {
                phases[step].set(&memory.view(row), 0, step);
                (step..ROWS).for_each(|row| entries[row] = entries[row] * phases[row]);
                entries[step] = S::from_real(entries[step].real().into());
            }
            entries.iter().enumerate().for_each(|(row, entry)| entry.set(&strip, row, column));
            set_origin(step, column);
            if column >= ROWS {
                set_origin(column, displaced.next().expect("one for each"));
            }
        }
        if has_zero_pivot {
            memory.view::<u32>(self.zero_pivot).set(0, 0, 1);
        }
    }
}

/// Eliminates the first `count` columns. Gives the place that won each step, and whether a pivot was zero.
#[inline(always)]
fn eliminate<S: Scalar, const ROWS: usize>(
    copy: &mut [[S; LARGEST_GROUP]; ROWS],
    count: usize,
) -> ([usize; ROWS], bool) {
    let mut places = [0; ROWS];
    let mut has_won = [false; LARGEST_GROUP];
    let mut has_zero_pivot = false;
    let mut multipliers = [S::from_real(0.0); LARGEST_GROUP];
    for step in 0..ROWS {
        let (row, below) = copy[step..].split_first_mut().expect("the step is a row");
        let mut best = 0;
        for (place, (entry, &won)) in row[..count].iter().zip(&has_won).enumerate() {
            best = best.max(if won { 0 } else { bid(entry.size(), place) });
        }
        let winner = (!best & PLACE_BITS) as usize;
        places[step] = winner;
        has_won[winner] = true;
        if row[winner].size().into() == 0.0 {
            row[winner] = S::from_real(STAND_IN);
            has_zero_pivot = true;
        }
        let reciprocal = row[winner].divider()(S::from_real(1.0));
        for ((entry, multiplier), &won) in
            row[..count].iter_mut().zip(&mut multipliers).zip(&has_won)
        {
            *multiplier = if won { S::from_real(0.0) } else { *entry * reciprocal };
            *entry = if won { *entry } else { *multiplier };
        }
        for lower in below {
            let in_pivot_column = lower[winner];
            for (entry, &multiplier) in lower[..count].iter_mut().zip(&multipliers) {
                *entry = *entry - multiplier * in_pivot_column;
            }
        }
    }
    (places, has_zero_pivot)
}

const PLACE_BITS: u32 = LARGEST_GROUP as u32 - 1;

/// The highest bid wins: the largest magnitude to about three digits, and then the first place.
/// Any entry but zero beats zero, and zero beats a column that has won already, which bids 0.
fn bid<T: Real>(entry: T, place: usize) -> u32 {
    let rank = if entry == T::zeroed() { 1 } else { 2 };
    ((entry.magnitude_bits() & !PLACE_BITS) + rank * (PLACE_BITS + 1))
        | (!place as u32 & PLACE_BITS)
}

impl Kernel for PivotRound {
    fn name(&self) -> &'static str {
        "pivot_round"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default();
        if self.is_last() { arguments.writes(self.strip) } else { arguments.reads(self.strip) }
            .address(self.candidates.unwrap_or(self.strip), false)
            .address(self.winners, true)
            .address(self.scratch, self.is_last())
            .address(self.zero_pivot, self.is_last())
            .address(self.phases.unwrap_or(self.scratch), self.is_last())
            .count(self.entrants())
            .count(self.candidates.is_some().into())
    }

    fn cost(&self) -> Cost {
        let entries = STRIP * self.entrants();
        Cost::new(self.strip.dtype, 2 * STRIP * entries, entries * self.strip.dtype.size())
    }

    fn launch(&self, gpu: &Gpu) -> Launch<'_> {
        let size = self.group.min(self.entrants().next_power_of_two()).max(128);
        // Columns that share an invocation share its reads of the pivot column, which pays in large
        // groups. They may take half its registers, and the subgroups' offers half the shared memory.
        let column = STRIP * self.strip.dtype.size();
        let best = if size <= 256 { 1 } else { 2 * gpu.registers / column };
        let least = (4 * column * size).div_ceil(gpu.subgroup * gpu.shared_memory);
        let each = best.max(least).max(size / LARGEST_WORKGROUP).next_power_of_two();
        Launch::new(&[include_str!("scalar.glsl"), include_str!("pivot_round.comp")], self.parts())
            .real(self.strip.dtype)
            .define("SIZE", size)
            .define("EACH", each)
            .define("IS_COMPLEX", self.phases.is_some())
            .define("IS_LAST", self.is_last())
    }

    fn parts(&self) -> usize {
        self.entrants().div_ceil(self.group)
    }

    fn reference(&self, memory: &dyn Memory, groups: Range<usize>) {
        match (self.strip.dtype, self.phases) {
            (Dtype::F32, None) => self.play::<f32, STRIP>(memory, groups),
            (_, None) => self.play::<f64, STRIP>(memory, groups),
            (Dtype::F32, _) => self.play::<Complex<f32>, { STRIP / 2 }>(memory, groups),
            _ => self.play::<Complex<f64>, { STRIP / 2 }>(memory, groups),
        }
    }
}
