//! Gives threads to work that had none while it waited.

use crossbeam::channel::{Sender, bounded, unbounded};
use std::time::Duration;

pub type Work = Box<dyn FnOnce() + Send>;

#[derive(Clone)]
pub struct Launcher(Sender<Work>);

impl Launcher {
    pub fn start() -> Self {
        let (sender, queue) = unbounded();
        std::thread::spawn(|| queue.into_iter().for_each(spawn));
        Self(sender)
    }

    /// It neither blocks nor fails, so it may be called under a lock.
    pub fn launch(&self, work: Work) {
        let _ = self.0.send(work);
    }
}

/// If the system has no thread to give, the work waits until it has.
fn spawn(work: Work) {
    let (sender, handover) = bounded::<Work>(1);
    for attempt in 0.. {
        let handover = handover.clone();
        let run = move || handover.into_iter().for_each(|work| work());
        match std::thread::Builder::new().name("worker".into()).spawn(run) {
            Ok(_) => break,
            Err(error) if attempt == 0 => log::warn!("work waits for a thread: {error}"),
            Err(_) => std::thread::sleep(Duration::from_millis(50)),
        }
    }
    let _ = sender.send(work);
}
