//! Pivots from a window: the next few hundred columns, which one workgroup can search.
//!
//! That takes a third of the time of a tournament among all columns, and keeps the exchanges local. It
//! serves most matrices, but not one with a zero leading block, say. Large multipliers show that.

use super::panel::{Search, Workspace};
use crate::linalg::matrix::Band;
use crate::runtime::{Halt, Plan};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::kernels::pivot_round::STRIP;
use rowband_core::internal::kernels::{convert::Convert, multipliers::LargeMultipliers};

/// Among 10^7 normal draws the largest is about 5.5 deviations, and among 128 hardly ever under 1.5.
/// So a random matrix stays under this. Sparse solvers allow 10 or 100.
const LARGEST_MULTIPLIER: f32 = 4.0;

/// What the bands so far say of the next.
#[derive(Default)]
pub struct Window {
    has_served: bool,
    /// The bands since it last did, or since the first.
    misses: usize,
}

impl Window {
    /// Factors a band, or leaves it as it was if the pivots would be poor or would save nothing.
    pub fn try_to_factor(
        &mut self,
        plan: &mut Plan,
        workspace: &Workspace,
        band: &Band,
    ) -> Result<bool, Halt> {
        let columns = (band.store.width - band.rows.start) / parts(workspace);
        // Each answer costs a wait for the device, so a matrix that has said no is asked ever less often.
        let is_due = self.misses == 0 || self.misses.is_power_of_two();
        self.has_served = columns > workspace.pivot_group
            && is_due
            && (self.has_served || serves_first_strip(plan, workspace, band)?)
            && factor_or_restore(plan, workspace, band)?;
        self.misses = if self.has_served { 0 } else { self.misses + 1 };
        Ok(self.has_served)
    }
}

fn parts(workspace: &Workspace) -> usize {
    1 + usize::from(workspace.phases.is_some())
}

/// Tries it on a copy.
fn serves_first_strip(plan: &mut Plan, workspace: &Workspace, band: &Band) -> Result<bool, Halt> {
    let store = plan.allocate(band.device(), band.store.dtype, STRIP, band.store.width);
    plan.run(Convert::copy(band.store.rows(..STRIP), store));
    let strip = Band { rows: band.rows.start..band.rows.start + STRIP, store, ..band.clone() };
    let serves = factor(plan, workspace, &strip)?;
    plan.free(store);
    Ok(serves)
}

fn factor_or_restore(plan: &mut Plan, workspace: &Workspace, band: &Band) -> Result<bool, Halt> {
    let changing = band.store.columns(band.rows.start..);
    // Of one size for all bands, so that the device's pool has it ready.
    let room = plan.allocate(band.device(), changing.dtype, changing.height, band.store.width);
    let kept = room.columns(band.rows.start..);
    plan.run(Convert::copy(changing, kept));
    let serves = factor(plan, workspace, band)?;
    if !serves {
        plan.run(Convert::copy(kept, changing));
    }
    plan.free(room);
    Ok(serves)
}

/// The columns of reals in a window.
pub fn width(workspace: &Workspace, band: &Band) -> usize {
    // Growth rises with the order, and a wider window offsets that: 128 up to 4096, 256 up to 16384.
    let columns = (2 * (band.store.width / parts(workspace)).isqrt()).next_power_of_two();
    columns.clamp(128, workspace.pivot_group) * parts(workspace)
}

/// Says whether no pivot was zero and no multiplier large.
fn factor(plan: &mut Plan, workspace: &Workspace, band: &Band) -> Result<bool, Halt> {
    let width = width(workspace, band);
    let found = plan.allocate(band.device(), Dtype::U32, 1, 1);
    workspace.eliminate(plan, band, band.rows.clone(), Search { width, zero_pivot: found });
    let rows = band.entries().columns(band.rows.start..);
    plan.run(LargeMultipliers { rows, limit: LARGEST_MULTIPLIER, found });
    let word = plan.download(found)?;
    plan.free(found);
    Ok(plan.receive(word)?.values_mut::<u32>()[0] == 0)
}
