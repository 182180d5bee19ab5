//! Progress and cancellation.

use super::executor::Executor;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{OnceLock, Weak};

/// A running job's link to whoever asked for it.
#[derive(Default)]
pub struct Control {
    is_cancelled: AtomicBool,
    on_progress: Option<Box<dyn Fn(f64) + Send + Sync>>,
    executor: OnceLock<Weak<Executor>>,
}

impl Control {
    /// Tells `on_progress` the fraction done now and then. It starts again if the work is redone.
    pub fn with_progress(on_progress: impl Fn(f64) + Send + Sync + 'static) -> Self {
        Self { on_progress: Some(Box::new(on_progress)), ..Self::default() }
    }

    /// Stops the job soon, from any thread.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, SeqCst);
        if let Some(executor) = self.executor.get().and_then(Weak::upgrade) {
            executor.update(|_| ());
        }
    }

    /// Whether [`Self::cancel`] was called.
    pub fn is_cancelled(&self) -> bool {
        self.is_cancelled.load(SeqCst)
    }

    pub(super) fn progress(&self, fraction: f64) {
        if let Some(on_progress) = &self.on_progress {
            on_progress(fraction);
        }
    }

    pub(super) fn attach(&self, executor: Weak<Executor>) {
        self.executor.get_or_init(|| executor);
    }
}
