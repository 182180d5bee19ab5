//! The CPU as a device. It runs each kernel's reference code on several threads, or a fast path.

use super::fast;
use crate::host::{HostBuffer, SHARE, copy, usable_memory};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rowband_core::internal::device::{Device, DeviceError, DeviceInfo, DeviceKind, Rates, Timing};
use rowband_core::internal::kernel::Kernel;
use rowband_core::internal::layout::{BufferId, Memory, Region};
use rowband_core::internal::list::{Command, Hazards, List};
use std::cell::Cell;
use std::collections::{HashMap, VecDeque};
use std::ptr::NonNull;
use std::sync::Arc;
use std::time::Instant;

/// The work, in bytes moved, under which another thread costs more than it saves.
const BYTES_FOR_A_THREAD: f64 = 1e5;

/// The host's cores.
pub struct Cpu {
    /// What it says of itself.
    pub info: DeviceInfo,
    /// Whether to run reference code only, for tests that compare against it.
    pub is_plain: bool,
    heap: Heap,
    /// Large buffers that were freed. Clearing one is several times faster than touching a new one.
    spare: Vec<HostBuffer>,
    queued: VecDeque<List>,
    /// Its own, started with the first list. A download holds a lock while it shares its copying
    /// out, and in a common pool one of those threads could take up a list that wants that lock.
    threads: Option<Arc<ThreadPool>>,
}

impl Default for Cpu {
    fn default() -> Self {
        let info = DeviceInfo {
            id: "cpu".into(),
            name: "CPU".into(),
            kind: DeviceKind::Cpu,
            memory: usable_memory(),
            largest_buffer: usize::MAX / 4,
            has_f64: true,
            tensor_tile: None,
            rates: Rates::typical(DeviceKind::Cpu),
        };
        Self {
            info,
            is_plain: false,
            heap: Heap::default(),
            spare: Vec::new(),
            queued: VecDeque::new(),
            threads: None,
        }
    }
}

/// The CPU's buffers, each with a pointer to its contents through which alone it is reached.
#[derive(Default)]
pub struct Heap(HashMap<BufferId, (NonNull<[u8]>, HostBuffer)>);

// SAFETY: the pointers are into buffers that the heap owns.
unsafe impl Send for Heap {}
// SAFETY: threads share the heap only to run kernels whose declared regions do not clash, and
// parts of one kernel, which the `Kernel` trait keeps from touching what another writes.
unsafe impl Sync for Heap {}

impl Heap {
    /// The first element of `region`, all of which is checked to lie within its buffer.
    pub fn start(&self, region: Region) -> *mut u8 {
        self.cells(region.buffer)[region.extent()].as_ptr().cast_mut().cast()
    }
}

impl Memory for Heap {
    fn cells(&self, buffer: BufferId) -> &[Cell<u8>] {
        // SAFETY: the buffer lives as long as `self` is borrowed, and a cell has its byte's layout.
        unsafe { &*(self.0[&buffer].0.as_ptr() as *const [Cell<u8>]) }
    }
}

impl Cpu {
    fn execute(&mut self, command: &Command) -> Result<(), DeviceError> {
        match command {
            Command::Allocate(region) => {
                let mut buffer = self.zeros(region.bytes())?;
                self.heap.0.insert(region.buffer, (NonNull::from(buffer.values_mut()), buffer));
            }
            Command::Free(buffer) => {
                let freed = self.heap.0.remove(buffer).map(|entry| entry.1);
                self.spare.extend(freed.filter(|buffer| buffer.as_ref().len() >= SHARE));
            }
            Command::Upload { from, offset, to } => from.read(&mut |host| {
                let device = self.bytes(to.buffer);
                to.runs().enumerate().for_each(|(row, run)| {
                    copy(&mut device[run.clone()], &host[offset + row * run.len()..][..run.len()])
                });
            }),
            Command::Download { from, to, offset } => to.write(&mut |host| {
                let device = self.bytes(from.buffer);
                for (row, run) in from.runs().enumerate() {
                    copy(&mut host[offset + row * run.len()..][..run.len()], &device[run]);
                }
            }),
            Command::Dispatch(kernel) => self.dispatch(&[&**kernel]),
        }
        Ok(())
    }

