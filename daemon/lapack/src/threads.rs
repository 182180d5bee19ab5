//! Threads in somebody else's process. They are started for each call, so a fork loses none.

use rowband_scheduler::report::{Code, Error};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::thread::{self, Builder};

/// Drivers and the shader compiler expect the stack of a main thread.
const STACK_BYTES: usize = 8 << 20;

/// The bytes that repay the start of a thread: a typical core copies them in 0.3 ms.
const BYTES_A_THREAD: usize = 2 << 20;

/// More copy no faster.
const MOST_THREADS: usize = 16;

/// `FE_DFL_ENV` in glibc and musl.
const DEFAULT_ENVIRONMENT: isize = -1;

unsafe extern "C" {
    fn fesetenv(environment: isize) -> i32;
}

/// Does `work` on a thread of its own, which keeps a panic from the program. That thread and all that
/// it starts take none of the program's signals, and none of its floating-point traps or rounding.
pub fn apart<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    let sheltered = || {
        // SAFETY: it sets this thread's state to the one that Rust assumes.
        unsafe { fesetenv(DEFAULT_ENVIRONMENT) };
        work()
    };
    thread::scope(|scope| {
        let start = || Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, sheltered);
        let worker = without_signals(start)?;
        worker.join().unwrap_or_else(|_| Err(Error::failed(Code::Panic, "Rowband panicked")))
    })
}

fn without_signals<T>(work: impl FnOnce() -> T) -> T {
    let [mut all, mut old] = [MaybeUninit::uninit(); 2];
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), old.as_mut_ptr());
        let result = work();
        libc::pthread_sigmask(libc::SIG_SETMASK, old.as_ptr(), null_mut());
        result
    }
}

/// The cores that this process may use.
pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Shares out `items`, which move so many `bytes` in all. It makes do with the threads that it gets.
pub fn for_each<I: Iterator + Send>(items: I, bytes: usize, work: impl Fn(I::Item) + Sync) {
    let items = Mutex::new(items);
    let take = || items.lock().ok()?.next();
    let worker = || std::iter::from_fn(take).for_each(&work);
    let wanted = (bytes / BYTES_A_THREAD).min(MOST_THREADS);
    thread::scope(|scope| {
        for _ in 1..if wanted > 1 { wanted.min(cores()) } else { 1 } {
            let _ = Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
}
