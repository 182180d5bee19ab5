//! Device memory that another process maps and fills, so that its arrays never cross to the host.
//!
//! An upload from such memory is a copy within the device. The host can still read it, by copies
//! that are submitted here, beside the device's lists.

use crate::error::{fault, raw_fault};
use crate::memory::{self, Staging};
use ash::vk;
use parking_lot::Mutex;
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::list::Source;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Weak};
use vulkano::VulkanObject;
use vulkano::buffer::Buffer;
use vulkano::command_buffer::pool::{
    CommandPool, CommandPoolAlloc, CommandPoolCreateFlags, CommandPoolCreateInfo,
};
use vulkano::device::Queue;
use vulkano::sync::fence::Fence;

/// The most in one allocation. Drivers often allow just under twice that.
const LARGEST_PART: usize = 2 << 30;

/// The size of a large page on a GPU, to which CUDA rounds a mapping.
const PAGE: usize = 2 << 20;

/// The most that one submission brings to the host.
const STAGED_BYTES: usize = 32 << 20;

/// The open devices, oldest first.
static OPEN: Mutex<Vec<Weak<Exporter>>> = Mutex::new(Vec::new());

/// One open device, as the maker of [`Exported`] memory.
pub(crate) struct Exporter {
    courier: Mutex<Option<Courier>>,
    ash: ash::Device,
    queue: Arc<Queue>,
}

/// What a submission needs. It is idle whenever its lock is free.
struct Courier {
    commands: CommandPoolAlloc,
    _pool: CommandPool,
    fence: Fence,
    staging: Option<Staging>,
}

impl Exporter {
    /// Offers a device for as long as the answer is held.
    pub fn offer(queue: Arc<Queue>, ash: ash::Device) -> Arc<Self> {
        let exporter = Arc::new(Self { courier: Mutex::default(), ash, queue });
        let mut open = OPEN.lock();
        open.retain(|other| other.strong_count() > 0);
        open.push(Arc::downgrade(&exporter));
        exporter
    }

    /// Where a source lies, if that is on this device.
    pub fn find<'a>(self: &Arc<Self>, source: &'a dyn Source) -> Option<&'a Span> {
        let span = source.place()?.downcast_ref::<Span>()?;
        Arc::ptr_eq(&span.memory.exporter, self).then_some(span)
    }

    fn has_uuid(&self, uuid: &str) -> bool {
        let own = self.queue.device().physical_device().properties().device_uuid;
        u128::from_str_radix(&uuid.replace('-', ""), 16).ok() == own.map(u128::from_be_bytes)
    }

    fn courier(&self) -> Result<Courier, DeviceError> {
        let device = self.queue.device();
        let create_info = CommandPoolCreateInfo {
            flags: CommandPoolCreateFlags::RESET_COMMAND_BUFFER,
            queue_family_index: self.queue.queue_family_index(),
            ..Default::default()
        };
        let pool = CommandPool::new(device.clone(), create_info).map_err(fault)?;
        let commands = pool.allocate_command_buffers(Default::default()).map_err(fault)?.next();
        let fence = Fence::new(device.clone(), Default::default()).map_err(fault)?;
        Ok(Courier {
            commands: commands.expect("one was asked for"),
            _pool: pool,
            fence,
            staging: None,
        })
    }

    /// Runs some transfers and waits for them. `record` gets a command buffer in the recording
    /// state, and a buffer whose first bytes are then copied to `to`.
    fn run(
        &self,
        to: &mut [u8],
        record: impl FnOnce(&ash::Device, vk::CommandBuffer, vk::Buffer),
    ) -> Result<(), DeviceError> {
        let mut held = self.courier.lock();
        let mut courier = held.take().map_or_else(|| self.courier(), Ok)?;
        let size = to.len().next_power_of_two().max(1 << 20);
        let staging = match courier.staging.take().filter(|it| it.buffer.size() as usize >= size) {
            Some(staging) => staging,
            None => Staging::new(self.queue.device(), size)?,
        };
        let staging = courier.staging.insert(staging);
        let commands = [courier.commands.handle()];
        let fence = courier.fence.handle();
        let to_host = vk::MemoryBarrier::default()
            .src_access_mask(vk::AccessFlags::TRANSFER_WRITE)
            .dst_access_mask(vk::AccessFlags::HOST_READ);
        let [transfer, host] = [vk::PipelineStageFlags::TRANSFER, vk::PipelineStageFlags::HOST];
        let ash = &self.ash;
        // SAFETY: the courier is idle and ours alone, the queue is locked for the submission, and
        // every handle outlives the wait.
        let submit = || unsafe {
            ash.begin_command_buffer(commands[0], &Default::default())?;
            record(ash, commands[0], staging.buffer.handle());
            ash.cmd_pipeline_barrier(
                commands[0],
                transfer,
                host,
                Default::default(),
                &[to_host],
                &[],
                &[],
            );
            ash.end_command_buffer(commands[0])?;
            ash.reset_fences(&[fence])?;
            let submit_info = vk::SubmitInfo::default().command_buffers(&commands);
            self.queue.with(|_| ash.queue_submit(self.queue.handle(), &[submit_info], fence))?;
            ash.wait_for_fences(&[fence], true, u64::MAX)
        };
        submit().map_err(raw_fault)?;
        // SAFETY: the transfers have finished.
        copy_on_own_threads(to, unsafe { staging.bytes() });
        *held = Some(courier);
        Ok(())
    }
}

