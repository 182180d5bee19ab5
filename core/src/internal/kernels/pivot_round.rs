//! One round of the tournament that chooses the pivot columns of a strip.
//!
//! Each group of candidates is eliminated in a private copy, and the columns that it pivots on go
//! to the next round. The last round has one group. It leaves its winners eliminated, so that,
//! once exchanged, they are the strip's diagonal block: L on and below the diagonal, U above.

use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// Rows in a strip.
pub const STRIP: usize = 32;

/// The most candidates in a group.
pub const LARGEST_GROUP: usize = 1024;

/// What stands in for a zero pivot, so that the factors can still be tested for growth.
const STAND_IN: f64 = f64::EPSILON / 2.0;

/// A round over a strip whose width is a multiple of [`STRIP`].
pub struct PivotRound {
    /// The strip, from its diagonal on.
    pub strip: Region,
    /// A row of the last round's winners. In the first round every column is a candidate.
    pub candidates: Option<Region>,
    /// Candidates in a group: a power of two, at least 128.
    pub group: usize,
    /// A row for the winners. In the last round it is as wide as the strip, and gets the origins
    /// that an [`Exchange`](super::exchange::Exchange) reads.
    pub winners: Region,
    /// Room for the last round's copy of its group: [`STRIP`] rows of `group` entries.
    pub scratch: Region,
    /// One `u32`, which the last round sets if it meets a zero pivot.
    pub zero_pivot: Region,
}

impl PivotRound {
    fn entrants(&self) -> usize {
        self.candidates.unwrap_or(self.strip).width
    }

    fn is_last(&self) -> bool {
        self.parts() == 1
    }

    fn play<T: Real>(
        &self,
        memory: &dyn Memory,
        group: usize,
        copy: &mut [[T; LARGEST_GROUP]; STRIP],
    ) {
        let (strip, winners) = (memory.view::<T>(self.strip), memory.view::<T>(self.winners));
        let first = group * self.group;
        let count = self.group.min(self.entrants() - first);
        let candidates = self.candidates.map(|candidates| memory.view::<T>(candidates));
        let column =
            |place| candidates.map_or(first + place, |c| c.get(0, first + place).into() as usize);
        for (row, copy) in copy.iter_mut().enumerate() {
            (0..count).for_each(|place| copy[place] = strip.get(row, column(place)));
        }

        let (mut places, mut has_won) = ([0; STRIP], [false; LARGEST_GROUP]);
        for step in 0..STRIP {
            let (row, below) = copy[step..].split_first_mut().expect("the step is a row");
            let bids = row[..count].iter().zip(&has_won).enumerate();
            let best =
                bids.map(|(place, (&entry, &won))| if won { 0 } else { bid(entry, place) }).max();
            let winner = (!best.unwrap_or(0) & PLACE_BITS) as usize;
            (places[step], has_won[winner]) = (winner, true);
            if row[winner] == T::zeroed() {
                row[winner] = T::of(STAND_IN);
                if self.is_last() {
                    memory.view::<u32>(self.zero_pivot).set(0, 0, 1);
                }
            }
            let (reciprocal, mut multipliers) =
                (T::of(1.0) / row[winner], [T::zeroed(); LARGEST_GROUP]);
            for place in (0..count).filter(|&place| !has_won[place]) {
                row[place] = row[place] * reciprocal;
                multipliers[place] = row[place];
            }
            for lower in below {
                let in_pivot_column = lower[winner];
                let entries = lower[..count].iter_mut().zip(&multipliers);
                entries.for_each(|(entry, &multiplier)| {
                    *entry = *entry - multiplier * in_pivot_column
                });
            }
        }

        let columns = places.map(column);
        let mut displaced = (0..STRIP).filter(|front| !columns.contains(front));
        for (step, (place, column)) in places.into_iter().zip(columns).enumerate() {
            winners.set(0, group * STRIP + step, T::of(column as f64));
            if self.is_last() {
                (0..STRIP).for_each(|row| strip.set(row, column, copy[row][place]));
                if column >= STRIP {
                    winners.set(0, column, T::of(displaced.next().expect("one for each") as f64));
                }
            }
        }
    }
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
            .count(self.entrants())
            .count(self.candidates.is_some().into())
    }

    fn cost(&self) -> Cost {
        let entries = STRIP * self.entrants();
        Cost::new(self.strip.dtype, 2 * STRIP * entries, entries * self.strip.dtype.size())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let size = self.group.min(self.entrants().next_power_of_two()).max(128);
        // Columns that share an invocation share its reads of the pivot column.
        let each = (size / 128).min(16 / self.strip.dtype.size());
        Launch::new(&[include_str!("pivot_round.comp")], self.parts())
            .real(self.strip.dtype)
            .define("SIZE", size)
            .define("EACH", each)
            .define("IS_LAST", self.is_last())
    }

    fn parts(&self) -> usize {
        self.entrants().div_ceil(self.group)
    }

    fn reference(&self, memory: &dyn Memory, groups: Range<usize>) {
        with_real!(self.strip.dtype, T => {
            let mut copy = [[0.0; LARGEST_GROUP]; STRIP];
            groups.for_each(|group| self.play::<T>(memory, group, &mut copy));
        })
    }
}
