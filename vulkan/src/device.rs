//! Submits lists and waits for them. Each list in flight has a slot, with its own staging memory.
//!
//! A transfer lane is a second such device, on a queue that only copies, and with the same pool. The
//! host orders the two: a fence makes one list's writes available, and a later submission to either
//! queue makes them visible.

use crate::cache::Cache;
use crate::compiler::Compiler;
use crate::encode::{Encoder, TIMESTAMPS};
use crate::error::{fault, raw_fault};
use crate::export::{Exporter, Span};
use crate::import::{Importable, Pins};
use crate::memory::{self, Pool, Staging};
use crate::pipelines::Pipelines;
use ash::vk;
use parking_lot::Mutex;
use rowband_core::internal::device::{
    Device, DeviceError, DeviceInfo, DeviceKind, Gauge, SinceCompiling, Timing,
};
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::{Command, List, Sink};
use std::collections::VecDeque;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use vulkano::VulkanObject;
use vulkano::command_buffer::pool::{
    CommandPool, CommandPoolAlloc, CommandPoolCreateFlags, CommandPoolCreateInfo,
};
use vulkano::device::Queue;
use vulkano::instance::debug::DebugUtilsMessenger;
use vulkano::query::{QueryPool, QueryPoolCreateInfo, QueryResultFlags, QueryType};
use vulkano::sync::fence::Fence;

pub struct VulkanDevice {
    /// A list that only frees buffers has no slot, since the driver need not hear of it.
    in_flight: VecDeque<Option<Slot>>,
    idle: Vec<Slot>,
    /// It is locked for one command at a time, and never while host memory is copied.
    pool: Arc<Mutex<Pool>>,
    /// A transfer lane has none.
    pipelines: Option<Pipelines>,
    exporter: Arc<Exporter>,
    pins: Pins,
    ash: ash::Device,
    queue: Arc<Queue>,
    /// Until a transfer lane takes it.
    transfer_queue: Option<Arc<Queue>>,
    info: DeviceInfo,
    /// Reports to the validation layer's callback for as long as the device is open.
    _messenger: Option<Arc<DebugUtilsMessenger>>,
}

struct Slot {
    commands: CommandPoolAlloc,
    _command_pool: CommandPool,
    fence: Fence,
    queries: Option<Arc<QueryPool>>,
    staging: Option<Staging>,
    /// Where each download lies in staging, and where it goes.
    downloads: Vec<(Range<usize>, Arc<dyn Sink>, usize)>,
    /// Imported memory that the list reads, which this keeps alive.
    read_in_place: Vec<Importable>,
    /// The same for exported memory.
    copied: Vec<Span>,
    /// The same for pinned memory: the commands that hold it.
    pinning: Vec<Command>,
    stretches: Vec<&'static str>,
    is_profiled: bool,
}

impl VulkanDevice {
    pub fn new(
        info: DeviceInfo,
        (queue, transfer_queue): (Arc<Queue>, Option<Arc<Queue>>),
        messenger: Option<Arc<DebugUtilsMessenger>>,
        cache: Option<&Path>,
    ) -> Result<Self, DeviceError> {
        let device = queue.device();
        let lookup = device.instance().fns().v1_0.get_device_proc_addr;
        // SAFETY: the functions are this device's own, and `queue` keeps it alive as long as `ash`.
        let ash = unsafe {
            let load = |name: &std::ffi::CStr| {
                lookup(device.handle(), name.as_ptr()).map_or(std::ptr::null(), |f| f as _)
            };
            ash::Device::load_with(load, device.handle())
        };
        Ok(Self {
            in_flight: VecDeque::new(),
            idle: Vec::new(),
            pool: Arc::new(Pool::new(queue.clone(), info.memory).into()),
            pipelines: Some(Pipelines::new(Compiler::new(device.clone(), Cache::new(cache))?)),
            exporter: Exporter::offer(queue.clone(), ash.clone(), cache),
            pins: Pins::default(),
            ash,
            queue,
            transfer_queue,
            info,
            _messenger: messenger,
        })
    }

    fn new_slot(&self) -> Result<Slot, DeviceError> {
        let device = self.queue.device();
        let queue_family_index = self.queue.queue_family_index();
        let flags = CommandPoolCreateFlags::RESET_COMMAND_BUFFER;
        let create_info = CommandPoolCreateInfo { flags, queue_family_index, ..Default::default() };
        let command_pool = CommandPool::new(device.clone(), create_info).map_err(fault)?;
        let commands =
            command_pool.allocate_command_buffers(Default::default()).map_err(fault)?.next();
        let family =
            &device.physical_device().queue_family_properties()[queue_family_index as usize];
        let create_info = QueryPoolCreateInfo {
            query_count: TIMESTAMPS,
            ..QueryPoolCreateInfo::query_type(QueryType::Timestamp)
        };
        // A queue that only copies cannot reset queries.
        let timestamps = family.timestamp_valid_bits.filter(|_| self.pipelines.is_some());
        let queries = timestamps.map(|_| QueryPool::new(device.clone(), create_info));
        Ok(Slot {
            commands: commands.expect("one was asked for"),
            _command_pool: command_pool,
            fence: Fence::new(device.clone(), Default::default()).map_err(fault)?,
            queries: queries.transpose().map_err(fault)?,
            staging: None,
            downloads: Vec::new(),
            read_in_place: Vec::new(),
            copied: Vec::new(),
            pinning: Vec::new(),
            stretches: Vec::new(),
            is_profiled: false,
        })
    }