/// The common pool cannot do this, since its threads may all be waiting for these very bytes.
fn copy_on_own_threads(to: &mut [u8], from: &[u8]) {
    const SHARE: usize = STAGED_BYTES / 8;
    let copy = |(to, from): (&mut [u8], &[u8])| to.copy_from_slice(&from[..to.len()]);
    let mut shares = to.chunks_mut(SHARE).zip(from.chunks(SHARE));
    let own = shares.next();
    std::thread::scope(|scope| {
        shares.for_each(|share| drop(scope.spawn(move || copy(share))));
        own.map(copy)
    });
}

/// Memory on a device, in parts of one size that count as lying end to end.
pub struct Exported {
    parts: Vec<Buffer>,
    part_bytes: usize,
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
        let parts = (0..count).map(|_| memory::exportable(exporter.queue.device(), part_bytes));
        let (parts, files): (Vec<_>, _) = parts.collect::<Result<_, _>>()?;
        // The memory may have been another user's.
        exporter.run(&mut [], |ash, commands, _| {
            for part in &parts {
                // SAFETY: `run` gave the command buffer, and the part outlives it.
                unsafe { ash.cmd_fill_buffer(commands, part.handle(), 0, vk::WHOLE_SIZE, 0) };
            }
        })?;
        Ok((Self { parts, part_bytes, exporter }, files))
    }

    /// The size of each part.
    pub fn part_bytes(&self) -> usize {
        self.part_bytes
    }

    /// The size of them all.
    pub fn bytes(&self) -> usize {
        self.parts.len() * self.part_bytes
    }

    /// Takes over what the other process has written. It is never handed back, which Vulkan allows
    /// where the old contents do not matter to the next owner.
    pub fn acquire(&self) -> Result<(), DeviceError> {
        let queue = &self.exporter.queue;
        let family = match queue.device().active_queue_family_indices() {
            [only] => *only,
            _ => vk::QUEUE_FAMILY_IGNORED,
        };
        let barrier = |part: &Buffer| {
            vk::BufferMemoryBarrier::default()
                .src_queue_family_index(vk::QUEUE_FAMILY_EXTERNAL)
                .dst_queue_family_index(family)
                .dst_access_mask(vk::AccessFlags::TRANSFER_READ)
                .buffer(part.handle())
                .size(vk::WHOLE_SIZE)
        };
        let barriers = Vec::from_iter(self.parts.iter().map(barrier));
        let [top, transfer] =
            [vk::PipelineStageFlags::TOP_OF_PIPE, vk::PipelineStageFlags::TRANSFER];
        // SAFETY: `run` gave the command buffer, and the parts outlive it.
        self.exporter.run(&mut [], |ash, commands, _| unsafe {
            ash.cmd_pipeline_barrier(
                commands,
                top,
                transfer,
                Default::default(),
                &[],
                &barriers,
                &[],
            );
        })
    }
}

impl Span {
    /// Fills `to` with some runs of bytes, one after another.
    pub fn read(&self, runs: &[Range<usize>], to: &mut [u8]) -> Result<(), DeviceError> {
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
            self.memory.exporter.run(share, |ash, commands, staging| {
                for (part, copies) in self.copies(moves) {
                    // SAFETY: `run` gave the command buffer and a staging buffer with room for the
                    // share, and the copies lie within the part, which outlives them.
                    unsafe { ash.cmd_copy_buffer(commands, part, staging, &copies) };
                }
            })?;
        }
        Ok(())
    }

    /// For each part, its share of some moves. Each is from an offset here to a run elsewhere.
    pub(crate) fn copies(
        &self,
        moves: impl IntoIterator<Item = (usize, Range<usize>)>,
    ) -> impl Iterator<Item = (vk::Buffer, Vec<vk::BufferCopy>)> {
        let Exported { parts, part_bytes, .. } = &*self.memory;
        let mut copies = vec![Vec::new(); parts.len()];
        for (offset, to) in moves {
            cut(self.start + offset, to, *part_bytes)
                .for_each(|(part, copy)| copies[part].push(copy));
        }
        parts.iter().map(Buffer::handle).zip(copies).filter(|(_, copies)| !copies.is_empty())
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
