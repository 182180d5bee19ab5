//! Where a call's jobs run, and all that the library keeps between calls.

use crate::daemon::Session;
use crate::job::{Job, named_devices};
use crate::policy::{Demand, Work};
use crate::process::{self, Devices, HAS_STARTED};
use crate::threads;
use once_cell::race::OnceBox;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::host::usable_memory;
use rowband_scheduler::report::{Code, Error, Outcome};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// How long a connection and its shared memory are kept for another call, at the least.
const LINGER: Duration = Duration::from_secs(10);

/// The caller's arrays, and the copies that are a job's inputs, its results and their way back.
const COPIES: f64 = 4.0;

/// What one process keeps. A forked child has a copy of its parent's, with locks that may be held and
/// sockets that are in use. It leaves that alone, and starts one of its own.
struct State {
    pid: u32,
    /// Connections that no call is using, each with the end of its last.
    idle: Mutex<Vec<(Instant, Session)>>,
    has_sweeper: AtomicBool,
    /// Neither drivers nor threads survive a fork, so a child of a process that had some gets none.
    devices: Option<Mutex<Devices>>,
    child: OnceBox<State>,
}

static FIRST: OnceBox<State> = OnceBox::new();

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl State {
    fn own() -> &'static Self {
        let pid = std::process::id();
        let new = || Self {
            pid,
            idle: Mutex::default(),
            has_sweeper: false.into(),
            devices: (!HAS_STARTED.load(SeqCst)).then(Mutex::default),
            child: OnceBox::new(),
        };
        let mut state = FIRST.get_or_init(|| new().into());
        while state.pid != pid || state.child.get().is_some() {
            state = state.child.get_or_init(|| new().into());
        }
        state
    }

    /// A connection that works, with the rate of the daemon's fastest GPU.
    fn session(&self) -> Result<Option<(Session, f64)>, Error> {
        let rated = |session: Session| session.rate().map(|rate| (session, rate));
        let kept = lock(&self.idle).pop();
        match kept.and_then(|kept| rated(kept.1).ok()) {
            Some(kept) => Ok(Some(kept)),
            None => Session::find()?.map(rated).transpose(),
        }
    }

    fn keep(&'static self, session: Session) {
        lock(&self.idle).push((Instant::now(), session));
        if !self.has_sweeper.swap(true, SeqCst) {
            let _ = std::thread::Builder::new().spawn(|| self.sweep());
        }
    }

    /// Closes connections that have lingered, until there is none.
    fn sweep(&self) {
        loop {
            std::thread::sleep(LINGER);
            let mut idle = lock(&self.idle);
            idle.retain(|(since, _)| since.elapsed() < LINGER);
            if idle.is_empty() {
                return self.has_sweeper.store(false, SeqCst);
            }
        }
    }
}

/// Closes the devices at the program's exit, which saves their compiled shaders. Since it is
/// registered after their drivers have loaded, it runs before those take themselves apart.
extern "C" fn close_devices() {
    let devices = State::own().devices.as_ref().and_then(|devices| devices.try_lock().ok());
    if let Some(engine) = devices.and_then(|mut devices| devices.engine.take()) {
        let _ = threads::apart(|| {
            drop(engine);
            Ok(())
        });
    }
}

pub enum Backend {
    Daemon(Session),
    Process(Arc<Engine>),
}

impl Backend {
    /// Has `task` use the daemon, or else this process's devices. It gives nothing if the `demand`
    /// lets the system do this `work`, and that should be faster.
    pub fn serve<T: Send>(
        work: Work,
        demand: Demand,
        task: impl FnOnce(&mut Self) -> Result<T, Error> + Send,
    ) -> Result<Option<T>, Error> {
        let is_optional = demand == Demand::IfFaster;
        // A new thread may wait for milliseconds while those of a BLAS spin on every core.
        if is_optional && work.saving(f64::INFINITY) <= 0.0 {
            return Ok(None);
        }
        threads::apart(|| Self::serve_here(work, is_optional, task))
    }

    fn serve_here<T>(
        work: Work,
        is_optional: bool,
        task: impl FnOnce(&mut Self) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        if COPIES * work.bytes > usable_memory() as f64 {
            return Err(Error::failed(
                Code::NoMemory,
                "the host has no room for copies of the arrays",
            ));
        }
        let state = State::own();
        let mut backend = match state.session()? {
            Some((_, rate)) if is_optional && work.saving(rate) <= 0.0 => return Ok(None),
            Some((session, _)) => Self::Daemon(session),
            None => {
                let why = "a forked process has no daemon, and cannot use its parent's devices";
                let devices = state.devices.as_ref().ok_or(Error::failed(Code::NoDaemon, why))?;
                let mut devices = lock(devices);
                if is_optional && !devices.repay(work) {
                    return Ok(None);
                }
                let (engine, is_new) = devices.open()?;
                if is_new {
                    // SAFETY: the library is never unloaded.
                    unsafe { libc::atexit(close_devices) };
                }
                Self::Process(engine)
            }
        };
        let result = task(&mut backend)?;
        if let Self::Daemon(session) = backend {
            state.keep(session);
        }
        Ok(Some(result))
    }

    /// The outcome's arrays must be used before the next job is run.
    pub fn run(&mut self, mut job: Job) -> Result<Outcome, Error> {
        match self {
            Self::Daemon(session) => {
                job.spec.options.set("devices", named_devices());
                session.run(&job)
            }
            Self::Process(engine) => process::run(engine, &job),
        }
    }
}