    fn zeros(&mut self, bytes: usize) -> Result<HostBuffer, DeviceError> {
        let Some(index) = self.spare.iter().position(|buffer| buffer.as_ref().len() == bytes)
        else {
            if bytes >= SHARE {
                self.spare.clear();
            }
            return HostBuffer::new(bytes).map_err(|_| DeviceError::OutOfMemory);
        };
        let mut buffer = self.spare.swap_remove(index);
        buffer.values_mut::<u8>().par_chunks_mut(SHARE).for_each(|share| share.fill(0));
        Ok(buffer)
    }

    fn bytes(&mut self, buffer: BufferId) -> &mut [u8] {
        // SAFETY: the heap owns the buffer, and is borrowed uniquely.
        unsafe { self.heap.0.get_mut(&buffer).expect("the buffer exists").0.as_mut() }
    }

    /// Runs kernels that do not depend on each other, with a share of the threads for each.
    fn dispatch(&self, kernels: &[&dyn Kernel]) {
        let (heap, is_plain) = (&self.heap, self.is_plain);
        let worth = |kernel: &dyn Kernel| {
            ((kernel.cost().operations / 16.0 + kernel.cost().bytes) / BYTES_FOR_A_THREAD) as usize
        };
        let run = |&kernel: &&dyn Kernel| {
            let shares = worth(kernel)
                .min((2 * rayon::current_num_threads()).div_ceil(kernels.len()))
                .max(1);
            if is_plain || !fast::run(kernel, heap, shares) {
                fast::share_out(kernel.parts(), 1, shares, |parts| kernel.reference(heap, parts));
            }
        };
        if kernels.iter().map(|&kernel| worth(kernel)).sum::<usize>() < 2 {
            kernels.iter().for_each(run);
        } else {
            kernels.par_iter().with_max_len(1).for_each(run);
        }
    }

    fn run(&mut self, list: &List) -> Result<Timing, DeviceError> {
        let (mut timing, mut rest) = (Timing::default(), &list.commands[..]);
        while let Some(first) = rest.first() {
            let (start, mut hazards) = (Instant::now(), Hazards::default());
            let independent = rest.iter().map_while(|command| match command {
                Command::Dispatch(kernel) if !hazards.need_barrier(&command.accesses()) => {
                    Some(&**kernel)
                }
                _ => None,
            });
            let kernels: Vec<_> = independent.collect();
            if kernels.is_empty() {
                self.execute(first)?
            } else {
                self.dispatch(&kernels)
            }
            rest = &rest[kernels.len().max(1)..];
            timing.busy += start.elapsed();
            timing.kernels.extend(list.is_profiled.then(|| (first.name(), start.elapsed())));
        }
        Ok(timing)
    }
}

impl Device for Cpu {
    fn info(&self) -> DeviceInfo {
        self.info.clone()
    }

    fn submit(&mut self, list: List) -> Result<(), DeviceError> {
        self.queued.push_back(list);
        Ok(())
    }

    fn trim(&mut self) {
        self.spare.clear();
    }

    /// The work is done here, so that the master hears of each list as soon as it ends.
    fn wait(&mut self) -> Result<Timing, DeviceError> {
        let list = self.queued.pop_front().expect("a list is in flight");
        let threads = match self.threads.clone() {
            Some(threads) => threads,
            None => {
                let started = ThreadPoolBuilder::new()
                    .build()
                    .map_err(|error| DeviceError::Refused(error.to_string()))?;
                self.threads.insert(Arc::new(started)).clone()
            }
        };
        threads.install(|| self.run(&list))
    }
}
