//! A client, as its own thread and the event loop both see it.

use super::ticket::Ticket;
use crossbeam::channel::{Receiver, Sender, bounded, select};
use parking_lot::Mutex;
use rowband_client::channel::Outbound;
use rowband_client::frame;
use rowband_client::message::{Answer, Reply};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::time::Duration;

pub struct Peer {
    pub socket: UnixStream,
    pub user: u32,
    /// None once the client has left.
    presence: Mutex<Option<Presence>>,
    /// Carries nothing, and closes when the client leaves.
    departure: Receiver<()>,
}

struct Presence {
    _departure: Sender<()>,
    /// The attached job that the client's thread is busy with.
    job: Option<Arc<Ticket>>,
}

impl Peer {
    pub fn new(socket: UnixStream, user: u32) -> Self {
        let (_departure, departure) = bounded(0);
        Self { socket, user, presence: Some(Presence { _departure, job: None }).into(), departure }
    }

    /// The client has gone, so whatever is done for it stops.
    pub fn hang_up(&self) {
        if let Some(Presence { job: Some(ticket), .. }) = self.presence.lock().take() {
            ticket.cancel();
        }
    }

    /// Makes a job end if the client leaves. With none, that of an earlier call is let go.
    pub fn attach(&self, job: Option<&Arc<Ticket>>) {
        match &mut *self.presence.lock() {
            Some(presence) => presence.job = job.cloned(),
            None => job.into_iter().for_each(|ticket| ticket.cancel()),
        }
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
        frame::write(Outbound { socket: &self.socket, files: &[] }, &answer.0, &answer.1, buffer)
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
