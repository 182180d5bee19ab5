//! Factors one band on its device: by halves, down to strips whose pivots a tournament chooses.

use crate::linalg::blas::{distinct, gemm, middle, trsm};
use crate::linalg::matrix::{Band, BandMatrix};
use crate::linalg::packing::Packing;
use crate::linalg::placement::Placement;
use crate::runtime::Plan;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::kernels::pivot_round::{LARGEST_GROUP, PivotRound, STRIP};
use rowband_core::internal::kernels::substitute::Triangle;
use rowband_core::internal::kernels::{complex::Expand, exchange::Exchange};
use rowband_core::internal::layout::Region;
use std::ops::Range;

/// Where each strip's pivots may come from.
#[derive(Clone, Copy)]
pub struct Search {
    /// The columns of reals, from the strip's diagonal on.
    pub width: usize,
    /// The word that a zero pivot sets.
    pub zero_pivot: Region,
}

/// One device's scratch memory.
pub struct Workspace {
    /// Two rows that tournament rounds take turns to write, and one for a strip's origins.
    winners: Region,
    scratch: Region,
    pub zero_pivot: Region,
    /// Only for a complex matrix.
    pub phases: Option<Region>,
    /// The most candidates in a group.
    pub pivot_group: usize,
    pub packing: Option<Packing>,
}

impl Workspace {
    pub fn new(plan: &mut Plan, device: usize, matrix: &BandMatrix, placement: &Placement) -> Self {
        let dtype = placement.rung.dtype();
        Self {
            winners: plan.allocate(device, dtype, 3, matrix.order()),
            scratch: plan.allocate(device, dtype, STRIP, LARGEST_GROUP),
            zero_pivot: plan.allocate(device, Dtype::U32, 1, 1),
            phases: matrix.is_complex.then(|| plan.allocate(device, dtype, 1, matrix.order())),
            // A group's candidates must fit in the registers of one workgroup.
            pivot_group: placement.pivot_group.unwrap_or(
                match (plan.devices()[device].kind, dtype) {
                    (DeviceKind::Software, _) | (DeviceKind::Gpu, Dtype::F64) => LARGEST_GROUP / 2,
                    _ => LARGEST_GROUP,
                },
            ),
            packing: Packing::new(plan, device, matrix, placement.rung),
        }
    }

    /// The phases are the caller's to free.
    pub fn free(self, plan: &mut Plan) {
        [self.winners, self.scratch, self.zero_pivot].into_iter().for_each(|it| plan.free(it));
        self.packing.into_iter().for_each(|packing| packing.free(plan));
    }

    /// The reals in an entry.
    pub fn parts(&self) -> usize {
        1 + usize::from(self.phases.is_some())
    }

    pub fn distinct(&self, rows: Region) -> Region {
        distinct(rows, self.phases.is_some())
    }

    /// Eliminates some `rows` of the matrix, which lie in `band`, by halves.
    pub fn eliminate(&self, plan: &mut Plan, band: &Band, rows: Range<usize>, search: Search) {
        if rows.len() == STRIP {
            return self.eliminate_strip(plan, band, rows, search);
        }
        let cut = rows.start + middle(rows.len());
        let top = band.part(rows.start..cut);
        let bottom = self.distinct(band.part(cut..rows.end));
        // [A11 A12] Q = L11 [U11 U12]
        self.eliminate(plan, band, rows.start..cut, search);
        // L21 = A21 / U11
        let lower = bottom.columns(rows.start..cut);
        trsm(plan, [(lower, Triangle::upper(top.columns(rows.start..cut)))]);
        // A22 -= L21 U12
        let packing = self.packing.as_ref().filter(|it| it.pays(lower.height, lower.width));
        gemm(plan, &[(bottom.columns(cut..), lower)], top.columns(cut..), packing);
        // A22 Q = L22 U22
        self.eliminate(plan, band, cut..rows.end, search);
    }

    /// Chooses a strip's pivots, exchanges them to the front in the whole band, and solves for U.
    fn eliminate_strip(&self, plan: &mut Plan, band: &Band, rows: Range<usize>, search: Search) {
        let diagonal = rows.start;
        let whole = band.part(rows.clone());
        let strip = whole.columns(diagonal..);
        let phases = self.phases.map(|phases| phases.columns(rows));
        let searched = diagonal..diagonal + search.width.min(strip.width);
        let entrants = self.distinct(whole.columns(searched.clone()));
        let origins = self.tournament(plan, entrants, phases, search.zero_pivot);
        let matrix = band.store.columns(searched);
        plan.run(Exchange { matrix, origins, pivots: STRIP, undoes: false });
        if phases.is_some() {
            plan.run(Expand { strip: whole, diagonal, phases });
        } else if strip.width > STRIP {
            let triangle = Triangle::lower(strip.columns(..STRIP)).transposed();
            trsm(plan, [(strip.columns(STRIP..).transposed(), triangle)]);
        }
    }

    /// Lets groups of columns compete until one group is left, and gives the origins that it finds.
    fn tournament(
        &self,
        plan: &mut Plan,
        strip: Region,
        phases: Option<Region>,
        zero_pivot: Region,
    ) -> Region {
        let scratch = self.scratch;
        let mut entrants = strip.width / (STRIP / strip.height);
        // A round's time grows with its groups, so they are the smallest that two rounds will do with.
        let enough = if entrants <= self.pivot_group {
            entrants
        } else {
            (strip.height * entrants - 1).isqrt() + 1
        };
        let group = enough.next_power_of_two().clamp(128, self.pivot_group);
        let mut candidates = None;
        let mut turn = 0;
        loop {
            let groups = entrants.div_ceil(group);
            let winners = match groups {
                1 => self.winners.rows(2..).columns(..strip.width),
                _ => self.winners.rows(turn..=turn).columns(..groups * strip.height),
            };
            plan.run(PivotRound { strip, candidates, group, winners, scratch, zero_pivot, phases });
            if groups == 1 {
                return winners;
            }
            candidates = Some(winners);
            entrants = winners.width;
            turn = 1 - turn;
        }
    }
}
