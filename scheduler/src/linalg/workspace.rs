//! One device's steps of the elimination: finishing a band, and applying it to those below.

use super::blocks::{middle, run_abreast, trsm};
use super::factor::Band;
use super::placement::Placement;
use crate::report::Rung;
use crate::runtime::Plan;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::kernels::pivot_round::{LARGEST_GROUP, PivotRound, STRIP};
use rowband_core::internal::kernels::split_product::{GRANULE, Pack, Packed, SplitProduct};
use rowband_core::internal::kernels::substitute::{Substitute, Triangle};
use rowband_core::internal::kernels::{exchange::Exchange, product::Product};
use rowband_core::internal::layout::Region;
use std::ops::Range;

/// The least depth at which packing for tensor cores pays within a band.
const SPLIT_DEPTH: usize = 256;

/// One device's scratch memory.
pub struct Workspace {
    /// Two rows that tournament rounds take turns to write, and one for a strip's origins.
    winners: Region,
    scratch: Region,
    pub zero_pivot: Region,
    /// The most candidates in a group.
    pivot_group: usize,
    /// Where other devices' finished bands arrive.
    pub arrival: Option<Region>,
    /// The tile, and room for a packed band of U and for a packed block of L for each own band.
    packing: Option<(usize, Region, Vec<Region>)>,
}

impl Workspace {
    pub fn new(
        plan: &mut Plan,
        device: usize,
        placement: &Placement,
        pivot_group: Option<usize>,
    ) -> Self {
        let Placement { rung, padded, height, ref owners, .. } = *placement;
        let (info, height) = (plan.devices()[device].clone(), height.min(padded));
        let owned = owners.iter().filter(|&&owner| owner == device).count();
        let packing = info.tensor_tile.filter(|_| rung == Rung::SplitF16).map(|tile| {
            let mut space =
                |rows| plan.allocate(device, Dtype::F32, 1, Packed::len(rows, height, tile));
            (tile, space(padded), (0..owned).map(|_| space(height)).collect())
        });
        Self {
            winners: plan.allocate(device, rung.dtype(), 3, padded),
            scratch: plan.allocate(device, rung.dtype(), STRIP, LARGEST_GROUP),
            zero_pivot: plan.allocate(device, Dtype::U32, 1, 1),
            pivot_group: pivot_group.unwrap_or(match (info.kind, rung.dtype()) {
                (DeviceKind::Software, _) => 256,
                (DeviceKind::Gpu, Dtype::F64) => LARGEST_GROUP / 2,
                _ => LARGEST_GROUP,
            }),
            arrival: (owned < owners.len())
                .then(|| plan.allocate(device, rung.dtype(), height + 1, padded)),
            packing,
        }
    }

    pub fn free(self, plan: &mut Plan) {
        let packing =
            self.packing.into_iter().flat_map(|(_, upper, lower)| lower.into_iter().chain([upper]));
        packing
            .chain(self.arrival)
            .chain([self.winners, self.scratch, self.zero_pivot])
            .for_each(|region| plan.free(region));
    }

    /// Factors a band that every earlier band has updated.
    pub fn finish(&self, plan: &mut Plan, band: &Band) {
        self.eliminate(plan, band.store.columns(band.rows.start..), 0..band.rows.len());
    }

    /// Eliminates some `rows` of a `panel` that starts at its diagonal, by halves.
    fn eliminate(&self, plan: &mut Plan, panel: Region, rows: Range<usize>) {
        if rows.len() == STRIP {
            return self.eliminate_strip(plan, panel.columns(rows.start..), rows);
        }
        let cut = rows.start + middle(rows.len());
        let (top, bottom) = (panel.rows(rows.start..cut), panel.rows(cut..rows.end));
        // [A11 A12] Q = L11 [U11 U12]
        self.eliminate(plan, panel, rows.start..cut);
        // L21 = A21 / U11
        let lower = bottom.columns(rows.start..cut);
        run_abreast(plan, [trsm(lower, Triangle::upper(top.columns(rows.start..cut)))]);
        // A22 -= L21 U12
        let splits = lower.width >= SPLIT_DEPTH && lower.height.is_multiple_of(GRANULE);
        self.subtract(plan, &[(bottom.columns(cut..), lower)], top.columns(cut..), splits);
        // A22 Q = L22 U22
        self.eliminate(plan, panel, cut..rows.end);
    }

    /// Chooses a strip's pivots, exchanges them to the front of the whole panel, and solves for U.
    fn eliminate_strip(&self, plan: &mut Plan, panel: Region, rows: Range<usize>) {
        let (strip, origins) = (panel.rows(rows), self.winners.rows(2..).columns(..panel.width));
        // A round's time grows with its groups, so they are the smallest that two rounds will do with.
        let enough = if strip.width <= self.pivot_group {
            strip.width
        } else {
            (STRIP * strip.width - 1).isqrt() + 1
        };
        let (group, mut candidates) =
            (enough.next_power_of_two().clamp(128, self.pivot_group), None);
        for turn in [0, 1].into_iter().cycle() {
            let groups = candidates.unwrap_or(strip).width.div_ceil(group);
            let winners = if groups == 1 {
                origins
            } else {
                self.winners.rows(turn..=turn).columns(..groups * STRIP)
            };
            plan.run(PivotRound {
                strip,
                candidates,
                group,
                winners,
                scratch: self.scratch,
                zero_pivot: self.zero_pivot,
            });
            if groups == 1 {
                break;
            }
            candidates = Some(winners);
        }
        plan.run(Exchange { matrix: panel, origins, pivots: STRIP, undoes: false });
        if strip.width > STRIP {
            let triangle = Triangle::lower(strip.columns(..STRIP)).transposed();
            plan.run(Substitute { rows: strip.columns(STRIP..).transposed(), triangle });
        }
    }

    /// Applies a finished band to some bands `below`.
    pub fn update(&self, plan: &mut Plan, finished: &Band, below: &[&Band]) {
        let (pivots, rest) = (finished.rows.clone(), finished.rows.end..);
        // L21 = A21 Q / U11
        below.iter().for_each(|band| plan.run(finished.exchange(band.entries(), false)));
        let lower = |band: &Band| band.entries().columns(pivots.clone());
        run_abreast(
            plan,
            below.iter().map(|band| trsm(lower(band), Triangle::upper(finished.diagonal()))),
        );
        // A22 -= L21 U12
        let blocks: Vec<_> =
            below.iter().map(|band| (band.entries().columns(rest.clone()), lower(band))).collect();
        self.subtract(plan, &blocks, finished.entries().columns(rest), true);
    }

    /// result -= lower `upper`, for each (result, lower) in `blocks`.
    fn subtract(&self, plan: &mut Plan, blocks: &[(Region, Region)], upper: Region, splits: bool) {
        let Some((tile, upper_space, lower_spaces)) =
            self.packing.as_ref().filter(|_| splits && !blocks.is_empty())
        else {
            return blocks
                .iter()
                .for_each(|&(result, lower)| plan.run(Product::subtract(result, lower, upper)));
        };
        let mut pack = |source: Region, space: Region| {
            let packed = Packed::new(space, source.height, source.width, *tile);
            plan.run(Pack { source, packed });
            packed
        };
        let right = pack(upper.transposed(), *upper_space);
        let lefts: Vec<_> = blocks
            .iter()
            .zip(lower_spaces)
            .map(|(&(_, lower), &space)| pack(lower, space))
            .collect();
        blocks
            .iter()
            .zip(lefts)
            .for_each(|(&(result, _), left)| plan.run(SplitProduct { result, left, right }));
    }
}
