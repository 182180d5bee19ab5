//! An array that its client is still copying into shared memory, while its job starts on the first rows.

use super::peer::Peer;
use parking_lot::{Condvar, Mutex};
use rowband_client::frame::read_mark;
use rowband_core::internal::array::{Array, Watermark};
use rowband_scheduler::report::Error;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::JoinHandle;

/// The thread that reads the client's marks.
pub struct Filling(JoinHandle<Result<(), Error>>);

impl Filling {
    /// Makes every reader of `array` wait for the marks that follow its frame.
    pub fn start(peer: Arc<Peer>, array: &mut Array) -> Result<Self, Error> {
        let level = Arc::new(Level::default());
        *array = array.clone().filling(level.clone());
        let all = array.byte_len();
        let follow = move || {
            let followed = follow(&peer, &level, all).inspect_err(|_| peer.hang_up());
            level.raise(all);
            followed
        };
        Ok(Self(std::thread::Builder::new().name("filling".into()).spawn(follow)?))
    }

    /// Waits for the last mark. After an error, the job has been cancelled.
    pub fn finish(self) -> Result<(), Error> {
        self.0.join().expect("reading marks does not panic")
    }
}

fn follow(peer: &Peer, level: &Level, all: usize) -> Result<(), Error> {
    let mut mark = 0;
    while mark < all {
        mark = read_mark(&mut &peer.socket, mark, all)?;
        // A job that must stop gives no answer, and so has nothing to wait for.
        let must_stop = peer.job().is_some_and(|job| job.control.check().is_err());
        level.raise(if must_stop { all } else { mark });
        peer.job().inspect(|job| job.control.wake());
    }
    Ok(())
}

#[derive(Debug, Default)]
struct Level {
    bytes: AtomicUsize,
    lock: Mutex<()>,
    risen: Condvar,
}

impl Level {
    fn raise(&self, bytes: usize) {
        let _guard = self.lock.lock();
        self.bytes.fetch_max(bytes, SeqCst);
        self.risen.notify_all();
    }
}

impl Watermark for Level {
    fn has_passed(&self, bytes: usize) -> bool {
        self.bytes.load(SeqCst) >= bytes
    }

    fn wait(&self, bytes: usize) {
        if !self.has_passed(bytes) {
            self.risen.wait_while(&mut self.lock.lock(), |()| !self.has_passed(bytes));
        }
    }
}
