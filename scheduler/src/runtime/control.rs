//! Progress, cancellation and time limits.

use super::executor::Executor;
use crate::report::{Code, Error};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{OnceLock, Weak};
use std::time::{Duration, Instant};

/// A running job's link to whoever asked for it.
#[derive(Default)]
pub struct Control {
    is_cancelled: AtomicBool,
    on_progress: Option<Box<dyn Fn(f64) + Send + Sync>>,
    executor: OnceLock<Weak<Executor>>,
    /// When its time runs out, and how many seconds it had.
    limit: OnceLock<(Instant, f64)>,
    usage: Mutex<BTreeMap<String, Duration>>,
}

impl Control {
    /// Tells `on_progress` the fraction done now and then. It starts again if the work is redone.
    pub fn with_progress(on_progress: impl Fn(f64) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Box::new(on_progress)), ..Self::default() }
    }

    /// Stops the job soon, from any thread.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, SeqCst);
        self.wake();
    }

    /// Has the job look again at what it waits for, such as an input that is filling.
    pub fn wake(&self) {
        if let Some(executor) = self.executor.get().and_then(Weak::upgrade) {
            executor.update(|_| ());
        }
    }

    /// Whether [`Self::cancel`] was called.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(SeqCst)
    }

    /// The time of each device that has worked for the job, by its id, however the job ended.
    pub fn usage(&self) -> BTreeMap<String, Duration> {
        self.usage.lock().clone()
    }

    pub(super) fn charge(&self, device: &str, time: Duration) {
        *self.usage.lock().entry(device.into()).or_default() += time;
    }

    /// Fails if the job must stop.
    pub fn check(&self) -> Result<(), Error> {
        match self.limit.get() {
            _ if self.is_cancelled() => Err(Error::cancelled()),
            Some(&(deadline, seconds)) if deadline <= Instant::now() => {
                let why = format!("the job passed its time limit of {seconds} s");
                Err(Error::failed(Code::TimeLimit, why))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        self.limit.get().map(|limit| limit.0)
    }

    pub(super) fn progress(&self, fraction: f64) {
        if let Some(on_progress) = &self.on_progress {
            on_progress(fraction);
        }
    }

    /// The job starts, and may take so many `seconds`.
    pub(super) fn attach(&self, executor: Weak<Executor>, seconds: Option<f64>) {
        self.executor.get_or_init(|| executor);
        if let Some(seconds) = seconds {
            self.limit.get_or_init(|| (Instant::now() + Duration::from_secs_f64(seconds), seconds));
        }
    }
}
