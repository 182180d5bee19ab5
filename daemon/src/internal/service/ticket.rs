//! A job from its admission to its end, as the threads that run, watch and cancel it share it.

use super::message::{JobSummary, Stage};
use parking_lot::{Condvar, Mutex};
use rowband_scheduler::runtime::Control;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// Progress is told no more often than this, and so never for a short job.
const PROGRESS_INTERVAL: Duration = Duration::from_millis(100);

/// What the queue needs to know of a job. It is part of the stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Label {
    pub user: u32,
    pub operation: String,
    pub priority: i32,
    /// In its inputs.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Attached,
    Detached,
    /// Detached, and running when a daemon died.
    Suspect,
}

pub struct Ticket {
    pub id: u64,
    pub label: Label,
    pub kind: Kind,
    pub control: Arc<Control>,
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy)]
struct State {
    stage: Stage,
    progress: f64,
    told: Instant,
    /// It was stopped because the daemon is stopping, and not by its user.
    is_interrupted: bool,
}

impl Ticket {
    pub fn new(
        id: u64,
        label: Label,
        kind: Kind,
        on_progress: impl Fn(f64) + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new_cyclic(|ticket: &Weak<Self>| {
            let ticket = ticket.clone();
            let control = Arc::new(Control::with_progress(move |progress| {
                let Some(ticket) = ticket.upgrade() else { return };
                let mut state = ticket.state.lock();
                if state.told.elapsed() >= PROGRESS_INTERVAL {
                    (state.progress, state.told) = (progress, Instant::now());
                    on_progress(progress);
                    ticket.changed.notify_all();
                }
            }));
            let (stage, told) = (Stage::Queued, Instant::now());
            let state = Mutex::new(State { stage, progress: 0.0, told, is_interrupted: false });
            Self { id, label, kind, control, state, changed: Condvar::new() }
        })
    }

    pub fn advance(&self, stage: Stage) {
        self.state.lock().stage = stage;
        self.changed.notify_all();
    }

    pub fn cancel(&self) {
        self.control.cancel();
        self.wake();
    }

    /// Stops it for the daemon's sake. A detached job then stays on disk for the next daemon.
    pub fn interrupt(&self) {
        self.state.lock().is_interrupted |= !self.control.is_cancelled();
        self.cancel();
    }

    pub fn is_interrupted(&self) -> bool {
        self.state.lock().is_interrupted
    }

    /// Makes its watchers look again at whatever they wait for.
    pub fn wake(&self) {
        drop(self.state.lock());
        self.changed.notify_all();
    }

    /// Waits until it may run, and says whether it still should.
    pub fn await_turn(&self) -> bool {
        let is_waiting =
            |state: &mut State| state.stage == Stage::Queued && !self.control.is_cancelled();
        self.changed.wait_while(&mut self.state.lock(), is_waiting);
        !self.control.is_cancelled()
    }

    /// Waits until it has ended, or until `has_left`, which is asked after every [`Self::wake`].
    pub fn await_end(&self, has_left: impl Fn() -> bool, on_progress: impl Fn(f64)) {
        let (mut state, mut told) = (self.state.lock(), 0.0);
        while state.stage != Stage::Ended && !has_left() {
            if state.progress != told {
                told = state.progress;
                on_progress(told);
            }
            self.changed.wait(&mut state);
        }
    }

    pub fn summary(&self) -> JobSummary {
        let State { stage, progress, .. } = *self.state.lock();
        JobSummary { state: stage, progress, ..self.label.summary(self.id, self.kind) }
    }
}

impl Label {
    /// The summary of a job that has ended, less how it did.
    pub fn summary(&self, id: u64, kind: Kind) -> JobSummary {
        JobSummary {
            id,
            operation: self.operation.clone(),
            state: Stage::Ended,
            detached: kind != Kind::Attached,
            priority: self.priority,
            progress: 1.0,
            status: None,
            error: None,
        }
    }
}
