//! A client, as its connection and the event loop both see it.

use super::launcher::{Launcher, Work};
use super::ticket::Ticket;
use super::window;
use crossbeam::channel::{Receiver, Sender, bounded, select};
use parking_lot::Mutex;
use rowband_client::channel::Outbound;
use rowband_client::frame;
use rowband_client::message::{Answer, Reply};
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub struct Peer {
    pub socket: UnixStream,
    pub user: u32,
    /// None once the client has left.
    presence: Mutex<Option<Presence>>,
    /// Carries nothing, and closes when the client leaves.
    departure: Receiver<()>,
    rest: Mutex<Rest>,
    /// The event loop's.
    events: Arc<OwnedFd>,
    launcher: Launcher,
}

struct Presence {
    _departure: Sender<()>,
    /// The attached job that the connection is busy with.
    job: Option<Arc<Ticket>>,
}

/// A connection that has given up its thread.
#[derive(Default)]
struct Rest {
    resume: Option<Work>,
    /// When it wants to be woken anyway.
    alarm: Option<Instant>,
    /// It was woken before it lay down.
    is_due: bool,
}

impl Peer {
    pub fn new(socket: UnixStream, user: u32, events: Arc<OwnedFd>, launcher: Launcher) -> Self {
        let (_departure, departure) = bounded(0);
        let presence = Some(Presence { _departure, job: None }).into();
        Self { socket, user, presence, departure, rest: Mutex::default(), events, launcher }
    }

    /// Keeps `resume` until the next [`Self::wake`], which may come for no reason.
    pub fn park(&self, resume: Work, alarm: Option<Instant>) {
        let mut rest = self.rest.lock();
        if std::mem::take(&mut rest.is_due) {
            self.launcher.launch(resume);
        } else {
            *rest = Rest { resume: Some(resume), alarm, is_due: false };
        }
    }

    pub fn wake(&self) {
        let mut rest = self.rest.lock();
        match std::mem::take(&mut *rest).resume {
            Some(resume) => self.launcher.launch(resume),
            None => rest.is_due = true,
        }
    }

    pub fn wake_if_due(&self, now: Instant) {
        if self.rest.lock().alarm.is_some_and(|alarm| alarm <= now) {
            self.wake();
        }
    }

    /// Says whether the event loop is to hear of a request. It always hears of a hang-up.
    pub fn expect_request(&self, expects: bool) {
        let key = EventData::new_u64(self.socket.as_raw_fd() as u64);
        let flags = if expects { EventFlags::IN } else { EventFlags::empty() };
        // It fails only if the client has left, and the connection is woken then.
        let _ = epoll::modify(&self.events, &self.socket, key, flags);
    }

    /// The client has gone, so whatever is done for it stops.
    pub fn hang_up(&self) {
        if let Some(Presence { job: Some(ticket), .. }) = self.presence.lock().take() {
            ticket.cancel();
        }
        self.wake();
    }

    pub fn has_left(&self) -> bool {
        self.presence.lock().is_none()
    }

    /// Makes a job end if the client leaves. With none, that of an earlier call is let go.
    pub fn attach(&self, job: Option<&Arc<Ticket>>) {
        match &mut *self.presence.lock() {
            Some(presence) => presence.job = job.cloned(),
            None => job.into_iter().for_each(|ticket| ticket.cancel()),
        }
    }

    /// The job that is attached.
    pub fn job(&self) -> Option<Arc<Ticket>> {
        self.presence.lock().as_ref()?.job.clone()
    }

    /// Tells of the progress of a job that another thread runs, until it ends or the client leaves.
    pub fn watch(&self, ticket: &Ticket) {
        let news = ticket.subscribe();
        let mut told = 0.0;
        loop {
            let progress = ticket.progress();
            if std::mem::replace(&mut told, progress) != progress {
                self.tell_progress(progress);
            }
            select! {
                recv(news) -> news => if news.is_err() { return },
                recv(self.departure) -> _ => return,
            }
        }
    }

    pub fn send(&self, answer: &Answer, buffer: Option<(usize, &mut [u8])>) -> io::Result<()> {
        self.send_with(&[], answer, buffer)
    }

    pub fn send_with(
        &self,
        files: &[OwnedFd],
        answer: &Answer,
        buffer: Option<(usize, &mut [u8])>,
    ) -> io::Result<()> {
        let files = &Vec::from_iter(files.iter().map(OwnedFd::as_fd));
        let to = Outbound { socket: &self.socket, files };
        match &answer.1[..] {
            [x] if x.is_resident() => frame::write_landed(to, &answer.0, x, window::offset_of(x)),
            arrays => frame::write(to, &answer.0, arrays, buffer),
        }
    }

    /// A client that does not read misses some progress, and holds up no job.
    pub fn tell_progress(&self, fraction: f64) {
        if self.is_ready(PollFlags::OUT, Some(Duration::ZERO)) {
            let _ = self.send(&Reply::Progress { fraction }.alone(), None);
        }
    }

    pub fn is_ready(&self, direction: PollFlags, patience: Option<Duration>) -> bool {
        let patience = patience.and_then(|time| Timespec::try_from(time).ok());
        let wait = || poll(&mut [PollFd::new(&self.socket, direction)], patience.as_ref());
        rustix::io::retry_on_intr(wait) != Ok(0)
    }
}
