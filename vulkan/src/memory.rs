//! Device buffers and staging buffers. Both are slow to make, so both are kept for reuse.

use crate::capabilities;
use crate::error::fault;
use ash::vk;
use rayon::prelude::*;
use rowband_core::internal::device::{DeviceError, Gauge};
use rowband_core::internal::layout::BufferId;
use std::collections::HashMap;
use std::os::fd::OwnedFd;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use vulkano::VulkanObject;
use vulkano::buffer::sys::RawBuffer;
use vulkano::buffer::{Buffer, BufferCreateInfo, BufferUsage, ExternalBufferInfo};
use vulkano::device::{Device, Queue};
use vulkano::memory::{
    DeviceMemory, ExternalMemoryHandleType, ExternalMemoryProperties, MemoryAllocateFlags,
    MemoryAllocateInfo, MemoryMapInfo, MemoryPropertyFlags as Flags, ResourceMemory,
};
use vulkano::sync::Sharing;

/// A buffer that shaders reach by address.
pub struct Block {
    pub buffer: Buffer,
    pub address: u64,
}

impl Block {
    fn bind(raw: RawBuffer, memory: DeviceMemory) -> Result<Self, DeviceError> {
        let buffer = raw.bind_memory(ResourceMemory::new_dedicated(memory));
        let buffer = buffer.map_err(|failure| fault(failure.0))?;
        Ok(Self { address: buffer.device_address().map_err(fault)?.get(), buffer })
    }
}

/// What any buffer may be used for.
const USAGE: BufferUsage = BufferUsage::STORAGE_BUFFER
    .union(BufferUsage::SHADER_DEVICE_ADDRESS)
    .union(BufferUsage::TRANSFER_SRC)
    .union(BufferUsage::TRANSFER_DST);

/// The buffers of one device.
pub struct Pool {
    queue: Arc<Queue>,
    live: HashMap<BufferId, Block>,
    spare: HashMap<u64, Vec<Block>>,
    /// Freed by the list being recorded, whose other commands may still need them.
    freed: Vec<Block>,
    /// Bytes in all blocks.
    held: Arc<AtomicUsize>,
    limit: usize,
}

impl Pool {
    pub fn new(queue: Arc<Queue>, limit: usize) -> Self {
        Self {
            queue,
            live: HashMap::new(),
            spare: HashMap::new(),
            freed: Vec::new(),
            held: Arc::default(),
            limit,
        }
    }

    /// Makes `id` a block of at least `bytes`, with any contents.
    pub fn allocate(&mut self, id: BufferId, bytes: usize) -> Result<(), DeviceError> {
        // Rounding up, by a sixteenth or 2 MiB at most, lets near sizes share blocks.
        let size =
            bytes.max(1).next_multiple_of((bytes.next_power_of_two() / 32).clamp(256, 2 << 20));
        let block = match self.spare.get_mut(&(size as u64)).and_then(Vec::pop) {
            Some(block) => block,
            None => {
                let spare_count: usize = self.spare.values().map(Vec::len).sum();
                // Drivers may allow no more than 4096 allocations.
                if self.held.load(Relaxed) + size > self.limit || spare_count > 1024 {
                    self.trim();
                }
                self.create(size).or_else(|_| {
                    self.trim();
                    self.create(size)
                })?
            }
        };
        self.live.insert(id, block);
        Ok(())
    }

    fn create(&self, size: usize) -> Result<Block, DeviceError> {
        let device = self.queue.device();
        let raw = raw_buffer(device, size)?;
        let memory = own_memory(device, &raw)?;
        Block::bind(raw, memory).inspect(|_| _ = self.held.fetch_add(size, Relaxed))
    }

    pub fn get(&self, id: BufferId) -> Result<&Block, DeviceError> {
        self.live.get(&id).ok_or_else(|| DeviceError::Refused("a buffer does not exist".into()))
    }

    pub fn free(&mut self, id: BufferId) {
        self.freed.extend(self.live.remove(&id));
    }

    /// Ends a list. Later ones may reuse what it freed, because each list ends in a barrier.
    pub fn recycle(&mut self) {
        for block in self.freed.drain(..) {
            self.spare.entry(block.buffer.size()).or_default().push(block);
        }
    }

