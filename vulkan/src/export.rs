//! Device memory that another process maps and fills, so that its arrays never cross to the host.
//!
//! An upload from such memory, or a download to it, is a copy within the device. The host can still
//! read it, through a courier.

use crate::cache::Cache;
use crate::compiler::Compiler;
use crate::courier::{COPYING, Courier, STAGED_BYTES, WRITING};
use crate::memory::{self, Block};
use crate::mover::Mover;
use ash::vk;
use parking_lot::Mutex;
use rowband_core::internal::device::DeviceError;
use std::any::Any;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use vulkano::VulkanObject;
use vulkano::device::Queue;

/// The most in one allocation. Drivers often allow just under twice that.
const LARGEST_PART: usize = 2 << 30;

/// The size of a large page on a GPU, to which CUDA rounds a mapping.
const PAGE: usize = 2 << 20;

/// The open devices, oldest first.
static OPEN: Mutex<Vec<Weak<Exporter>>> = Mutex::new(Vec::new());

/// One open device, as the maker of [`Exported`] memory.
pub(crate) struct Exporter {
    courier: Courier,
    /// It is compiled for the first export.
    mover: OnceLock<Result<Arc<Mover>, DeviceError>>,
    cache: Option<PathBuf>,
}

impl Exporter {
    /// Offers a device for as long as the answer is held.
    pub fn offer(queue: Arc<Queue>, ash: ash::Device, cache: Option<&Path>) -> Arc<Self> {
        let courier = Courier::new(queue, ash);
        let exporter =
            Arc::new(Self { courier, mover: OnceLock::new(), cache: cache.map(Path::to_owned) });
        let mut open = OPEN.lock();
        open.retain(|other| other.strong_count() > 0);
        open.push(Arc::downgrade(&exporter));
        exporter
    }

    /// The place of a source or a sink, if that is on this device.
    pub fn find<'a>(self: &Arc<Self>, place: Option<&'a dyn Any>) -> Option<&'a Span> {
        place?.downcast_ref::<Span>().filter(|span| Arc::ptr_eq(&span.memory.exporter, self))
    }

    fn has_uuid(&self, uuid: &str) -> bool {
        let own = self.courier.queue.device().physical_device().properties().device_uuid;
        u128::from_str_radix(&uuid.replace('-', ""), 16).ok() == own.map(u128::from_be_bytes)
    }

    fn mover(&self) -> Result<Arc<Mover>, DeviceError> {
        let compile = || {
            let cache = Cache::new(self.cache.as_deref());
            Mover::new(&Compiler::new(self.courier.queue.device().clone(), cache)?).map(Arc::new)
        };
        self.mover.get_or_init(compile).clone()
    }
}

/// Memory on a device, in parts of one size that count as lying end to end.
pub struct Exported {
    parts: Vec<Block>,
    part_bytes: usize,
    pub(crate) mover: Arc<Mover>,
    exporter: Arc<Exporter>,
}

/// A place in exported memory.
#[derive(Clone)]
pub struct Span {
    /// The memory.
    pub memory: Arc<Exported>,
    /// The offset in it.
    pub start: usize,
}

impl Exported {
    /// Makes at least so many zero bytes on the open device with this UUID, and gives an opaque
    /// descriptor of each part.
    pub fn new(uuid: &str, bytes: usize) -> Result<(Self, Vec<OwnedFd>), DeviceError> {
        let exporter = OPEN.lock().iter().filter_map(Weak::upgrade).rfind(|it| it.has_uuid(uuid));
        let exporter = exporter.ok_or_else(|| DeviceError::Refused("it is not open".into()))?;
        let count = bytes.div_ceil(LARGEST_PART).max(1);
        let part_bytes = bytes.div_ceil(count).max(1).next_multiple_of(PAGE);
        let Courier { ash, queue, .. } = &exporter.courier;
        let parts = (0..count).map(|_| memory::exportable(queue.device(), part_bytes));
        let (parts, files): (Vec<Block>, _) = parts.collect::<Result<_, _>>()?;
        // The memory may have been another user's.
        exporter.courier.run(&mut [], |commands, _| {
            for part in &parts {
                // SAFETY: `run` gave the command buffer, and the part outlives it.
                unsafe {
                    ash.cmd_fill_buffer(commands, part.buffer.handle(), 0, vk::WHOLE_SIZE, 0)
                };
            }
        })?;
        Ok((Self { parts, part_bytes, mover: exporter.mover()?, exporter }, files))
    }

    /// The size of each part.
    pub fn part_bytes(&self) -> usize {
        self.part_bytes
    }

    /// The size of them all.
    pub fn bytes(&self) -> usize {
        self.parts.len() * self.part_bytes
    }

