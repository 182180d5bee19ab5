//! A job from its admission to its end, as the threads that run, watch and cancel it share it.

use super::launcher::Work;
use super::names;
use crossbeam::channel::{Receiver, Sender, TrySendError, bounded};
use parking_lot::Mutex;
use rowband_client::message::{JobSummary, Stage};
use rowband_scheduler::runtime::Control;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant, SystemTime};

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
    /// Those of its first inputs. The first release stored none.
    #[serde(default)]
    pub shapes: Vec<Vec<usize>>,
    #[serde(default = "SystemTime::now")]
    pub submitted: SystemTime,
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
    is_cancelled_by_admin: bool,
    started: Option<Instant>,
    subscribers: Vec<Sender<()>>,
    /// What is to be done once it waits no more. None of it blocks.
    on_turn: Vec<Work>,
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
                is_cancelled_by_admin: false,
                started: None,
                subscribers: Vec::new(),
                on_turn: Vec::new(),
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
        state.started.get_or_insert_with(Instant::now);
        match stage {
            Stage::Ended => state.subscribers.clear(),
            _ => state.announce(),
        }
        drop(state);
        self.call_waiters();
    }

    pub fn cancel(&self) {
        self.control.cancel();
        self.state.lock().announce();
        self.call_waiters();
    }

    /// The same for a `user` who may not be its own.
    pub fn cancel_as(&self, user: u32) {
        if user != self.label.user {
            log::info!(
                "{} cancels job {} of {}",
                names::of(user),
                self.id,
                names::of(self.label.user)
            );
            self.state.lock().is_cancelled_by_admin = true;
        }
        self.cancel();
    }

    pub fn is_cancelled_by_admin(&self) -> bool {
        self.state.lock().is_cancelled_by_admin
    }

    /// Ends one that waits, and leaves it on disk for the next daemon. Says whether it could.
    pub fn shelve(&self) -> bool {
        let mut state = self.state.lock();
        // One that was cancelled has a thread already, which stores that.
        let is_shelved = !self.control.is_cancelled();
        state.is_interrupted |= is_shelved;
        drop(state);
        if is_shelved {
            self.advance(Stage::Ended);
        }
        is_shelved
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

    pub fn stage(&self) -> Stage {
        self.state.lock().stage
    }

    pub fn is_waiting(&self) -> bool {
        self.stage() == Stage::Queued && !self.control.is_cancelled()
    }

    /// Calls `wake` once it waits no more, which may be now.
    pub fn on_turn(&self, wake: impl FnOnce() + Send + 'static) {
        self.state.lock().on_turn.push(Box::new(wake));
        if !self.is_waiting() {
            self.call_waiters();
        }
    }

    fn call_waiters(&self) {
        let waiters = std::mem::take(&mut self.state.lock().on_turn);
        waiters.into_iter().for_each(|wake| wake());
    }

    /// Its seconds in the queue and at work, so far.
    pub fn seconds(&self) -> [f64; 2] {
        let all = self.label.submitted.elapsed().unwrap_or_default();
        let at_work = self.state.lock().started.map(|it| it.elapsed()).unwrap_or_default();
        [all.saturating_sub(at_work), at_work].map(|time| time.as_secs_f64())
    }

    pub fn summary(&self) -> JobSummary {
        let State { stage, progress, .. } = *self.state.lock();
        let seconds = Some(self.seconds()[usize::from(stage != Stage::Queued)]);
        JobSummary { state: stage, progress, seconds, ..self.label.summary(self.id, self.kind) }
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
            user: names::of(self.user),
            devices: Vec::new(),
            seconds: None,
        }
    }
}
