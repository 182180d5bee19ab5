//! Serves one client, a request at a time. It has a thread only while there is something to do.
//!
//! A request that cannot be met gets an error. A frame that cannot be read gets one too and ends
//! the connection, since nothing says where the next would start.

mod requests;

use super::buffers::Buffers;
use super::filling::Filling;
use super::peer::Peer;
use super::state::Service;
use super::ticket::Ticket;
use requests::Requests;
use rowband_client::channel::Inbound;
use rowband_client::frame::{Header, Limits};
use rowband_client::message::{Answer, Reply, Request};
use rowband_core::internal::array::Array;
use rowband_scheduler::job::Job;
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::routines;
use rustix::event::PollFlags;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a thread waits for the next request. A new one costs about a thousandth of this.
const LINGER: Duration = Duration::from_millis(50);

/// A request that has been read.
struct Task {
    header: Header<Request>,
    /// The job that it brings.
    job: Option<Job>,
    /// That job's, or else that of the job which it waits for.
    ticket: Option<Arc<Ticket>>,
}

pub struct Connection {
    service: Arc<Service>,
    peer: Arc<Peer>,
    buffers: Buffers,
    /// A request whose job waits in the queue.
    task: Option<Task>,
    /// That of the request's first array.
    filling: Option<Filling>,
    last_reply: Instant,
    requests: Requests,
}

impl Connection {
    pub fn new(service: Arc<Service>, peer: Arc<Peer>) -> Self {
        Self {
            requests: Requests::new(service.clone(), peer.clone()),
            service,
            peer,
            buffers: Buffers::default(),
            task: None,
            filling: None,
            last_reply: Instant::now(),
        }
    }

    /// Goes on until the client has left, or there is only waiting to do.
    pub fn serve(mut self) {
        loop {
            let is_open = match self.task.take() {
                Some(task)
                    if task.ticket.as_ref().is_some_and(|it| it.is_waiting())
                        && !self.peer.has_left() =>
                {
                    self.task = Some(task);
                    return self.park(None);
                }
                Some(Task { header, job, ticket }) => {
                    let answer = self.requests.answer(&header.message, job, ticket);
                    self.reply(&header, answer)
                }
                None if self.peer.is_ready(PollFlags::IN, Some(self.linger())) => {
                    self.take_request()
                }
                None => return self.idle(),
            };
            if !is_open {
                return;
            }
        }
    }

    fn linger(&self) -> Duration {
        LINGER.saturating_sub(self.last_reply.elapsed())
    }

    fn park(self, alarm: Option<Instant>) {
        self.peer.clone().park(Box::new(|| self.serve()), alarm);
    }

    fn idle(mut self) {
        let stale = self.last_reply + self.service.policy().general.idle_seconds.duration();
        let alarm = Some(stale).filter(|&stale| stale > Instant::now());
        if alarm.is_none() {
            self.buffers.clear();
        }
        self.peer.expect_request(true);
        self.park(alarm);
    }

    /// Reads a request, and says whether the connection can go on.
    fn take_request(&mut self) -> bool {
        match self.receive() {
            Ok((header, inputs)) => match self.requests.admit(&header, inputs) {
                Ok((job, ticket)) => self.task = Some(Task { header, job, ticket }),
                Err(error) => return self.reply(&header, Err(error)),
            },
            Err(error) => return self.dismiss(error),
        }
        true
    }

    /// Tells the client why its frame could not be read. The connection cannot go on.
    fn dismiss(&self, error: Error) -> bool {
        if error.code != Code::Disconnected {
            log::info!("dropped a client of user {}: {:?}", self.peer.user, error.message);
            let _ = self.peer.send(&Reply::Error(error).alone(), None);
        }
        false
    }

    /// Says whether the client took it.
    fn reply(&mut self, header: &Header<Request>, answer: Result<Answer, Error>) -> bool {
        if let Some(Err(error)) = self.filling.take().map(Filling::finish) {
            return self.dismiss(error);
        }
        let answer = answer.unwrap_or_else(|error| Reply::Error(error).alone());
        let results = header.results.and_then(|index| Some((index, self.buffers.writable(index)?)));
        let sent = self.peer.send_with(&std::mem::take(&mut self.requests.files), &answer, results);
        self.last_reply = Instant::now();
        let user = self.peer.user;
        sent.inspect_err(|error| log::debug!("cannot answer a client of user {user}: {error}"))
            .is_ok()
    }

    fn receive(&mut self) -> Result<(Header<Request>, Vec<Array>), Error> {
        let mut from = Inbound::new(&self.peer.socket);
        let limits = Limits::of_request(self.service.policy().of(self.peer.user).job_mib.bytes());
        let header = Header::read(&mut from, limits)?;
        let views = self.buffers.adopt(&std::mem::take(&mut from.files), limits)?;
        let is_attached = !matches!(header.message, Request::Detach(_));
        let window = self.requests.window.as_ref().filter(|_| is_attached && header.has_exported());
        let memory = window.inspect(|window| window.acquire()).map(|window| window.contents(0));
        let mut inputs = header.arrays_beside(&mut from, &views, memory.as_ref())?;
        if header.filling {
            let filling = Filling::start(self.peer.clone(), &mut inputs[0])?;
            if starts_early(&header.message, &inputs[0]) {
                self.filling = Some(filling);
            } else {
                filling.finish()?;
            }
        }
        Ok((header, inputs))
    }
}

/// Whether a job gains by starting before its `first` array is whole: a lone matrix goes band by band.
fn starts_early(request: &Request, first: &Array) -> bool {
    let Request::Run(spec) = request else { return false };
    first.shape().len() == 2 && routines::find(&spec.operation).is_ok_and(|it| it.is_dense())
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.requests.close();
        self.buffers.clear();
        // The server sees this as a hang-up, and forgets the peer. A client may take it to mean
        // that all is freed, so it comes last.
        let _ = self.peer.socket.shutdown(std::net::Shutdown::Both);
    }
}
