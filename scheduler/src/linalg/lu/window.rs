//! Pivots from a window: the next few hundred columns, which one workgroup can search.
//!
//! That takes a third of the time of a tournament among all columns, and keeps the exchanges local. It
//! serves most matrices, but not one with a zero leading block, say. Large multipliers show that.

use super::panel::{Search, Workspace};
use crate::linalg::matrix::Band;
use crate::runtime::{Halt, Pending, Plan};
use rowband_core::internal::array::Dtype;
use rowband_core::internal::kernels::multipliers::LargeMultipliers;
use rowband_core::internal::kernels::pivot_round::STRIP;
use rowband_core::internal::kernels::{annul::Annul, convert::Convert};
use rowband_core::internal::layout::Region;

/// Among 10^7 normal draws the largest is about 5.5 deviations, and among 128 hardly ever under 1.5.
/// So a random matrix stays under this. Sparse solvers allow 10 or 100.
const LARGEST_MULTIPLIER: f32 = 4.0;

/// The columns of reals in a window.
pub fn width(workspace: &Workspace, band: &Band) -> usize {
    let parts = workspace.parts();
    // Growth rises with the order, and a wider window offsets that: 128 up to 4096, 256 up to 16384.
    let columns = (2 * (band.store.width / parts).isqrt()).next_power_of_two();
    columns.clamp(128, workspace.pivot_group) * parts
}

/// Whether a window serves a band's first strip, which is tried on a copy.
pub fn serves_first_strip(
    plan: &mut Plan,
    workspace: &Workspace,
    band: &Band,
) -> Result<bool, Halt> {
    let store = plan.allocate(band.device(), band.store.dtype, STRIP, band.store.width);
    plan.run(Convert::copy(band.store.rows(..STRIP), store));
    let strip = Band { rows: band.rows.start..band.rows.start + STRIP, store, ..band.clone() };
    let failed = eliminate(plan, workspace, &strip);
    let word = plan.download(failed)?;
    [store, failed].into_iter().for_each(|region| plan.free(region));
    has_served(plan, word)
}

/// A band that is being factored with a window. If that fails, its update changes nothing.
pub struct Attempt {
    band: Band,
    /// The band as it was.
    backup: Region,
    word: Pending,
}

impl Attempt {
    pub fn start(plan: &mut Plan, workspace: &Workspace, band: &Band) -> Result<Self, Halt> {
        let Region { dtype, height, width, .. } = band.store;
        let changing = band.store.columns(band.rows.start..);
        // Of one size for all bands, so that the device's pool has it ready.
        let backup = plan.allocate(band.device(), dtype, height, width).columns(band.rows.start..);
        plan.run(Convert::copy(changing, backup));
        let failed = eliminate(plan, workspace, band);
        plan.run(Annul { band: changing, condition: failed });
        let word = plan.download(failed)?;
        plan.free(failed);
        plan.flush(band.device());
        Ok(Self { band: band.clone(), backup, word })
    }

    /// Waits for it. If it has failed, gives the band, which is as it was before.
    pub fn finish(self, plan: &mut Plan) -> Result<Option<Band>, Halt> {
        let Self { band, backup, word } = self;
        let has_failed = !has_served(plan, word)?;
        if has_failed {
            plan.run(Convert::copy(backup, band.store.columns(band.rows.start..)));
        }
        plan.free(backup);
        Ok(has_failed.then_some(band))
    }
}

/// Gives a word that is set if a pivot was zero or a multiplier large.
fn eliminate(plan: &mut Plan, workspace: &Workspace, band: &Band) -> Region {
    let failed = plan.allocate(band.device(), Dtype::U32, 1, 1);
    let search = Search { width: width(workspace, band), zero_pivot: failed };
    workspace.eliminate(plan, band, band.rows.clone(), search);
    let rows = band.entries().columns(band.rows.start..);
    plan.run(LargeMultipliers { rows, limit: LARGEST_MULTIPLIER, found: failed });
    failed
}

fn has_served(plan: &mut Plan, word: Pending) -> Result<bool, Halt> {
    Ok(plan.receive(word)?.values_mut::<u32>()[0] == 0)
}