    fn start(&mut self, list: List) -> Result<Option<Slot>, DeviceError> {
        let freed = list.commands.iter().map(|command| match command {
            Command::Free(id) => Some(*id),
            _ => None,
        });
        if let Some(ids) = freed.collect::<Option<Vec<_>>>() {
            ids.into_iter().for_each(|id| self.pool.lock().free(id));
            return Ok(None);
        }
        let mut slot = self.idle.pop().map_or_else(|| self.new_slot(), Ok)?;
        self.record(&mut slot, &list)?;
        slot.pinning.extend(list.commands.into_iter().filter(|it| it.pinnable().is_some()));
        self.enqueue(&slot).map(|()| Some(slot))
    }

    /// Records `list` into an idle slot, and fills its staging memory.
    fn record(&mut self, slot: &mut Slot, list: &List) -> Result<(), DeviceError> {
        let prepared = self.pipelines.as_mut().map(|pipelines| pipelines.prepare(list));
        let mut prepared = prepared.transpose()?.into_iter().flatten();
        let pinned = Vec::from_iter(list.commands.iter().map(|it| self.pinned_end(it)));
        let unpinned = list.commands.iter().zip(&pinned).filter(|it| it.1.is_none()).map(|it| it.0);
        let staged = unpinned.filter(|it| self.exported_end(it).is_none());
        let needed = staged.map(staged_bytes).sum::<usize>().max(1 << 20);
        let fitting = slot.staging.take().filter(|it| it.block.buffer.size() as usize >= needed);
        let new = || Staging::new(self.queue.device(), needed.next_power_of_two());
        let staging = slot.staging.insert(fitting.map_or_else(new, Ok)?);
        let handle = staging.block.buffer.handle();
        let queries = slot.queries.as_ref().map(|pool| pool.handle());
        let stages = match self.pipelines {
            Some(_) => vk::PipelineStageFlags::TRANSFER | vk::PipelineStageFlags::COMPUTE_SHADER,
            None => vk::PipelineStageFlags::TRANSFER,
        };
        // SAFETY: the slot is idle.
        let staged = unsafe { staging.bytes() };
        // SAFETY: the slot is idle. It keeps its own handles until its fence is signalled, and
        // the pool and the pipelines destroy nothing while a list is in flight.
        let mut encoder = unsafe {
            Encoder::begin(&self.ash, slot.commands.handle(), queries, stages, list.is_profiled)?
        };

        let mut at = 0;
        for (command, pinned) in list.commands.iter().zip(pinned) {
            encoder.order(command);
            let is_upload = matches!(command, Command::Upload { .. });
            if let Some((region, buffer, offset)) = pinned {
                encoder.transfer(&self.pool.lock(), region, buffer, offset, is_upload)?;
                continue;
            }
            if let Some((region, span, offset)) = self.exported_end(command) {
                slot.copied.push(span.clone());
                encoder.copy(&self.pool.lock(), region, span, offset, is_upload)?;
                continue;
            }
            match command {
                Command::Allocate { region, .. } => {
                    if region.bytes() > self.info.largest_buffer {
                        return Err(DeviceError::OutOfMemory);
                    }
                    let mut pool = self.pool.lock();
                    pool.allocate(region.buffer, region.bytes())?;
                    encoder.clear(pool.get(region.buffer)?.buffer.handle());
                }
                Command::Free(id) => self.pool.lock().free(*id),
                Command::Upload { from, offset, to } => {
                    let mut source = (handle, at);
                    from.read(&mut |bytes| {
                        let bytes = &bytes[*offset..][..to.bytes()];
                        match Importable::find(self.queue.device(), &self.ash, bytes) {
                            Some((mapping, buffer, offset)) => {
                                source = (buffer, offset);
                                slot.read_in_place.push(mapping);
                            }
                            None => memory::copy(&mut staged[at..][..bytes.len()], bytes),
                        }
                    });
                    encoder.transfer(&self.pool.lock(), *to, source.0, source.1, true)?;
                }
                Command::Download { from, to, offset } => {
                    encoder.transfer(&self.pool.lock(), *from, handle, at, false)?;
                    slot.downloads.push((at..at + from.bytes(), to.clone(), *offset));
                }
                Command::Dispatch(kernel) => {
                    let prepared = prepared.next().expect("this is a compute lane");
                    encoder.dispatch(&self.pool.lock(), prepared, &**kernel)?
                }
            }
            at += staged_bytes(command);
        }
        slot.stretches = encoder.end()?;
        slot.is_profiled = list.is_profiled;
        Ok(())
    }

