//! Moves rows between a [`Stored`] matrix and the devices, a piece at a time through memory that is
//! used again: a fresh page costs more than its copy.
//!
//! Complex rows go as they lie to the even rows of a real form. That makes it the real form of the
//! conjugate matrix, whose factors' even rows are in turn the ones that are wanted.

use super::probe::{Entry, rejection};
use super::stored::{Stored, least_rows, runs};
use crate::host::{HostBuffer, Readback, SHARE};
use crate::linalg::blas::distinct;
use crate::linalg::matrix::{Band, BandMap, BandMatrix};
use crate::linalg::vectors::Vectors;
use crate::report::Error;
use crate::runtime::{Halt, Plan};
use parking_lot::Mutex;
use rayon::prelude::*;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::kernels::fill::Fill;
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::Source;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

/// The most that one list transfers.
const PIECE_BYTES: usize = 32 << 20;

/// Two downloads are under way while the host works on a third.
const PIECES_AT_ONCE: usize = 3;

const PAGE: usize = 4096;

/// A region in runs of whole rows, each with its first row. The first of all is `top`.
fn pieces((top, region): (usize, Region)) -> impl Iterator<Item = (usize, Region)> {
    let height = (PIECE_BYTES / size_of::<f64>() / region.width).max(1);
    runs(0..region.height, height).map(move |rows| (top + rows.start, region.rows(rows)))
}

/// Has the system map every page.
pub fn touch(buffer: &mut HostBuffer) {
    let pages = buffer.values_mut::<u8>().par_chunks_mut(PAGE).with_min_len(SHARE / PAGE);
    pages.for_each(|page| page[0] = std::hint::black_box(page[0]));
}

/// The rows of a `band` that stand for those of `a`, and the first of them. A triangle's start at the
/// band's diagonal.
pub fn own_rows(a: &Stored, band: &Band) -> (usize, Region) {
    let top = band.rows.start / a.parts();
    let rows = distinct(band.entries(), a.parts() == 2);
    let height = rows.height.min(a.height.min(a.width) - top);
    (top, rows.rows(..height).columns(a.columns(top).start * a.parts()..))
}

/// Uploads the rows of `a` that have pivots. The `map`'s further rows get an identity in the further
/// columns, up to `width`.
pub fn upload(
    plan: &mut Plan,
    a: &Stored,
    map: BandMap,
    width: usize,
) -> Result<BandMatrix, Error> {
    let zeros = BandMatrix::zeros(plan, Dtype::F64, map, 0, width);
    let bands = &zeros.bands;
    let padding = width - a.width * a.parts();
    let block = |band| {
        let (top, rows) = own_rows(a, band);
        (top, rows.columns(..rows.width - padding))
    };
    upload_blocks(plan, a, bands.iter().map(block))?;
    if let Some(last) = bands.last().map(Band::entries).filter(|_| padding > 0) {
        let corner = last.rows(last.height - padding..).columns(width - padding..);
        plan.run(Fill::ones_on_diagonal(corner));
    }
    Ok(BandMatrix { is_complex: a.parts() == 2, ..zeros })
}

/// Uploads some `rows` as vectors for the factors that start with `band`.
pub fn upload_vectors(
    plan: &mut Plan,
    stored: &Stored,
    rows: Range<usize>,
    band: Region,
) -> Result<Vectors, Error> {
    let mut vectors = Vectors::zeros(plan, band.buffer.device, rows.len(), band);
    let [place, _] = vectors.visit(plan, band.buffer.device)?;
    upload_blocks(plan, stored, [(rows.start, place.columns(..stored.width * stored.parts()))])?;
    Ok(vectors)
}

