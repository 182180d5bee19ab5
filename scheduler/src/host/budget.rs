//! Holds a long-lived process to the memory that it really has, so that too large a job is refused
//! before the kernel kills the process or an allocation aborts it.

use super::limit::usable_memory;
use procfs::process::Process;
use rowband_core::internal::text::size_text;
use rustix::process::{Resource, getrlimit};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

/// What is set aside, beside a sixteenth of the whole, for code, stacks and small allocations.
const RESERVE: usize = 64 << 20;

static IS_ENFORCED: AtomicBool = AtomicBool::new(false);
static HELD: AtomicUsize = AtomicUsize::new(0);
/// The part of that which has addresses already.
static MAPPED: AtomicUsize = AtomicUsize::new(0);

/// From now on, large buffers count against the budget. A simulation's do not fit it, and need not,
/// since it never touches them.
pub fn enforce() {
    IS_ENFORCED.store(true, Relaxed);
    #[cfg(target_env = "gnu")]
    if address_limit().is_some() {
        // SAFETY: this only sets a limit. Each further arena would take 64 MiB of addresses.
        unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
    }
    // Threads that are first needed when memory is short could not be started.
    rayon::current_num_threads();
}

/// Gives the system the pages that small allocations have left free. Each thread's heap would otherwise
/// stay as large as it ever was.
pub fn trim() {
    // SAFETY: it touches no memory that is in use.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0)
    };
}

/// The least of `ulimit -v` and `ulimit -d`.
fn address_limit() -> Option<usize> {
    let limits = [Resource::As, Resource::Data].map(|resource| getrlimit(resource).current);
    limits.into_iter().flatten().min().map(|limit| limit as usize)
}

/// The bytes that all large buffers and [`Lease`]s may take together.
pub fn budget() -> usize {
    let less_reserve = |bytes: usize| (bytes - bytes / 16).saturating_sub(RESERVE);
    let by_addresses = address_limit().map(|limit| {
        let pages = Process::myself().and_then(|it| it.statm()).map_or(0, |it| it.size);
        let others = ((pages * procfs::page_size()) as usize).saturating_sub(MAPPED.load(Relaxed));
        less_reserve(limit.saturating_sub(others))
    });
    less_reserve(usable_memory()).min(by_addresses.unwrap_or(usize::MAX))
}

/// Whether so much is free that memory may be kept for reuse.
pub fn is_roomy() -> bool {
    !IS_ENFORCED.load(Relaxed) || HELD.load(Relaxed) <= budget() / 2
}

/// Fails if none of it is left.
pub fn check() -> io::Result<()> {
    Lease::new(1).map(drop)
}

/// Bytes of the budget, until it is dropped.
pub struct Lease {
    bytes: usize,
    mapped: usize,
}

impl Lease {
    /// For memory that will be allocated piecemeal.
    pub fn new(bytes: usize) -> io::Result<Self> {
        if !IS_ENFORCED.load(Relaxed) {
            return Ok(Self { bytes: 0, mapped: 0 });
        }
        let budget = budget();
        match HELD.fetch_update(Relaxed, Relaxed, |held| {
            held.checked_add(bytes).filter(|&all| all <= budget)
        }) {
            Ok(_) => Ok(Self { bytes, mapped: 0 }),
            Err(held) => {
                let [bytes, free, budget] =
                    [bytes, budget.saturating_sub(held), budget].map(size_text);
                let why =
                    format!("{bytes} more is needed, and {free} of the daemon's {budget} is free");
                Err(io::Error::new(io::ErrorKind::OutOfMemory, why))
            }
        }
    }

    /// Notes that its memory is now mapped.
    pub(super) fn mapped(mut self) -> Self {
        self.mapped = self.bytes;
        MAPPED.fetch_add(self.mapped, Relaxed);
        self
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        HELD.fetch_sub(self.bytes, Relaxed);
        MAPPED.fetch_sub(self.mapped, Relaxed);
    }
}
