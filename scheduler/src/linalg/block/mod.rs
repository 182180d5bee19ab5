//! Refines a block of many right-hand sides where A lies. Solves and residuals are products, and
//! only norms come back before the answers do.
//!
//! It takes the common case only. A column that needs more than plain corrections, or whose x is near
//! the ends of its type's range, is left unsettled.

mod on_device;
mod precise;
mod rough;
mod scaled;

use super::rhs::Request;
use super::solver::Solver;
use crate::host::HostBuffer;
use crate::report::Error;
use crate::runtime::Halt;
use on_device::{Block, units};
use rowband_core::internal::accuracy::{audit::Audit, scaling::Scaling};
use scaled::Scaled;

/// Settles what it can of the columns, and gives the others. It gives nothing if some answer is
/// worse than the request allows.
pub fn settle(
    solver: &mut Solver,
    request: Request,
    rcond: f64,
    audit: &mut Audit,
    x: &mut HostBuffer,
) -> Result<Option<Vec<usize>>, Halt> {
    let Request { rhs, scaling, least, .. } = request;
    let mut blocks = blocks(request);
    // The first block is the largest, so that the later ones fit in the memory of earlier ones.
    let mut gather = |spare| {
        blocks.next().map(|columns| Scaled::gather(rhs, scaling, columns, spare)).transpose()
    };
    let mut open = Vec::new();
    let mut next = gather(None)?;
    let mut answered: Option<Scaled> = None;
    while let Some(scaled) = next {
        // The host turns the last block and the next while the devices work on this one. It waits for
        // the upload, whose copying would otherwise queue behind that work.
        let block = Block::upload(solver, rhs, scaling, scaled)?;
        let (settled, gathered) = std::thread::scope(|scope| {
            let host =
                scope.spawn(|| gather(answered.take().map(|it| it.scatter(rhs, scaling, x))));
            (block.settle(least, rcond, audit), host.join())
        });
        let Some((answers, unsettled)) = settled? else { return Ok(None) };
        next = gathered.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        answered = Some(answers);
        open.extend(unsettled);
    }
    if let Some(answers) = answered {
        answers.scatter(rhs, scaling, x);
    }
    Ok(Some(open))
}

/// Does the device work of a [`settle`] of so many `steps`, for simulated devices.
pub fn rehearse(solver: &mut Solver, request: Request, steps: usize) -> Result<(), Halt> {
    let Request { rhs, scaling, .. } = request;
    for columns in blocks(request) {
        let vectors = HostBuffer::new(columns.len() * rhs.order * size_of::<f64>());
        let scales = vec![(0, 1.0); columns.len()];
        let scaled = Scaled { columns, scales, vectors: vectors.map_err(Error::from)? };
        Block::upload(solver, rhs, scaling, scaled)?.rehearse(steps)?;
    }
    Ok(())
}

/// The columns, in blocks of nearly one size.
fn blocks(Request { rhs, columns, block, .. }: Request<'_>) -> impl Iterator<Item = &[usize]> {
    columns.chunks(rhs.width.div_ceil(rhs.width.div_ceil(block)))
}

/// Whether the sizes of the unknowns are near enough for norms in the user's units.
pub fn suits(scaling: Scaling, order: usize) -> bool {
    units(scaling, order).iter().all(|&unit| unit > 1e-150)
}
