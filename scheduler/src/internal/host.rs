//! Host memory for large arrays.

use bytemuck::Pod;
use bytes::Bytes;
use memmap2::{MmapMut, MmapOptions};
use parking_lot::RwLock;
use rowband_core::internal::list::{Sink, Source};
use std::io;

/// Zeroed bytes, aligned for any element. Large ones are mapped, so untouched pages cost nothing.
pub struct HostBuffer {
    store: Store,
    len: usize,
}

enum Store {
    Heap(Vec<u64>),
    Mapped(MmapMut),
}

impl HostBuffer {
    /// Makes `len` zero bytes, or says that the system has no room.
    pub fn new(len: usize) -> io::Result<Self> {
        if len < 4 << 20 {
            return Ok(Self { store: Store::Heap(vec![0; len.div_ceil(8)]), len });
        }
        let map = MmapMut::map_anon(len)?;
        // Huge pages make the first touch several times faster. Without them it merely is slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self { store: Store::Mapped(map), len })
    }

    /// The contents, as elements.
    pub fn values_mut<T: Pod>(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = match &mut self.store {
            Store::Heap(words) => bytemuck::cast_slice_mut(words),
            Store::Mapped(map) => map,
        };
        bytemuck::cast_slice_mut(&mut bytes[..self.len])
    }

    /// The contents, for good.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        match &self.store {
            Store::Heap(words) => &bytemuck::cast_slice(words)[..self.len],
            Store::Mapped(map) => map,
        }
    }
}

/// Zeros that no page ever backs, as the input of a simulated job. They may exceed all memory.
pub fn phantom(len: usize) -> io::Result<Bytes> {
    let map = MmapOptions::new().len(len).no_reserve_swap().map_anon()?;
    Ok(Bytes::from_owner(map.make_read_only()?))
}

/// Where downloads land. Once its buffer is taken, late writes from a hung device go nowhere.
pub struct Landing(RwLock<Option<HostBuffer>>);

impl Landing {
    /// A landing of `len` bytes.
    pub fn new(len: usize) -> io::Result<Self> {
        Ok(Self(RwLock::new(Some(HostBuffer::new(len)?))))
    }

    /// What has landed.
    pub fn take(&self) -> HostBuffer {
        self.0.write().take().expect("a landing is emptied once")
    }
}

impl Source for Landing {
    fn read(&self, visit: &mut dyn FnMut(&[u8])) {
        visit(self.0.read().as_ref().expect("a landing that is uploaded is not emptied").as_ref());
    }
}

impl Sink for Landing {
    fn write(&self, visit: &mut dyn FnMut(&mut [u8])) {
        if let Some(buffer) = &mut *self.0.write() {
            visit(buffer.values_mut());
        }
    }
}
