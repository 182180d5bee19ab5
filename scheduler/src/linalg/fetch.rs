//! Brings parts of matrices to the host.

use super::matrix::BandMatrix;
use crate::host::{HostBuffer, Readback};
use crate::report::Error;
use crate::runtime::{Halt, Pending, Plan};
use rowband_core::internal::kernels::convert::Convert;
use rowband_core::internal::layout::Region;
use std::sync::Arc;

/// Starts to bring `region` to the start of some `room` that has been used before, or to new memory.
///
/// Rows with gaps between them are first put together. A GPU takes 2 µs to copy each on its own.
pub fn start(plan: &mut Plan, region: Region, room: Option<HostBuffer>) -> Result<Pending, Error> {
    let room = Arc::new(Readback::from(room.map_or_else(|| HostBuffer::new(region.bytes()), Ok)?));
    if region.is_dense() {
        return Ok(plan.download_to(region, room));
    }
    let dense = plan.allocate(region.buffer.device, region.dtype, region.height, region.width);
    plan.run(Convert::copy(region, dense));
    let pending = plan.download_to(dense, room);
    plan.free(dense);
    Ok(pending)
}

/// Waits for the entries of some regions of `f64`.
pub fn fetch(
    plan: &mut Plan,
    regions: impl IntoIterator<Item = Region>,
) -> Result<Vec<Vec<f64>>, Halt> {
    let pending: Result<Vec<_>, _> = regions.into_iter().map(|it| start(plan, it, None)).collect();
    pending?.into_iter().map(|it| Ok(plan.receive(it)?.values_mut().to_vec())).collect()
}

/// Hands the entries of each of the `blocks`, of which the first is the largest, to `take`. Meanwhile the
/// devices work on the next, which `make` records. With simulated devices nothing is taken.
pub fn in_turn<Block>(
    plan: &mut Plan,
    blocks: &[Block],
    mut make: impl FnMut(&mut Plan, &Block, Option<HostBuffer>) -> Result<Pending, Halt>,
    mut take: impl FnMut(&Block, &[f64]),
) -> Result<(), Halt> {
    let mut coming = blocks.first().map(|first| make(plan, first, None)).transpose()?;
    let mut spare = None;
    for (index, block) in blocks.iter().enumerate() {
        let next = blocks.get(index + 1).map(|next| make(plan, next, spare.take())).transpose()?;
        let pending = std::mem::replace(&mut coming, next).expect("each block is on its way");
        let entries = spare.insert(plan.receive(pending)?).values_mut();
        if !plan.is_simulated() {
            take(block, entries);
        }
    }
    Ok(())
}

/// The diagonal of a square, as a column.
pub fn diagonal_of(square: Region) -> Region {
    Region { width: 1, pitch: square.pitch + 1, ..square }
}

/// Waits for the diagonal of some factors in `f64`. Of a complex matrix it gives the real parts.
pub fn diagonal(plan: &mut Plan, factors: &BandMatrix) -> Result<Vec<f64>, Halt> {
    let entries = fetch(plan, factors.bands.iter().map(|band| diagonal_of(band.diagonal())))?;
    Ok(entries.concat().into_iter().step_by(1 + usize::from(factors.is_complex)).collect())
}
