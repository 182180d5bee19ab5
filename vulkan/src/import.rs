//! Host memory that devices reach in place, which saves a transfer its copy through staging.
//!
//! Importing memory costs more than copying it once, so it is done only when an upload repeats, or the
//! memory says that it is [`Pinnable`].

use ash::vk;
use memmap2::MmapRaw;
use parking_lot::Mutex;
use rowband_core::internal::list::Pinnable;
use std::collections::HashMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::{Arc, Weak};
use vulkano::VulkanObject;
use vulkano::device::Device;
use vulkano::memory::MemoryPropertyFlags;

const PAGE: usize = 4096;

/// An upload's source is plain bytes, so its mapping can only be found by address. An entry here
/// grants nothing: a device must hold the [`Importable`] itself.
static BY_ADDRESS: Mutex<Vec<(Range<usize>, Weak<Mapping>)>> = Mutex::new(Vec::new());

/// A mapping that every device may import. It stays mapped until this is dropped and no list that
/// reads it is in flight, and its imports are destroyed before it is unmapped.
pub struct Importable(#[expect(dead_code, reason = "it is only held")] Arc<Mapping>);

struct Mapping {
    /// Comes first, so that it is dropped first.
    history: Mutex<History>,
    map: Arc<MmapRaw>,
}

#[derive(Default)]
struct History {
    first_upload: Option<usize>,
    uploaded: usize,
    /// Each device that has tried to import the mapping, and what came of it.
    imports: Vec<(Arc<Device>, Option<Import>)>,
}

impl Importable {
    /// Offers `map` to every device.
    pub fn new(map: Arc<MmapRaw>) -> Self {
        let addresses = map.as_ptr().addr()..map.as_ptr().addr() + map.len();
        let mapping = Arc::new(Mapping { history: Mutex::default(), map });
        let mut index = BY_ADDRESS.lock();
        index.retain(|(_, mapping)| mapping.strong_count() > 0);
        index.push((addresses, Arc::downgrade(&mapping)));
        Self(mapping)
    }

    /// The buffer and offset at which `device` can read `bytes`, if it can, for as long as the
    /// first part of the answer is held.
    pub(crate) fn find(
        device: &Arc<Device>,
        ash: &ash::Device,
        bytes: &[u8],
    ) -> Option<(Self, vk::Buffer, usize)> {
        let address = bytes.as_ptr().addr();
        let mapping = BY_ADDRESS.lock().iter().find_map(|(addresses, mapping)| {
            addresses.contains(&address).then(|| mapping.upgrade())?
        })?;
        let buffer = mapping.buffer(device, ash, bytes)?;
        let offset = address - mapping.map.as_ptr().addr();
        Some((Self(mapping), buffer, offset))
    }
}

impl Mapping {
    fn buffer(&self, device: &Arc<Device>, ash: &ash::Device, bytes: &[u8]) -> Option<vk::Buffer> {
        let address = bytes.as_ptr().addr();
        let mut history = self.history.lock();
        if history.imports.iter().all(|import| import.0 != *device) {
            // An import pins every page, so most of them should be in use.
            if history.first_upload != Some(address)
                || 2 * history.uploaded < self.map.len().next_multiple_of(PAGE)
            {
                history.first_upload.get_or_insert(address);
                history.uploaded += bytes.len();
                return None;
            }
            let pages =
                NonNull::slice_from_raw_parts(NonNull::new(self.map.as_mut_ptr())?, self.map.len());
            history.imports.push((device.clone(), Import::new(device, ash, pages)));
        }
        Some(history.imports.iter().find(|import| import.0 == *device)?.1.as_ref()?.buffer)
    }
}

/// One lane's imports of pinnable memory, by address. The memory itself keeps each, or the failure to make it.
#[derive(Default)]
pub struct Pins(HashMap<usize, Weak<Option<Import>>>);

impl Pins {
    /// The buffer through which `device` reaches `memory`, if it can, for as long as that lives.
    pub fn buffer(
        &mut self,
        device: &Arc<Device>,
        ash: &ash::Device,
        memory: &dyn Pinnable,
    ) -> Option<vk::Buffer> {
        let pages = memory.pages();
        let address = pages.addr().get();
        let pin = self.0.get(&address).and_then(Weak::upgrade).unwrap_or_else(|| {
            let pin = Arc::new(Import::new(device, ash, pages));
            self.0.retain(|_, pin| pin.strong_count() > 0);
            self.0.insert(address, Arc::downgrade(&pin));
            memory.keep(pin.clone());
            pin
        });
        (*pin).as_ref().map(|import| import.buffer)
    }
}

/// vulkano cannot import host memory, so these handles are raw.
struct Import {
    ash: ash::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    _device: Arc<Device>,
}

impl Import {
    fn new(device: &Arc<Device>, ash: &ash::Device, pages: NonNull<[u8]>) -> Option<Self> {
        let properties = device.physical_device().properties();
        let size = pages.len().next_multiple_of(PAGE) as u64;
        let pointer = pages.as_ptr().cast();
        if !device.enabled_extensions().ext_external_memory_host
            || properties.min_imported_host_pointer_alignment? > PAGE as u64
            || !pages.addr().get().is_multiple_of(PAGE)
            || size > properties.max_memory_allocation_size?
        {
            return None;
        }
        let kind = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
        let families = device.active_queue_family_indices();
        let sharing = if families.len() > 1 {
            vk::SharingMode::CONCURRENT
        } else {
            vk::SharingMode::EXCLUSIVE
        };
        let buffer_info = vk::BufferCreateInfo::default()
            .sharing_mode(sharing)
            .queue_family_indices(families)
            .size(size)
            .usage(vk::BufferUsageFlags::TRANSFER_SRC | vk::BufferUsageFlags::TRANSFER_DST)
            .push_next(&mut external);
        let mut source =
            vk::ImportMemoryHostPointerInfoEXT::default().handle_type(kind).host_pointer(pointer);
        let mut allowed = vk::MemoryHostPointerPropertiesEXT::default();
        let query = device.fns().ext_external_memory_host.get_memory_host_pointer_properties_ext;
        let mut import = Self {
            ash: ash.clone(),
            buffer: vk::Buffer::null(),
            memory: vk::DeviceMemory::null(),
            _device: device.clone(),
        };
        // SAFETY: the extension is enabled, and the aligned mapping outlives the import.
        unsafe {
            query(device.handle(), kind, pointer, &mut allowed).result().ok()?;
            import.buffer = ash.create_buffer(&buffer_info, None).ok()?;
            let types = allowed.memory_type_bits
                & ash.get_buffer_memory_requirements(import.buffer).memory_type_bits;
            let index = coherent_types(device).find(|index| types >> index & 1 == 1)?;
            let memory_info =
                vk::MemoryAllocateInfo::default().allocation_size(size).memory_type_index(index);
            import.memory = ash.allocate_memory(&memory_info.push_next(&mut source), None).ok()?;
            ash.bind_buffer_memory(import.buffer, import.memory, 0).ok()?;
        }
        log::debug!("imported {size} bytes of host memory");
        Some(import)
    }
}

/// The types of memory in which the host and `device` see each other's writes with no flush.
fn coherent_types(device: &Device) -> impl Iterator<Item = u32> {
    let types = (0..).zip(&device.physical_device().memory_properties().memory_types);
    types
        .filter(|it| it.1.property_flags.contains(MemoryPropertyFlags::HOST_COHERENT))
        .map(|it| it.0)
}

impl Drop for Import {
    fn drop(&mut self) {
        // SAFETY: each handle is null or ours, and a list in flight would be holding the mapping.
        unsafe {
            self.ash.destroy_buffer(self.buffer, None);
            self.ash.free_memory(self.memory, None);
        }
    }
}
