//! Records commands, with the barriers that their declared reads and writes call for.
//!
//! Recording goes through ash: vulkano's checked builder takes longer over a dispatch than the GPU
//! does, and cannot see through device addresses anyway.

use crate::error::raw_fault;
use crate::export::Span;
use crate::memory::Pool;
use crate::pipelines::Prepared;
use ash::vk;
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::{Command, Hazards};
use vulkano::VulkanObject;

/// Timestamps in a query pool. A profiled list with more barriers has its tail counted as one.
pub const TIMESTAMPS: u32 = 1024;

/// A command buffer that is being recorded.
///
/// Invariant, which every `unsafe` here rests on: `commands` is in the recording state and used by
/// this thread alone, and each handle recorded outlives the submission.
pub struct Encoder<'a> {
    ash: &'a ash::Device,
    commands: vk::CommandBuffer,
    queries: Option<vk::QueryPool>,
    /// Those that its queue has.
    stages: vk::PipelineStageFlags,
    is_profiled: bool,
    hazards: Hazards,
    bound: vk::Pipeline,
    /// For each timestamp after the first, the first command since the one before.
    stretches: Vec<&'static str>,
}

impl<'a> Encoder<'a> {
    /// Starts recording.
    ///
    /// # Safety
    ///
    /// `commands` and `queries` are idle, and the caller keeps the invariant of [`Encoder`].
    pub unsafe fn begin(
        ash: &'a ash::Device,
        commands: vk::CommandBuffer,
        queries: Option<vk::QueryPool>,
        stages: vk::PipelineStageFlags,
        is_profiled: bool,
    ) -> Result<Self, DeviceError> {
        let begin_info = vk::CommandBufferBeginInfo::default()
            .flags(vk::CommandBufferUsageFlags::ONE_TIME_SUBMIT);
        // SAFETY: both are idle, and the buffer's pool lets it be reset.
        unsafe {
            ash.reset_command_buffer(commands, vk::CommandBufferResetFlags::empty())
                .map_err(raw_fault)?;
            ash.begin_command_buffer(commands, &begin_info).map_err(raw_fault)?;
            if let Some(queries) = queries {
                ash.cmd_reset_query_pool(
                    commands,
                    queries,
                    0,
                    if is_profiled { TIMESTAMPS } else { 2 },
                );
            }
        }
        let encoder = Self {
            ash,
            commands,
            queries,
            stages,
            is_profiled,
            hazards: Hazards::default(),
            bound: vk::Pipeline::null(),
            stretches: Vec::new(),
        };
        encoder.timestamp();
        Ok(encoder)
    }

    /// Precedes each command.
    pub fn order(&mut self, command: &Command) {
        let needs_barrier = self.hazards.need_barrier(&command.accesses());
        let starts_stretch =
            needs_barrier && self.is_profiled && self.stretches.len() + 1 < TIMESTAMPS as usize;
        if starts_stretch {
            self.timestamp();
        }
        if needs_barrier {
            self.barrier(self.stages);
        }
        if starts_stretch || self.stretches.is_empty() {
            self.stretches.push(command.name());
        }
    }

    /// Zeroes a whole buffer, so that no job sees what another left in it.
    pub fn clear(&self, buffer: vk::Buffer) {
        // SAFETY: see the invariant.
        unsafe { self.ash.cmd_fill_buffer(self.commands, buffer, 0, vk::WHOLE_SIZE, 0) };
    }

    /// Copies between the rows of `region` and their gapless image at `offset` in `staging`.
    pub fn transfer(
        &self,
        pool: &Pool,
        region: Region,
        staging: vk::Buffer,
        offset: usize,
        is_upload: bool,
    ) -> Result<(), DeviceError> {
        let buffer = pool.get(region.buffer)?.buffer.handle();
        let copy = |(index, run): (usize, std::ops::Range<usize>)| {
            let on_host = (offset + index * run.len()) as u64;
            let on_device = run.start as u64;
            let (src_offset, dst_offset) =
                if is_upload { (on_host, on_device) } else { (on_device, on_host) };
            vk::BufferCopy { src_offset, dst_offset, size: run.len() as u64 }
        };
        let copies: Vec<_> = region.runs().enumerate().map(copy).collect();
        let (from, to) = if is_upload { (staging, buffer) } else { (buffer, staging) };
        // SAFETY: see the invariant. A region lies within its buffer, and `staging` has room for it.
        unsafe { self.ash.cmd_copy_buffer(self.commands, from, to, &copies) };
        Ok(())
    }