    /// Takes over what the other process has written. Later submissions to the compute queue come after
    /// that, so it is not waited for: the card takes 0.35 ms to pass from one process to another.
    pub fn acquire(&self) -> Result<(), DeviceError> {
        self.pass(|own| [vk::QUEUE_FAMILY_EXTERNAL, own])
    }

    /// Hands over what the device has written. Vulkan needs this only if the contents matter.
    pub fn release(&self) -> Result<(), DeviceError> {
        self.pass(|own| [own, vk::QUEUE_FAMILY_EXTERNAL])?;
        self.exporter.courier.finish()
    }

    /// `owners` gives the old and the new, from the name of our queues.
    fn pass(&self, owners: fn(u32) -> [u32; 2]) -> Result<(), DeviceError> {
        let courier = &self.exporter.courier;
        let [old, new] = owners(match courier.queue.device().active_queue_family_indices() {
            [only] => *only,
            _ => vk::QUEUE_FAMILY_IGNORED,
        });
        let barrier = |part: &Block| {
            vk::BufferMemoryBarrier::default()
                .src_queue_family_index(old)
                .dst_queue_family_index(new)
                .src_access_mask(WRITING)
                .dst_access_mask(vk::AccessFlags::MEMORY_READ | WRITING)
                .buffer(part.buffer.handle())
                .size(vk::WHOLE_SIZE)
        };
        let all = Vec::from_iter(self.parts.iter().map(barrier));
        // SAFETY: `start` gave the command buffer, and the parts are not dropped until it has run.
        courier.start(|commands, _| unsafe {
            courier.ash.cmd_pipeline_barrier(
                commands,
                COPYING,
                COPYING,
                Default::default(),
                &[],
                &all,
                &[],
            );
        })
    }
}

impl Drop for Exported {
    fn drop(&mut self) {
        // A device that is lost has let go of everything.
        let _ = self.exporter.courier.finish();
    }
}

impl Span {
    /// Fills `to` with some runs of bytes, one after another.
    pub fn read(&self, runs: &[Range<usize>], to: &mut [u8]) -> Result<(), DeviceError> {
        let Exported { mover, exporter, .. } = &*self.memory;
        let mut runs = runs.iter().cloned();
        let mut run = 0..0;
        for share in to.chunks_mut(STAGED_BYTES) {
            let mut moves = Vec::new();
            let mut at = 0;
            while at < share.len() {
                if run.is_empty() {
                    run = runs.next().expect("the runs fill the target");
                }
                let length = run.len().min(share.len() - at);
                moves.push((run.start, at..at + length));
                run.start += length;
                at += length;
            }
            exporter.courier.run(share, |commands, staging| {
                for (part, copies) in self.copies(moves) {
                    // SAFETY: `run` gave the command buffer and a staging buffer with room for the
                    // share, and the copies lie within the part, which outlives them.
                    unsafe {
                        mover.record(&exporter.courier.ash, commands, [part, staging], &copies)
                    };
                }
            })?;
        }
        Ok(())
    }

    /// For each part, its share of some moves. Each is from an offset here to a run elsewhere.
    pub(crate) fn copies(
        &self,
        moves: impl IntoIterator<Item = (usize, Range<usize>)>,
    ) -> impl Iterator<Item = (&Block, Vec<vk::BufferCopy>)> {
        let Exported { parts, part_bytes, .. } = &*self.memory;
        let mut copies = vec![Vec::new(); parts.len()];
        for (offset, to) in moves {
            cut(self.start + offset, to, *part_bytes)
                .for_each(|(part, copy)| copies[part].push(copy));
        }
        parts.iter().zip(copies).filter(|(_, copies)| !copies.is_empty())
    }
}

/// Cuts a move where its source passes from one part to the next.
fn cut(
    from: usize,
    to: Range<usize>,
    part_bytes: usize,
) -> impl Iterator<Item = (usize, vk::BufferCopy)> {
    let end = from + to.len();
    (from / part_bytes..end.div_ceil(part_bytes)).filter_map(move |part| {
        let first = from.max(part * part_bytes);
        let copy = vk::BufferCopy {
            src_offset: (first - part * part_bytes) as u64,
            dst_offset: (to.start + first - from) as u64,
            size: (end.min((part + 1) * part_bytes) - first) as u64,
        };
        (copy.size > 0).then_some((part, copy))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_move_is_cut_at_the_ends_of_parts() {
        let cut = |from, to| {
            let copies = super::cut(from, to, 10);
            Vec::from_iter(copies.map(|(part, it)| (part, it.src_offset, it.dst_offset, it.size)))
        };
        assert_eq!(cut(10, 5..15), [(1, 0, 5, 10)]);
        assert_eq!(cut(7, 100..115), [(0, 7, 100, 3), (1, 0, 103, 10), (2, 0, 113, 2)]);
        assert_eq!(cut(7, 3..3), []);
    }
}
