//! Moves pivot columns to the front of a matrix, or back again.
//!
//! `origins` is a row that tells, for each column, where it comes from. It holds reals, so that it
//! can be a row of the band that it describes. A column that leaves the front goes to a place that
//! a pivot left, so only the first `pivots` origins, and those that they point to, are ever read.

use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::with_real;
use core::ops::Range;

/// The most pivots in one exchange, and so the tallest band.
pub const MOST_PIVOTS: usize = 2048;

/// Gives column j of `matrix` what column `origins[j]` held; if `undoes`, the reverse.
#[allow(missing_docs)]
pub struct Exchange {
    pub matrix: Region,
    pub origins: Region,
    pub pivots: usize,
    pub undoes: bool,
}

impl Kernel for Exchange {
    fn name(&self) -> &'static str {
        "exchange"
    }

    fn arguments(&self) -> Arguments {
        let arguments = Arguments::default().writes(self.matrix).address(self.origins, false);
        arguments.count(self.pivots).count(self.undoes.into())
    }

    fn cost(&self) -> Cost {
        // A scattered entry costs a whole sector of memory.
        Cost::moving(2 * self.matrix.bytes().min(self.matrix.height * self.pivots * 36))
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let lanes = if self.pivots <= 32 { 32 } else { 256 };
        Launch::new(&[include_str!("exchange.comp")], self.matrix.height.div_ceil(256 / lanes))
            .real(self.matrix.dtype)
            .define("LANES", lanes)
            .define("EACH", self.pivots.div_ceil(lanes).next_power_of_two())
    }

    fn parts(&self) -> usize {
        self.matrix.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        with_real!(self.matrix.dtype, T => self.exchange::<T>(memory, rows))
    }
}

impl Exchange {
    fn exchange<T: Real>(&self, memory: &dyn Memory, rows: Range<usize>) {
        let (matrix, origins) = (memory.view::<T>(self.matrix), memory.view::<T>(self.origins));
        let origin = |column| origins.get(0, column).into() as usize;
        let vacated = (0..self.pivots).map(origin).filter(|&column| column >= self.pivots);
        let moves = (0..self.pivots).chain(vacated).map(|to| (origin(to), to));
        let moves = moves.map(|(from, to)| if self.undoes { (to, from) } else { (from, to) });
        let moves: arrayvec::ArrayVec<_, { 2 * MOST_PIVOTS }> = moves.collect();
        let mut held = [T::zeroed(); 2 * MOST_PIVOTS];
        for row in rows {
            let row = matrix.row_cells(row);
            moves.iter().zip(&mut held).for_each(|(&(from, _), held)| *held = row[from].get());
            moves.iter().zip(&held).for_each(|(&(_, to), &held)| row[to].set(held));
        }
    }
}
