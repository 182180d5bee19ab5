//! Host memory for large arrays.

pub mod budget;
mod limit;

pub use limit::usable_memory;

use budget::Lease;
use bytemuck::Pod;
use bytes::Bytes;
use memmap2::{MmapMut, MmapOptions};
use parking_lot::RwLock;
use rayon::prelude::*;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::list::{Sink, Source};
use rowband_core::internal::text::size_text;
use std::io;

/// The bytes in a huge page.
pub const HUGE_PAGE: usize = 2 << 20;

/// The bytes that one thread copies or clears at a time: 13 µs at a typical 20 GB/s, which is
/// well over the cost of handing them out.
pub const SHARE: usize = 1 << 18;

/// Copies on several threads, since one core reaches only a fraction of the memory's speed.
pub fn copy(to: &mut [u8], from: &[u8]) {
    if from.len() <= SHARE {
        return to.copy_from_slice(from);
    }
    let shares = to.par_chunks_mut(SHARE).zip_eq(from.par_chunks(SHARE));
    shares.for_each(|(to, from)| to.copy_from_slice(from));
}

/// Zeroed bytes, aligned for any element. Large ones are mapped, so untouched pages cost nothing.
pub struct HostBuffer {
    store: Store,
    len: usize,
}

enum Store {
    Heap(Vec<u64>),
    Mapped(MmapMut, #[expect(dead_code, reason = "it is only held")] Lease),
}

impl HostBuffer {
    /// Makes `len` zero bytes that will be filled, or says that the system has no room.
    pub fn new(len: usize) -> io::Result<Self> {
        Self::scattered(len).inspect(Self::prefer_huge_pages)
    }

    /// The same for a few writes far apart, each of which would commit a whole huge page.
    pub fn scattered(len: usize) -> io::Result<Self> {
        let store = if len < 2 * HUGE_PAGE {
            let words = bytemuck::try_zeroed_vec(len.div_ceil(8));
            Store::Heap(words.map_err(|()| io::ErrorKind::OutOfMemory)?)
        } else {
            let lease = Lease::new(len)?;
            // Linux aligns a mapping to huge pages only if its length is a multiple of one.
            let rounded = len.checked_next_multiple_of(HUGE_PAGE);
            let map = rounded.and_then(|len| MmapMut::map_anon(len).ok()).ok_or_else(|| {
                let why = format!("the system refused {} of memory", size_text(len));
                io::Error::new(io::ErrorKind::OutOfMemory, why)
            })?;
            Store::Mapped(map, lease.mapped())
        };
        Ok(Self { store, len })
    }

    /// Huge pages make the first touch several times faster. A kernel may refuse them.
    pub fn prefer_huge_pages(&self) {
        if let Store::Mapped(map, _) = &self.store {
            let _ = map.advise(memmap2::Advice::HugePage);
        }
    }

    /// The contents, as elements.
    pub fn values_mut<T: Pod>(&mut self) -> &mut [T] {
        let bytes: &mut [u8] = match &mut self.store {
            Store::Heap(words) => bytemuck::cast_slice_mut(words),
            Store::Mapped(map, _) => map,
        };
        bytemuck::cast_slice_mut(&mut bytes[..self.len])
    }

    /// The contents, for good.
    pub fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }

    /// The contents as an array, whose shape they fill.
    pub fn into_array(self, dtype: Dtype, shape: &[usize]) -> Array {
        Array::from_bytes(dtype, shape, self.freeze())
    }
}

impl From<HostBuffer> for Array {
    fn from(buffer: HostBuffer) -> Self {
        let shape = [buffer.len];
        buffer.into_array(Dtype::U8, &shape)
    }
}

impl AsRef<[u8]> for HostBuffer {
    fn as_ref(&self) -> &[u8] {
        match &self.store {
            Store::Heap(words) => &bytemuck::cast_slice(words)[..self.len],
            Store::Mapped(map, _) => &map[..self.len],
        }
    }
}

/// Zeros that no page ever backs, as the input of a simulated job. They may exceed all memory.
pub fn phantom(len: usize) -> io::Result<Bytes> {
    let map = MmapOptions::new().len(len).no_reserve_swap().map_anon()?;
    Ok(Bytes::from_owner(map.make_read_only()?))
}

/// Where downloads land. Once its buffer is taken, late writes from a hung device go nowhere.
pub struct Readback(RwLock<Option<HostBuffer>>);

impl Readback {
    /// A readback of `len` bytes.
    pub fn new(len: usize) -> io::Result<Self> {
        HostBuffer::new(len).map(Self::from)
    }

    /// What has landed.
    pub fn take(&self) -> HostBuffer {
        self.0.write().take().expect("a readback is emptied once")
    }
}

impl From<HostBuffer> for Readback {
    fn from(buffer: HostBuffer) -> Self {
        Self(RwLock::new(Some(buffer)))
    }
}

impl Source for Readback {
    fn read(&self, visit: &mut dyn FnMut(&[u8])) {
        visit(self.0.read().as_ref().expect("a readback that is uploaded is not emptied").as_ref());
    }
}

impl Sink for Readback {
    fn write(&self, visit: &mut dyn FnMut(&mut [u8])) {
        if let Some(buffer) = &mut *self.0.write() {
            visit(buffer.values_mut());
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_names_the_size() {
        let error = super::HostBuffer::new(1 << 60).err().unwrap();
        assert_eq!(error.kind(), std::io::ErrorKind::OutOfMemory);
        assert!(error.to_string().contains(&super::size_text(1 << 60)), "{error}");
    }
}
