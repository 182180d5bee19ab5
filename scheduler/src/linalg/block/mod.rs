//! Refines a block of many right-hand sides where A lies. Solves and residuals are products, and
//! only norms come back before the answers do.
//!
//! It takes the common case only. A column that needs more than plain corrections, or whose x is near
//! the ends of its type's range, is left unsettled.

mod on_device;
mod precise;
mod rough;
mod slab;

use super::rhs::Request;
use super::solver::Solver;
use crate::host::HostBuffer;
use crate::runtime::Halt;
use on_device::{Block, units};
use rowband_core::internal::accuracy::{audit::Audit, scaling::Scaling};
use rowband_core::internal::array::Array;
use slab::Slab;
use std::ops::Range;

/// What blocks have left.
#[derive(Default)]
pub struct Remainder {
    /// The columns that are not settled.
    pub open: Vec<usize>,
    /// X, if all of it has stayed on the device.
    pub landed: Option<Array>,
}

/// Settles what it can of all columns. It gives nothing if some answer is worse than the request allows.
pub fn settle(
    solver: &mut Solver,
    request: Request,
    rcond: f64,
    audit: &mut Audit,
    x: &mut HostBuffer,
) -> Result<Option<Remainder>, Halt> {
    by_blocks(solver, request, x, |block| block.settle(request.least, rcond, audit))
}

/// Does the device work of a [`settle`] of so many `steps`, for simulated devices.
pub fn rehearse(solver: &mut Solver, request: Request, steps: usize) -> Result<(), Halt> {
    let rehearse = |block: &mut Block| block.rehearse(steps).and(Ok(Some(Vec::new())));
    by_blocks(solver, request, &mut request.rhs.zeros()?, rehearse).map(drop)
}

/// `work` gives a block's open columns, or nothing to end it all.
fn by_blocks(
    solver: &mut Solver,
    Request { rhs, scaling, block, slab, .. }: Request,
    x: &mut HostBuffer,
    mut work: impl FnMut(&mut Block) -> Result<Option<Vec<usize>>, Halt>,
) -> Result<Option<Remainder>, Halt> {
    let mut left = Remainder::default();
    for columns in even_runs(0..rhs.width, slab) {
        let slab = Slab::upload(solver.plan, solver.a.bands[0].device(), rhs, scaling, columns)?;
        for columns in even_runs(slab.columns.clone(), block) {
            let mut block = Block::new(solver, &slab, columns);
            let open = work(&mut block)?;
            block.finish();
            let Some(open) = open else {
                slab.free(solver.plan);
                return Ok(None);
            };
            left.open.extend(open);
        }
        // A landing serves once, since the ladder may keep this answer while it tries for a better one.
        if let Some(landing) =
            rhs.landing.lock().take_if(|_| slab.is_whole() && left.open.is_empty())
        {
            left.landed = slab.land(solver.plan, &landing)?;
        }
        if left.landed.is_none() {
            slab.download(solver.plan, x)?;
        }
        slab.free(solver.plan);
    }
    Ok(Some(left))
}

/// Some columns, in runs of nearly one length.
fn even_runs(columns: Range<usize>, longest: usize) -> impl Iterator<Item = Range<usize>> {
    let length = columns.len().div_ceil(columns.len().div_ceil(longest));
    columns.clone().step_by(length).map(move |start| start..columns.end.min(start + length))
}

/// Whether the sizes of the unknowns are near enough for norms in the user's units.
pub fn suits(scaling: Scaling, order: usize) -> bool {
    units(scaling, order).iter().all(|&unit| unit > 1e-150)
}
