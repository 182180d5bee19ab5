//! The CPU as a device. It runs each kernel's reference code on several threads, or a fast path.

use super::fast;
use super::heap::{Claim, Heap};
use crate::host::{HostBuffer, SHARE, budget, copy, usable_memory};
use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};
use rowband_core::internal::device::{
    Device, DeviceError, DeviceInfo, DeviceKind, Gauge, Rates, Timing,
};
use rowband_core::internal::layout::Region;
use rowband_core::internal::list::{Command, List};
use std::collections::VecDeque;
use std::time::Instant;

/// The work, in bytes moved, under which another thread costs more than it saves: 5 µs at a
/// typical 20 GB/s, which is about the time to hand work over.
const BYTES_FOR_A_THREAD: f64 = 1e5;

/// The bytes of spare buffers that are kept when none of them fits. A block of right-hand sides takes
/// turns with several sizes.
const MOST_SPARE: usize = 256 << 20;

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
    /// A pool for each thread that has run lists, which is its first member. Handing a list to others
    /// would cost two wakings. And a download holds a lock while it shares its copying out, so in a
    /// common pool one of those threads could take up a list that wants that lock.
    pools: Vec<ThreadPool>,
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
            integer_depth: None,
            rates: Rates::typical(DeviceKind::Cpu),
        };
        Self {
            info,
            is_plain: false,
            heap: Heap::default(),
            spare: Vec::new(),
            queued: VecDeque::new(),
            pools: Vec::new(),
        }
    }
}

impl Cpu {
    /// Runs a command other than a kernel.
    fn execute(&mut self, command: &Command) -> Result<(), DeviceError> {
        match command {
            Command::Allocate { region, is_overwritten } => {
                let buffer = self.buffer(region.bytes(), *is_overwritten)?;
                self.heap.insert(region.buffer, buffer);
            }
            Command::Free(buffer) => {
                let freed = self.heap.remove(*buffer);
                self.spare
                    .extend(freed.filter(|it| it.as_ref().len() >= SHARE && budget::is_roomy()));
            }
            Command::Upload { from, offset, to } => from.read(&mut |host| {
                let [length, pitch] = run_and_pitch(*to);
                let device = &mut self.heap.bytes(to.buffer)[to.extent()];
                copy_runs((device, pitch), (&host[*offset..][..to.bytes()], length), length);
            }),
            Command::Download { from, to, offset } => to.write(&mut |host| {
                let [length, pitch] = run_and_pitch(*from);
                let device = &self.heap.bytes(from.buffer)[from.extent()];
                copy_runs((&mut host[*offset..][..from.bytes()], length), (device, pitch), length);
            }),
            Command::Dispatch(_) => unreachable!("a kernel has a claim"),
        }
        Ok(())
    }

    fn buffer(&mut self, bytes: usize, is_overwritten: bool) -> Result<HostBuffer, DeviceError> {
        let Some(index) = self.spare.iter().position(|buffer| buffer.as_ref().len() == bytes)
        else {
            while bytes >= SHARE
                && self.spare.iter().map(|it| it.as_ref().len()).sum::<usize>() > MOST_SPARE
            {
                self.spare.remove(0);
            }
            let fresh = HostBuffer::new(bytes).or_else(|_| {
                self.spare.clear();
                HostBuffer::new(bytes)
            });
            return fresh.map_err(|_| DeviceError::OutOfMemory);
        };
        let mut buffer = self.spare.remove(index);
        if !is_overwritten {
            buffer.values_mut::<u8>().par_chunks_mut(SHARE).for_each(|share| share.fill(0));
        }
        Ok(buffer)
    }

    fn run(&mut self, list: &List) -> Result<Timing, DeviceError> {
        let mut timing = Timing::default();
        let mut rest = &list.commands[..];
        while let Some(first) = rest.first() {
            let start = Instant::now();
            let claims = self.heap.claims(rest);
            rest = &rest[claims.len().max(1)..];
            if claims.is_empty() {
                self.execute(first)?;
            } else {
                dispatch(claims, self.is_plain);
            }
            timing.busy += start.elapsed();
            timing.kernels.extend(list.is_profiled.then(|| (first.name(), start.elapsed())));
        }
        Ok(timing)
    }
}

/// The bytes in each unbroken run of a region, and from one run to the next.
fn run_and_pitch(region: Region) -> [usize; 2] {
    let length = region.runs().next().map_or(0, |run| run.len());
    [length, length.max(region.pitch * region.dtype.size())]
}

/// Copies runs of `length` bytes, which lie so many bytes apart on each side.
fn copy_runs(
    (to, to_pitch): (&mut [u8], usize),
    (from, from_pitch): (&[u8], usize),
    length: usize,
) {
    let runs = to.par_chunks_mut(to_pitch).zip(from.par_chunks(from_pitch));
    runs.with_min_len(SHARE.div_ceil(length))
        .for_each(|(to, from)| copy(&mut to[..length], &from[..length]));
}

/// Runs kernels that do not depend on each other, with a share of the threads for each.
fn dispatch(claims: Vec<Claim>, is_plain: bool) {
    let threads_worth = |claim: &Claim| {
        let cost = claim.kernel().cost();
        ((cost.operations / 16.0 + cost.bytes) / BYTES_FOR_A_THREAD) as usize
    };
    let most_shares = (2 * rayon::current_num_threads()).div_ceil(claims.len());
    let run = |claim: Claim| {
        let shares = threads_worth(&claim).clamp(1, most_shares);
        match fast::path(claim.kernel()) {
            Some(path) if !is_plain => path(claim, shares),
            _ => claim.run_reference(shares),
        }
    };
    if claims.iter().map(threads_worth).sum::<usize>() < 2 {
        claims.into_iter().for_each(run);
    } else {
        claims.into_par_iter().with_max_len(1).for_each(run);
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

    fn gauge(&self) -> Gauge {
        let memory = self.info.memory;
        Box::new(move || memory.min(budget::budget()))
    }

    fn trim(&mut self) {
        self.spare.clear();
    }

    /// The work is done here, so that the master hears of each list as soon as it ends.
    fn wait(&mut self) -> Result<Timing, DeviceError> {
        let list = self.queued.pop_front().expect("a list is in flight");
        if rayon::current_thread_index().is_none() {
            let pool = ThreadPoolBuilder::new().use_current_thread().build();
            self.pools.push(pool.map_err(|error| DeviceError::Refused(error.to_string()))?);
        }
        self.run(&list)
    }
}
