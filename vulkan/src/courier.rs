//! Short submissions beside a device's lists, from any thread, one at a time.

use crate::error::{fault, raw_fault};
use crate::memory::{Block, Staging};
use ash::vk;
use parking_lot::Mutex;
use rowband_core::internal::device::DeviceError;
use std::sync::Arc;
use vulkano::VulkanObject;
use vulkano::command_buffer::pool::{
    CommandPool, CommandPoolAlloc, CommandPoolCreateFlags, CommandPoolCreateInfo,
};
use vulkano::device::Queue;
use vulkano::sync::fence::{Fence, FenceCreateFlags, FenceCreateInfo};

/// The most that one submission brings to the host.
pub const STAGED_BYTES: usize = 64 << 20;

/// The stages that copy.
pub const COPYING: vk::PipelineStageFlags = vk::PipelineStageFlags::from_raw(
    vk::PipelineStageFlags::TRANSFER.as_raw() | vk::PipelineStageFlags::COMPUTE_SHADER.as_raw(),
);

/// What they write with.
pub const WRITING: vk::AccessFlags = vk::AccessFlags::from_raw(
    vk::AccessFlags::TRANSFER_WRITE.as_raw() | vk::AccessFlags::SHADER_WRITE.as_raw(),
);

pub struct Courier {
    /// Its fence is signalled, or will be.
    kit: Mutex<Option<Kit>>,
    pub ash: ash::Device,
    pub queue: Arc<Queue>,
}

struct Kit {
    commands: CommandPoolAlloc,
    _pool: CommandPool,
    fence: Fence,
    staging: Staging,
}

impl Courier {
    pub fn new(queue: Arc<Queue>, ash: ash::Device) -> Self {
        Self { kit: Mutex::default(), ash, queue }
    }

    fn new_kit(&self, staged: usize) -> Result<Kit, DeviceError> {
        let device = self.queue.device();
        let create_info = CommandPoolCreateInfo {
            flags: CommandPoolCreateFlags::RESET_COMMAND_BUFFER,
            queue_family_index: self.queue.queue_family_index(),
            ..Default::default()
        };
        let pool = CommandPool::new(device.clone(), create_info).map_err(fault)?;
        let commands = pool.allocate_command_buffers(Default::default()).map_err(fault)?.next();
        let signalled = FenceCreateInfo { flags: FenceCreateFlags::SIGNALED, ..Default::default() };
        Ok(Kit {
            commands: commands.expect("one was asked for"),
            _pool: pool,
            fence: Fence::new(device.clone(), signalled).map_err(fault)?,
            staging: Staging::new(device, staged.next_power_of_two().max(1 << 20))?,
        })
    }

    /// `record` gets a command buffer in the recording state, and a block on the host whose first
    /// bytes are afterwards copied to `to`.
    pub fn run(
        &self,
        to: &mut [u8],
        record: impl FnOnce(vk::CommandBuffer, &Block),
    ) -> Result<(), DeviceError> {
        let mut held = self.kit.lock();
        let mut kit = self.submit(held.take(), to.len(), record)?;
        kit.fence.wait(None).map_err(fault)?;
        // SAFETY: the submission has finished.
        copy_on_own_threads(to, unsafe { kit.staging.bytes() });
        *held = Some(kit);
        Ok(())
    }

    /// The same with nothing to copy, and no wait. What it uses must live until [`Self::finish`].
    pub fn start(&self, record: impl FnOnce(vk::CommandBuffer, &Block)) -> Result<(), DeviceError> {
        let mut held = self.kit.lock();
        *held = Some(self.submit(held.take(), 0, record)?);
        Ok(())
    }

    /// Waits for what has been started.
    pub fn finish(&self) -> Result<(), DeviceError> {
        self.kit.lock().as_ref().map_or(Ok(()), |kit| kit.fence.wait(None).map_err(fault))
    }

    fn submit(
        &self,
        old: Option<Kit>,
        staged: usize,
        record: impl FnOnce(vk::CommandBuffer, &Block),
    ) -> Result<Kit, DeviceError> {
        old.iter().try_for_each(|kit| kit.fence.wait(None)).map_err(fault)?;
        let fitting = old.filter(|kit| kit.staging.block.buffer.size() as usize >= staged);
        let kit = fitting.map_or_else(|| self.new_kit(staged), Ok)?;
        let commands = kit.commands.handle();
        let fence = kit.fence.handle();
        let host = vk::PipelineStageFlags::HOST;
        let seen = vk::MemoryBarrier::default()
            .src_access_mask(WRITING)
            .dst_access_mask(vk::AccessFlags::HOST_READ);
        let ash = &self.ash;
        // SAFETY: the kit is idle and ours alone, the queue is locked for the submission, and every
        // handle outlives the fence's signal.
        let submit = || unsafe {
            ash.begin_command_buffer(commands, &Default::default())?;
            record(commands, &kit.staging.block);
            ash.cmd_pipeline_barrier(
                commands,
                COPYING,
                host,
                Default::default(),
                &[seen],
                &[],
                &[],
            );
            ash.end_command_buffer(commands)?;
            ash.reset_fences(&[fence])?;
            let submit_info =
                vk::SubmitInfo::default().command_buffers(std::slice::from_ref(&commands));
            self.queue.with(|_| ash.queue_submit(self.queue.handle(), &[submit_info], fence))
        };
        submit().map_err(raw_fault).and(Ok(kit))
    }
}

/// The common pool cannot do this, since its threads may all be waiting for these very bytes.
fn copy_on_own_threads(to: &mut [u8], from: &[u8]) {
    const SHARE: usize = STAGED_BYTES / 16;
    let copy = |(to, from): (&mut [u8], &[u8])| to.copy_from_slice(&from[..to.len()]);
    let mut shares = to.chunks_mut(SHARE).zip(from.chunks(SHARE));
    let own = shares.next();
    std::thread::scope(|scope| {
        shares.for_each(|share| drop(scope.spawn(move || copy(share))));
        own.map(copy)
    });
}
