//! Host memory that devices may read in place, which saves an upload its copy into staging.
//!
//! Importing memory costs more than copying it once, so it is done only when an upload repeats.

use ash::vk;
use parking_lot::Mutex;
use std::ops::Range;
use std::sync::Arc;
use vulkano::VulkanObject;
use vulkano::device::Device;

const PAGE: usize = 4096;

static LOANS: Mutex<Vec<Arc<Entry>>> = Mutex::new(Vec::new());

/// A mapping that is lent to every device, until this is dropped.
pub struct Loan(Arc<Entry>);

struct Entry {
    addresses: Range<usize>,
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    first_upload: Option<usize>,
    uploaded: usize,
    /// Each device that has tried to import the mapping, and what came of it.
    imports: Vec<(Arc<Device>, Option<Import>)>,
}

impl Loan {
    /// Lends `length` bytes from `start`.
    ///
    /// # Safety
    ///
    /// They are a whole readable and writable mapping, which outlives the loan. Whatever is
    /// uploaded from it keeps the loan alive.
    pub unsafe fn new(start: *const u8, length: usize) -> Self {
        let start = start.expose_provenance();
        let addresses = start..start + length.next_multiple_of(PAGE);
        let entry = Arc::new(Entry { addresses, history: Mutex::default() });
        LOANS.lock().push(entry.clone());
        Self(entry)
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        LOANS.lock().retain(|entry| !Arc::ptr_eq(entry, &self.0));
        self.0.history.lock().imports.clear();
    }
}

/// The buffer and offset at which `device` can read `bytes`, if it can.
pub fn find(device: &Arc<Device>, ash: &ash::Device, bytes: &[u8]) -> Option<(vk::Buffer, usize)> {
    let address = bytes.as_ptr().addr();
    let entry = LOANS.lock().iter().find(|entry| entry.addresses.contains(&address))?.clone();
    let mut history = entry.history.lock();
    if history.imports.iter().all(|import| import.0 != *device) {
        // An import pins every page, so most of them should be in use.
        if history.first_upload != Some(address) || 2 * history.uploaded < entry.addresses.len() {
            history.first_upload.get_or_insert(address);
            history.uploaded += bytes.len();
            return None;
        }
        history.imports.push((device.clone(), Import::new(device, ash, &entry.addresses)));
    }
    let import = history.imports.iter().find(|import| import.0 == *device)?.1.as_ref()?;
    Some((import.buffer, address - entry.addresses.start))
}

/// vulkano cannot import host memory, so these handles are raw.
struct Import {
    ash: ash::Device,
    buffer: vk::Buffer,
    memory: vk::DeviceMemory,
    _device: Arc<Device>,
}

impl Import {
    fn new(device: &Arc<Device>, ash: &ash::Device, addresses: &Range<usize>) -> Option<Self> {
        let properties = device.physical_device().properties();
        let (size, pointer) =
            (addresses.len() as u64, std::ptr::with_exposed_provenance_mut(addresses.start));
        if !device.enabled_extensions().ext_external_memory_host
            || properties.min_imported_host_pointer_alignment? > PAGE as u64
            || size > properties.max_memory_allocation_size?
        {
            return None;
        }
        let kind = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
        let mut external = vk::ExternalMemoryBufferCreateInfo::default().handle_types(kind);
        let buffer_info = vk::BufferCreateInfo::default()
            .size(size)
            .usage(vk::BufferUsageFlags::TRANSFER_SRC)
            .push_next(&mut external);
        let mut source =
            vk::ImportMemoryHostPointerInfoEXT::default().handle_type(kind).host_pointer(pointer);
        let mut allowed = vk::MemoryHostPointerPropertiesEXT::default();
        let query = device.fns().ext_external_memory_host.get_memory_host_pointer_properties_ext;
        let (buffer, memory) = Default::default();
        let mut import = Self { ash: ash.clone(), buffer, memory, _device: device.clone() };
        // SAFETY: the extension is enabled, and the loan vouches for the aligned mapping.
        unsafe {
            query(device.handle(), kind, pointer, &mut allowed).result().ok()?;
            import.buffer = ash.create_buffer(&buffer_info, None).ok()?;
            let types = allowed.memory_type_bits
                & ash.get_buffer_memory_requirements(import.buffer).memory_type_bits;
            let index = std::num::NonZero::new(types)?.trailing_zeros();
            let memory_info =
                vk::MemoryAllocateInfo::default().allocation_size(size).memory_type_index(index);
            import.memory = ash.allocate_memory(&memory_info.push_next(&mut source), None).ok()?;
            ash.bind_buffer_memory(import.buffer, import.memory, 0).ok()?;
        }
        log::debug!("imported {size} bytes of host memory");
        Some(import)
    }
}

impl Drop for Import {
    fn drop(&mut self) {
        // SAFETY: each handle is null or ours, and a list in flight would keep the loan alive.
        unsafe {
            self.ash.destroy_buffer(self.buffer, None);
            self.ash.free_memory(self.memory, None);
        }
    }
}