/// Fills each block with the ends of the rows from the one that comes with it.
fn upload_blocks(
    plan: &mut Plan,
    stored: &Stored,
    blocks: impl IntoIterator<Item = (usize, Region)>,
) -> Result<(), Error> {
    let pieces = Vec::from_iter(blocks.into_iter().flat_map(pieces));
    let scratch = Arc::new(Mutex::new(room_for(&pieces)?));
    for (top, target) in pieces {
        let rows = top..top + target.height;
        if let Some(bytes) = stored.plain_rows(rows.clone()) {
            plan.upload(bytes, target);
        } else {
            let width = target.width;
            let source = Widened { stored: stored.clone(), rows, width, scratch: scratch.clone() };
            plan.upload_from(Arc::new(source), target);
        }
    }
    Ok(())
}

fn room_for(pieces: &[(usize, Region)]) -> Result<HostBuffer, Error> {
    Ok(HostBuffer::new(pieces.iter().map(|piece| piece.1.bytes()).max().unwrap_or(0))?)
}

/// The last `width` reals of some rows, which are made `f64` only when a device asks for them.
struct Widened {
    stored: Stored,
    rows: Range<usize>,
    width: usize,
    scratch: Arc<Mutex<HostBuffer>>,
}

impl Source for Widened {
    fn read(&self, visit: &mut dyn FnMut(&[u8])) {
        let Self { stored, rows, width, scratch } = self;
        let mut scratch = scratch.lock();
        let piece = &mut scratch.values_mut::<f64>()[..rows.len() * width];
        let lines = piece.par_chunks_mut(*width).zip(rows.clone());
        lines.with_min_len(least_rows(*width)).for_each(|(reals, row)| {
            let columns = stored.columns(row);
            let (absent, held) = reals.split_at_mut(width - columns.len() * stored.parts());
            absent.fill(0.0);
            stored.read(row, columns.start, held);
        });
        visit(bytemuck::cast_slice(piece));
    }
}

/// Some rows that have come from a device.
pub struct Piece<'a, S> {
    pub top: usize,
    pub width: usize,
    entries: &'a mut [S],
}

impl<S: Entry> Piece<'_, S> {
    /// Each row, with its place in the matrix.
    pub fn rows(&mut self) -> impl IndexedParallelIterator<Item = (usize, &mut [S])> {
        let places = (self.top..self.top + self.entries.len() / self.width).into_par_iter();
        places.zip(self.entries.par_chunks_mut(self.width)).with_min_len(least_rows(self.width))
    }

    /// Writes each row into its target, in the manner of `stored`, if the check `accepts` them all.
    pub fn deliver(
        mut self,
        stored: &Stored,
        targets: &mut [&mut [u8]],
        accepts: impl Fn(usize, &[S]) -> bool + Sync,
    ) -> Result<(), Error> {
        let targets = &mut targets[self.top..];
        let passes = self.rows().zip(targets).all(|((row, entries), target)| {
            stored.write(entries, target);
            accepts(row, entries)
        });
        passes.then_some(()).ok_or_else(rejection)
    }
}

/// Shows `visit` the `blocks` from the top down. Each comes with its first row.
pub fn download<S: Entry>(
    plan: &mut Plan,
    blocks: impl IntoIterator<Item = (usize, Region)>,
    mut visit: impl FnMut(Piece<S>) -> Result<(), Error>,
) -> Result<(), Halt> {
    let pieces = Vec::from_iter(blocks.into_iter().flat_map(pieces));
    let mut under_way = VecDeque::new();
    for &(_, region) in pieces.iter().take(PIECES_AT_ONCE) {
        under_way.push_back(plan.download_to(region, Arc::new(Readback::from(room_for(&pieces)?))));
    }
    for (index, &(top, region)) in pieces.iter().enumerate() {
        let mut room = plan.receive(under_way.pop_front().expect("each piece is asked for"))?;
        let reals = &mut room.values_mut::<f64>()[..region.height * region.width];
        let entries = bytemuck::cast_slice_mut(reals);
        visit(Piece { top, width: region.width / S::PARTS, entries })?;
        if let Some(&(_, next)) = pieces.get(index + PIECES_AT_ONCE) {
            under_way.push_back(plan.download_to(next, Arc::new(Readback::from(room))));
            plan.flush(next.buffer.device);
        }
    }
    Ok(())
}