    /// Destroys the spare blocks, once no list in flight can be using them.
    pub fn trim(&mut self) {
        if self.queue.with(|mut queue| queue.wait_idle()).is_err() {
            return;
        }
        for block in self.spare.drain().flat_map(|(_, blocks)| blocks) {
            self.held.fetch_sub(block.buffer.size() as usize, Relaxed);
        }
    }

    /// What the driver would still grant, plus what this pool holds already.
    pub fn gauge(&self) -> Gauge {
        let device = self.queue.device().clone();
        let held = self.held.clone();
        let limit = self.limit;
        Box::new(move || {
            if !device.enabled_extensions().ext_memory_budget {
                return limit;
            }
            let physical = device.physical_device();
            let mut budget = vk::PhysicalDeviceMemoryBudgetPropertiesEXT::default();
            let mut properties =
                vk::PhysicalDeviceMemoryProperties2::default().push_next(&mut budget);
            let query = physical.instance().fns().v1_1.get_physical_device_memory_properties2;
            // SAFETY: the device has Vulkan 1.2 and the extension that the chain names.
            unsafe { query(physical.handle(), &mut properties) };
            let heap = capabilities::main_heap(physical);
            let unused = budget.heap_budget[heap].saturating_sub(budget.heap_usage[heap]) as usize;
            limit.min(unused + held.load(Relaxed))
        })
    }
}

/// Host memory that the device copies from and to.
pub struct Staging {
    pub block: Block,
    mapping: NonNull<[u8]>,
}

// SAFETY: the mapping belongs to `block`, and is reached only through `&mut self`.
unsafe impl Send for Staging {}

impl Staging {
    pub fn new(device: &Arc<Device>, size: usize) -> Result<Self, DeviceError> {
        let raw = raw_buffer(device, size)?;
        let mut memory = memory_for(device, &raw, |flags, _| {
            flags
                .contains(Flags::HOST_VISIBLE | Flags::HOST_COHERENT)
                .then_some(flags.contains(Flags::HOST_CACHED))
        })?;
        memory
            .map(MemoryMapInfo { size: memory.allocation_size(), ..Default::default() })
            .map_err(fault)?;
        let start = memory.mapping_state().expect("it was just mapped").ptr().cast();
        Ok(Self {
            block: Block::bind(raw, memory)?,
            mapping: NonNull::slice_from_raw_parts(start, size),
        })
    }

    /// The contents.
    ///
    /// # Safety
    ///
    /// No list that uses this buffer is in flight.
    pub unsafe fn bytes(&mut self) -> &mut [u8] {
        // SAFETY: the mapping is coherent and as old as `self`, and the device is not using it.
        unsafe { self.mapping.as_mut() }
    }
}

/// Copies on several threads, since one cannot keep a PCIe link busy.
pub fn copy(to: &mut [u8], from: &[u8]) {
    // 50 µs at a typical 20 GB/s, which pays for waking a thread.
    const SHARE: usize = 1 << 20;
    if from.len() <= SHARE {
        return to.copy_from_slice(from);
    }
    // On a Xeon, stores that pass the caches by are 35% faster on 4 threads, and 14% slower on 16.
    let copy = if rayon::current_num_threads() <= 8 { stream } else { <[u8]>::copy_from_slice };
    to.par_chunks_mut(SHARE).zip(from.par_chunks(SHARE)).for_each(|(to, from)| copy(to, from));
}

