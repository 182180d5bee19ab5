//! The CPU's buffers, and the rule by which threads share them.
//!
//! The [`Heap`] is not shared. It hands out one [`Claim`] for each of some kernels that it has seen
//! not to clash, and stays borrowed until those are used up.

use crate::host::HostBuffer;
use faer::{MatMut, MatRef};
use rayon::prelude::*;
use rowband_core::internal::element::{Cells, Dtype, Element, Real};
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::layout::{BufferId, Memory, Region};
use rowband_core::internal::list::{Command, Hazards};
use std::any::Any;
use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Range;
use std::ptr::NonNull;

/// Buffers, each with a pointer to its contents through which alone it is reached.
#[derive(Default)]
pub struct Heap(HashMap<BufferId, (NonNull<[u8]>, HostBuffer)>);

// SAFETY: the pointers are into buffers that the heap owns.
unsafe impl Send for Heap {}

impl Heap {
    pub fn insert(&mut self, id: BufferId, mut buffer: HostBuffer) {
        self.0.insert(id, (NonNull::from(buffer.values_mut()), buffer));
    }

    pub fn remove(&mut self, id: BufferId) -> Option<HostBuffer> {
        self.0.remove(&id).map(|entry| entry.1)
    }

    pub fn bytes(&mut self, id: BufferId) -> &mut [u8] {
        // SAFETY: the heap owns the buffer, and is borrowed uniquely.
        unsafe { self.0.get_mut(&id).expect("the buffer exists").0.as_mut() }
    }

    /// A claim for each kernel at the start of `commands`, up to the first that needs a barrier.
    pub fn claims<'a>(&'a mut self, commands: &'a [Command]) -> Vec<Claim<'a>> {
        let heap = &*self;
        let mut hazards = Hazards::default();
        let independent = commands.iter().map_while(|command| match command {
            Command::Dispatch(kernel) if !hazards.need_barrier(&command.accesses()) => {
                Some(Claim { heap, kernel: &**kernel })
            }
            _ => None,
        });
        independent.collect()
    }
}

/// One kernel's right to the regions that it declares. It can be used once.
pub struct Claim<'a> {
    heap: &'a Heap,
    kernel: &'a dyn Kernel,
}

// SAFETY: no claim's regions clash with another's, and the map of buffers is only read.
unsafe impl Send for Claim<'_> {}

impl<'a> Claim<'a> {
    pub fn kernel(&self) -> &'a dyn Kernel {
        self.kernel
    }

    /// The kernel, which must be a `K`.
    pub fn kernel_as<K: Kernel>(&self) -> &'a K {
        (self.kernel as &dyn Any)
            .downcast_ref()
            .expect("a fast path is chosen by its kernel's type")
    }

    /// Runs the kernel's reference code in about `shares` pieces.
    pub fn run_reference(self, shares: usize) {
        let kernel = self.kernel;
        self.run_parts(shares, |memory, parts| kernel.reference(memory, parts));
    }

    /// The same with other code, which touches only what that would.
    pub fn run_parts(self, shares: usize, run: impl Fn(&dyn Memory, Range<usize>) + Sync) {
        let memory = Parts(self.heap);
        let count = self.kernel.parts();
        let size = count.div_ceil(shares).max(1);
        let starts = (0..count).into_par_iter().step_by(size).with_max_len(1);
        starts.for_each(|start| run(&memory, start..count.min(start + size)));
    }

    /// One declared region to write and some to read, or their transposes, as faer's views.
    pub fn into_matrices<T: Real, const N: usize>(
        self,
        written: Region,
        read: [Region; N],
    ) -> (MatMut<'a, T>, [MatRef<'a, T>; N]) {
        let declared = self.kernel.arguments().regions;
        let layout = |region: Region, writes: bool| {
            let is_declared = declared.iter().any(|(access, _)| {
                access.writes >= writes && [region, region.transposed()].contains(&access.region)
            });
            assert!(is_declared && region.dtype == T::DTYPE);
            assert!(writes || !region.overlaps(written));
            let start = Parts(self.heap).typed::<T>(region).as_ptr().cast::<T>().cast_mut();
            let (down, across) = region.strides();
            (start, down as isize, across as isize)
        };
        let view = |region: Region| {
            let (start, down, across) = layout(region, false);
            // SAFETY: it lies within an aligned buffer, and neither `written` nor a region that
            // another claim writes shares an element with it.
            unsafe { MatRef::from_raw_parts(start, region.height, region.width, down, across) }
        };
        let (start, down, across) = layout(written, true);
        // SAFETY: it lies within an aligned buffer, no other claim touches it, and this one ends here.
        let result = unsafe {
            MatMut::from_raw_parts_mut(start, written.height, written.width, down, across)
        };
        (result, read.map(view))
    }
}

/// The heap as the parts of one kernel see it.
struct Parts<'a>(&'a Heap);

// SAFETY: a `Kernel` keeps to its declared regions, and none of its parts touches what another writes.
unsafe impl Sync for Parts<'_> {}

impl Parts<'_> {
    fn typed<T: Element>(&self, region: Region) -> &[Cell<T>] {
        if region.is_empty() {
            return &[];
        }
        // SAFETY: the buffer lives as long as the heap is borrowed, a cell has its value's layout,
        // and any bytes make an element.
        let (misaligned, cells, _) = unsafe {
            let bytes = &*(self.0.0[&region.buffer].0.as_ptr() as *const [Cell<u8>]);
            bytes[region.extent()].align_to()
        };
        assert!(misaligned.is_empty());
        cells
    }
}

impl Memory for Parts<'_> {
    fn cells(&self, region: Region) -> Cells<'_> {
        match region.dtype {
            Dtype::U8 => Cells::U8(self.typed(region)),
            Dtype::U32 => Cells::U32(self.typed(region)),
            Dtype::I32 => Cells::I32(self.typed(region)),
            Dtype::F32 => Cells::F32(self.typed(region)),
            Dtype::F64 => Cells::F64(self.typed(region)),
            Dtype::Complex64 => Cells::Complex64(self.typed(region)),
            Dtype::Complex128 => Cells::Complex128(self.typed(region)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use rowband_core::internal::kernels::product::Product;

    fn rows() -> [Region; 4] {
        let matrix = Region::dense(BufferId { device: 0, serial: 0 }, Dtype::F32, 8, 2);
        [0, 2, 4, 6].map(|top| matrix.rows(top..top + 2))
    }

    fn product(result: Region, factor: Region) -> Command {
        Command::Dispatch(Box::new(Product::subtract(result, factor, factor)))
    }

    #[test]
    fn claims_stop_at_the_first_clash() {
        let [a, b, c, d] = rows();
        let commands = [product(a, d), product(b, d), product(c, a)];
        assert_eq!(Heap::default().claims(&commands).len(), 2);
    }

    #[test]
    #[should_panic(expected = "is_declared")]
    fn a_claim_cannot_write_what_its_kernel_only_reads() {
        let [a, b, ..] = rows();
        let commands = [product(a, b)];
        Heap::default().claims(&commands).remove(0).into_matrices::<f32, 0>(b, []);
    }
}
