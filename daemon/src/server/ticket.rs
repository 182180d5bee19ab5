//! A job from its admission to its end, as the threads that run, watch and cancel it share it.

use crossbeam::channel::{Receiver, Sender, TrySendError, bounded};
use parking_lot::Mutex;
use rowband_client::message::{JobSummary, Stage};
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
}

struct State {
    stage: Stage,
    progress: f64,
    told: Instant,
    /// It was stopped because the daemon is stopping, and not by its user.
    is_interrupted: bool,
    subscribers: Vec<Sender<()>>,
}

impl State {
    /// A subscriber that has yet to take the last news needs no more.
    fn announce(&mut self) {
        self.subscribers.retain(|to| to.try_send(()) != Err(TrySendError::Disconnected(())));
    }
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
                    state.progress = progress;
                    state.told = Instant::now();
                    on_progress(progress);
                    state.announce();
                }
            }));
            let state = Mutex::new(State {
                stage: Stage::Queued,
                progress: 0.0,
                told: Instant::now(),
                is_interrupted: false,
                subscribers: Vec::new(),
            });
            Self { id, label, kind, control, state }
        })
    }

    /// A channel that has a message after any change, and closes when the job has ended.
    pub fn subscribe(&self) -> Receiver<()> {
        let (sender, receiver) = bounded(1);
        let mut state = self.state.lock();
        if state.stage != Stage::Ended {
            // This forgets those that have left, which a job that only waits would never do.
            state.announce();
            state.subscribers.push(sender);
        }
        receiver
    }

    pub fn advance(&self, stage: Stage) {
        let mut state = self.state.lock();
        state.stage = stage;
        match stage {
            Stage::Ended => state.subscribers.clear(),
            _ => state.announce(),
        }
    }

    pub fn cancel(&self) {
        self.control.cancel();
        self.state.lock().announce();
    }

    /// Stops it for the daemon's sake. A detached job then stays on disk for the next daemon.
    pub fn interrupt(&self) {
        self.state.lock().is_interrupted |= !self.control.is_cancelled();
        self.cancel();
    }

    pub fn is_interrupted(&self) -> bool {
        self.state.lock().is_interrupted
    }

    pub fn progress(&self) -> f64 {
        self.state.lock().progress
    }

    /// Waits until it may run, and says whether it still should.
    pub fn await_turn(&self) -> bool {
        let news = self.subscribe();
        while self.state.lock().stage == Stage::Queued && !self.control.is_cancelled() {
            news.recv().expect("a job ends only after its turn");
        }
        !self.control.is_cancelled()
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