/// Copies without first reading `to` into the caches, which the C library does only for far more bytes.
#[cfg(target_arch = "x86_64")]
fn stream(to: &mut [u8], from: &[u8]) {
    use std::arch::x86_64::{__m128i, _mm_sfence, _mm_stream_si128};
    let (head, body, tail) = bytemuck::pod_align_to_mut::<u8, __m128i>(to);
    let (first, rest) = from.split_at(head.len());
    let (middle, last) = rest.as_chunks::<16>();
    head.copy_from_slice(first);
    tail.copy_from_slice(last);
    // SAFETY: each target is an aligned reference, and the fence precedes any other access to them.
    unsafe {
        body.iter_mut()
            .zip(middle)
            .for_each(|(to, &from)| _mm_stream_si128(to, bytemuck::cast(from)));
        _mm_sfence();
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn stream(to: &mut [u8], from: &[u8]) {
    to.copy_from_slice(from);
}

fn raw_buffer(device: &Arc<Device>, size: usize) -> Result<RawBuffer, DeviceError> {
    RawBuffer::new(device.clone(), for_every_queue(device, size)).map_err(fault)
}

fn for_every_queue(device: &Device, size: usize) -> BufferCreateInfo {
    let sharing = match device.active_queue_family_indices() {
        [_] => Sharing::Exclusive,
        families => Sharing::Concurrent(families.into()),
    };
    BufferCreateInfo { size: size as u64, usage: USAGE, sharing, ..Default::default() }
}

/// A buffer, and an opaque descriptor by which another process can map it.
pub fn exportable(device: &Arc<Device>, size: usize) -> Result<(Block, OwnedFd), DeviceError> {
    let kind = ExternalMemoryHandleType::OpaqueFd;
    let query = ExternalBufferInfo { usage: USAGE, ..ExternalBufferInfo::handle_type(kind) };
    let offer = device.physical_device().external_buffer_properties(query).map_err(fault)?;
    let ExternalMemoryProperties { exportable, dedicated_only, .. } =
        offer.external_memory_properties;
    let refusal = || DeviceError::Refused("it cannot export memory".into());
    if !exportable || dedicated_only || !device.enabled_extensions().khr_external_memory_fd {
        return Err(refusal());
    }
    let create_info = BufferCreateInfo {
        external_memory_handle_types: kind.into(),
        ..for_every_queue(device, size)
    };
    let raw = RawBuffer::new(device.clone(), create_info).map_err(fault)?;
    let memory = own_memory(device, &raw)?;
    // The other process is told one size, and must see nothing beyond the buffer.
    if memory.allocation_size() != size as u64 {
        return Err(refusal());
    }
    let file = memory.export_fd(kind).map_err(fault)?;
    Ok((Block::bind(raw, memory)?, file.into()))
}

/// Memory of the device's own.
fn own_memory(device: &Arc<Device>, buffer: &RawBuffer) -> Result<DeviceMemory, DeviceError> {
    let heap = capabilities::main_heap(device.physical_device()) as u32;
    memory_for(device, buffer, |flags, of| {
        (of == heap).then_some(!flags.contains(Flags::HOST_VISIBLE))
    })
}

/// Memory of the first type that `rank`, given its flags and heap, ranks highest.
fn memory_for(
    device: &Arc<Device>,
    buffer: &RawBuffer,
    rank: impl Fn(Flags, u32) -> Option<bool>,
) -> Result<DeviceMemory, DeviceError> {
    let needs = buffer.memory_requirements();
    let types = (0..).zip(&device.physical_device().memory_properties().memory_types);
    let allowed = types.filter(|(index, _)| needs.memory_type_bits >> index & 1 == 1);
    let ranked = allowed
        .filter_map(|(index, kind)| Some((!rank(kind.property_flags, kind.heap_index)?, index)));
    let (_, memory_type_index) =
        ranked.min().ok_or(DeviceError::Refused("no suitable type of memory".into()))?;
    let allocate_info = MemoryAllocateInfo {
        allocation_size: needs.layout.size(),
        memory_type_index,
        flags: MemoryAllocateFlags::DEVICE_ADDRESS,
        export_handle_types: buffer.external_memory_handle_types(),
        ..Default::default()
    };
    DeviceMemory::allocate(device.clone(), allocate_info).map_err(fault)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_streaming_copy_takes_any_alignment_and_length() {
        let from = Vec::from_iter(1..100u8);
        for (start, len) in (0..17).flat_map(|start| [0, 5, 16, 70].map(|len| (start, len))) {
            let mut to = [0; 100];
            super::stream(&mut to[start..][..len], &from[3..][..len]);
            assert_eq!(
                to[..],
                [&[0; 17][..start], &from[3..][..len], &[0; 100][start + len..]].concat()
            );
        }
    }
}