    /// For a transfer whose other end is this device's exported memory, its region and that end.
    fn exported_end<'a>(&self, command: &'a Command) -> Option<(Region, &'a Span, usize)> {
        let (region, place, offset) = match command {
            Command::Upload { from, offset, to } => (to, from.place(), offset),
            Command::Download { from, to, offset } => (from, to.place(), offset),
            _ => return None,
        };
        Some((*region, self.exporter.find(place)?, *offset))
    }

    /// The same for host memory that this has pinned, or can.
    fn pinned_end(&mut self, command: &Command) -> Option<(Region, vk::Buffer, usize)> {
        let (region, memory, offset) = match command {
            Command::Upload { from, offset, to } => (to, from.pinnable()?, offset),
            Command::Download { from, to, offset } => (from, to.pinnable()?, offset),
            _ => return None,
        };
        assert!(offset + region.bytes() <= memory.pages().len(), "a transfer fits its memory");
        Some((*region, self.pins.buffer(self.queue.device(), &self.ash, memory)?, *offset))
    }

    fn enqueue(&self, slot: &Slot) -> Result<(), DeviceError> {
        let commands = [slot.commands.handle()];
        let submit_info = vk::SubmitInfo::default().command_buffers(&commands);
        // SAFETY: the queue is locked, the command buffer is recorded, and the fence is not in use.
        self.queue
            .with(|_| unsafe {
                self.ash.reset_fences(&[slot.fence.handle()])?;
                self.ash.queue_submit(self.queue.handle(), &[submit_info], slot.fence.handle())
            })
            .map_err(raw_fault)
    }

    fn timing(&self, slot: &Slot) -> Result<Timing, DeviceError> {
        // lavapipe answers a query only once it is idle, which would hold back the news of this list.
        let is_timed = slot.is_profiled || self.info.kind != DeviceKind::Software;
        let (Some(queries), true) = (&slot.queries, is_timed) else { return Ok(Timing::default()) };
        let mut ticks = vec![0u64; slot.stretches.len() + 1];
        queries
            .get_results(0..ticks.len() as u32, &mut ticks, QueryResultFlags::WAIT)
            .map_err(fault)?;
        let period = f64::from(self.queue.device().physical_device().properties().timestamp_period);
        let spans = ticks.windows(2).map(|pair| {
            Duration::from_nanos((pair[1].saturating_sub(pair[0]) as f64 * period) as u64)
        });
        let kernels = slot
            .stretches
            .iter()
            .copied()
            .zip(spans.clone())
            .filter(|_| slot.is_profiled)
            .collect();
        Ok(Timing { busy: spans.sum(), kernels })
    }
}

/// The room that a command takes in staging memory.
fn staged_bytes(command: &Command) -> usize {
    command.transferred().next_multiple_of(64)
}

impl Device for VulkanDevice {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn submit(&mut self, list: List) -> Result<(), DeviceError> {
        let started = self.start(list);
        if self.pipelines.is_some() {
            self.pool.lock().recycle();
        }
        started.map(|slot| self.in_flight.push_back(slot))
    }

    fn wait(&mut self) -> Result<Timing, DeviceError> {
        let Some(mut slot) = self.in_flight.pop_front().expect("a list is in flight") else {
            return Ok(Timing::default());
        };
        // Whatever the error, nothing says that the device has let go of the slot.
        slot.fence.wait(None).map_err(|error| DeviceError::Lost(error.to_string()))?;
        // SAFETY: the slot's list has finished.
        let staged = unsafe { slot.staging.as_mut().expect("it was recorded").bytes() };
        for (span, sink, offset) in slot.downloads.drain(..) {
            sink.write(&mut |bytes| {
                memory::copy(&mut bytes[offset..][..span.len()], &staged[span.clone()])
            });
        }
        slot.read_in_place.clear();
        slot.copied.clear();
        slot.pinning.clear();
        let timing = self.timing(&slot);
        self.idle.push(slot);
        timing
    }

    fn is_ready(&self) -> bool {
        let oldest = self.in_flight.front().and_then(Option::as_ref);
        oldest.is_none_or(|slot| slot.fence.is_signaled().unwrap_or(true))
    }

    fn gauge(&self) -> Gauge {
        self.pool.lock().gauge()
    }

    fn transfer_lane(&mut self) -> Option<Box<dyn Device>> {
        Some(Box::new(Self {
            in_flight: VecDeque::new(),
            idle: Vec::new(),
            pool: self.pool.clone(),
            pipelines: None,
            exporter: self.exporter.clone(),
            pins: Pins::default(),
            ash: self.ash.clone(),
            queue: self.transfer_queue.take()?,
            transfer_queue: None,
            info: self.info.clone(),
            _messenger: self._messenger.clone(),
        }))
    }

    fn since_compiling(&self) -> SinceCompiling {
        self.pipelines.as_ref().expect("this is a compute lane").compiler.since_compiling()
    }

    fn trim(&mut self) {
        self.idle.clear();
        if let Some(pipelines) = &mut self.pipelines {
            self.pool.lock().trim();
            pipelines.compiler.save();
        }
    }
}

impl Drop for VulkanDevice {
    fn drop(&mut self) {
        if self.queue.with(|mut queue| queue.wait_idle()).is_ok() {
            self.pipelines.iter_mut().for_each(|pipelines| pipelines.compiler.save());
        }
    }
}