    /// The same with an image in exported memory, on a compute lane.
    pub fn copy(
        &mut self,
        pool: &Pool,
        region: Region,
        span: &Span,
        offset: usize,
        is_upload: bool,
    ) -> Result<(), DeviceError> {
        assert!(self.stages.contains(vk::PipelineStageFlags::COMPUTE_SHADER));
        let block = pool.get(region.buffer)?;
        let moves = region.runs().enumerate().map(|(index, run)| (offset + index * run.len(), run));
        for (part, mut copies) in span.copies(moves) {
            let [from, to] = if is_upload { [part, block] } else { [block, part] };
            if !is_upload {
                copies
                    .iter_mut()
                    .for_each(|it| std::mem::swap(&mut it.src_offset, &mut it.dst_offset));
            }
            // SAFETY: see the invariant. Each copy lies within its part, and within the region.
            unsafe { span.memory.mover.record(self.ash, self.commands, [from, to], &copies) };
        }
        self.bound = vk::Pipeline::null();
        Ok(())
    }

    pub fn dispatch(
        &mut self,
        pool: &Pool,
        Prepared { pipeline, layout, groups }: Prepared,
        kernel: &dyn Kernel,
    ) -> Result<(), DeviceError> {
        let mut arguments = kernel.arguments();
        for &(access, gap) in &arguments.regions {
            let address =
                pool.get(access.region.buffer)?.address + access.region.extent().start as u64;
            arguments.bytes[gap..gap + 8].copy_from_slice(&address.to_ne_bytes());
        }
        // Vulkan promises only 65,535 workgroups in each dimension.
        let down = groups.div_ceil(65_535).max(1);
        // SAFETY: see the invariant. A kernel keeps within the regions that it declares.
        unsafe {
            if std::mem::replace(&mut self.bound, pipeline) != self.bound {
                self.ash.cmd_bind_pipeline(
                    self.commands,
                    vk::PipelineBindPoint::COMPUTE,
                    self.bound,
                );
            }
            self.ash.cmd_push_constants(
                self.commands,
                layout,
                vk::ShaderStageFlags::COMPUTE,
                0,
                &arguments.bytes,
            );
            self.ash.cmd_dispatch(self.commands, groups.div_ceil(down) as u32, down as u32, 1);
        }
        Ok(())
    }

    /// Makes everything visible to the host and the next list, and names the timed stretches.
    pub fn end(self) -> Result<Vec<&'static str>, DeviceError> {
        self.barrier(self.stages | vk::PipelineStageFlags::HOST);
        if !self.stretches.is_empty() {
            self.timestamp();
        }
        // SAFETY: see the invariant.
        unsafe { self.ash.end_command_buffer(self.commands) }.map_err(raw_fault)?;
        Ok(self.stretches)
    }

    fn barrier(&self, later: vk::PipelineStageFlags) {
        use vk::AccessFlags as Access;
        let (writes, reads) = match self.stages.contains(vk::PipelineStageFlags::COMPUTE_SHADER) {
            true => (Access::SHADER_WRITE | Access::TRANSFER_WRITE, Access::SHADER_READ),
            false => (Access::TRANSFER_WRITE, Access::NONE),
        };
        let on_host = if later.contains(vk::PipelineStageFlags::HOST) {
            Access::HOST_READ
        } else {
            Access::NONE
        };
        let barrier = vk::MemoryBarrier::default()
            .src_access_mask(writes)
            .dst_access_mask(writes | reads | Access::TRANSFER_READ | on_host);
        // SAFETY: see the invariant.
        unsafe {
            self.ash.cmd_pipeline_barrier(
                self.commands,
                self.stages,
                later,
                Default::default(),
                &[barrier],
                &[],
                &[],
            )
        };
    }

    fn timestamp(&self) {
        if let Some(queries) = self.queries {
            let stage = vk::PipelineStageFlags::BOTTOM_OF_PIPE;
            let index = self.stretches.len() as u32;
            // SAFETY: see the invariant. Each query was reset by `begin`, and is written once.
            unsafe { self.ash.cmd_write_timestamp(self.commands, stage, queries, index) };
        }
    }
}
