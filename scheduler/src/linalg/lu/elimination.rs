//! The steps of LU's sweep, with tournament pivoting in strips.

use crate::linalg::blas::{distinct, gemm, middle, trsm};
use crate::linalg::matrix::{Band, BandMatrix};
use crate::linalg::packing::Packing;
use crate::linalg::placement::Placement;
use crate::linalg::sweep::Steps;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::kernels::complex::Expand;
use rowband_core::internal::kernels::pivot_round::{LARGEST_GROUP, PivotRound, STRIP};
use rowband_core::internal::kernels::substitute::Triangle;
use rowband_core::internal::kernels::{exchange::Exchange, fill::Fill};
use rowband_core::internal::layout::Region;
use std::collections::BTreeMap;
use std::ops::Range;

/// For each column from a band's diagonal on, where it stood before that band's exchanges.
pub fn origins(band: &Band) -> Region {
    band.store.rows(band.rows.len()..).columns(band.rows.start..)
}

/// A band's exchanges, applied to the columns of a full-width `matrix`, or undone there.
pub fn exchange(band: &Band, matrix: Region, undoes: bool) -> Exchange {
    let matrix = matrix.columns(band.rows.start..);
    Exchange { matrix, origins: origins(band), pivots: band.rows.len(), undoes }
}

/// Each device's scratch memory.
pub struct Elimination(BTreeMap<usize, Workspace>);

impl Elimination {
    pub fn new(plan: &mut Plan, matrix: &BandMatrix, placement: &Placement) -> Self {
        let workspace = |device| (device, Workspace::new(plan, device, matrix, placement));
        Self(matrix.devices().into_iter().map(workspace).collect())
    }

    /// A word on each device, which is not zero if a pivot there was.
    pub fn zero_pivots(&self) -> impl Iterator<Item = Region> {
        self.0.values().map(|workspace| workspace.zero_pivot)
    }

    /// On each device, a row with the phases of the complex pivots there. It is the caller's to free.
    pub fn phases(&self) -> BTreeMap<usize, Region> {
        self.0.iter().filter_map(|(&device, workspace)| Some((device, workspace.phases?))).collect()
    }

    pub fn free(self, plan: &mut Plan) {
        for Workspace { winners, scratch, zero_pivot, packing, .. } in self.0.into_values() {
            [winners, scratch, zero_pivot].into_iter().for_each(|region| plan.free(region));
            packing.into_iter().for_each(|packing| packing.free(plan));
        }
    }
}

impl Steps for Elimination {
    fn factor(&mut self, plan: &mut Plan, band: &Band) -> Result<(), Halt> {
        plan.run(Fill::counting(origins(band)));
        self.0[&band.device()].eliminate(plan, band, band.rows.clone());
        Ok(())
    }

    fn update(&self, plan: &mut Plan, factored: &Band, below: &[&Band]) {
        let workspace = &self.0[&factored.device()];
        let rows = |band: &Band| workspace.distinct(band.entries());
        let lower = |band: &Band| rows(band).columns(factored.rows.clone());
        // L21 = A21 Q / U11
        below.iter().for_each(|band| plan.run(exchange(factored, rows(band), false)));
        trsm(plan, below.iter().map(|band| (lower(band), Triangle::upper(factored.diagonal()))));
        // A22 -= L21 U12
        let rest = factored.rows.end..;
        let block = |band: &&Band| (rows(band).columns(rest.clone()), lower(band));
        let blocks: Vec<_> = below.iter().map(block).collect();
        gemm(plan, &blocks, factored.entries().columns(rest), workspace.packing.as_ref());
    }
}

struct Workspace {
    /// Two rows that tournament rounds take turns to write, and one for a strip's origins.
    winners: Region,
    scratch: Region,
    zero_pivot: Region,
    /// Only for a complex matrix.
    phases: Option<Region>,
    /// The most candidates in a group.
    pivot_group: usize,
    packing: Option<Packing>,
}

impl Workspace {
    fn new(plan: &mut Plan, device: usize, matrix: &BandMatrix, placement: &Placement) -> Self {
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

    fn distinct(&self, rows: Region) -> Region {
        distinct(rows, self.phases.is_some())
    }

    /// Eliminates some `rows` of the matrix, which lie in `band`, by halves.
    fn eliminate(&self, plan: &mut Plan, band: &Band, rows: Range<usize>) {
        if rows.len() == STRIP {
            return self.eliminate_strip(plan, band, rows);
        }
        let cut = rows.start + middle(rows.len());
        let top = band.part(rows.start..cut);
        let bottom = self.distinct(band.part(cut..rows.end));
        // [A11 A12] Q = L11 [U11 U12]
        self.eliminate(plan, band, rows.start..cut);
        // L21 = A21 / U11
        let lower = bottom.columns(rows.start..cut);
        trsm(plan, [(lower, Triangle::upper(top.columns(rows.start..cut)))]);
        // A22 -= L21 U12
        let packing = self.packing.as_ref().filter(|it| it.pays(lower.height, lower.width));
        gemm(plan, &[(bottom.columns(cut..), lower)], top.columns(cut..), packing);
        // A22 Q = L22 U22
        self.eliminate(plan, band, cut..rows.end);
    }

    /// Chooses a strip's pivots, exchanges them to the front in the whole band, and solves for U.
    fn eliminate_strip(&self, plan: &mut Plan, band: &Band, rows: Range<usize>) {
        let diagonal = rows.start;
        let whole = band.part(rows.clone());
        let strip = whole.columns(diagonal..);
        let phases = self.phases.map(|phases| phases.columns(rows));
        let origins = self.tournament(plan, self.distinct(strip), phases);
        let matrix = band.store.columns(diagonal..);
        plan.run(Exchange { matrix, origins, pivots: STRIP, undoes: false });
        if phases.is_some() {
            plan.run(Expand { strip: whole, diagonal, phases });
        } else if strip.width > STRIP {
            let triangle = Triangle::lower(strip.columns(..STRIP)).transposed();
            trsm(plan, [(strip.columns(STRIP..).transposed(), triangle)]);
        }
    }

    /// Lets groups of columns compete until one group is left, and gives the origins that it finds.
    fn tournament(&self, plan: &mut Plan, strip: Region, phases: Option<Region>) -> Region {
        let Self { scratch, zero_pivot, .. } = *self;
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
