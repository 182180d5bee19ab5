//! Serves one client, a request at a time, on a thread of its own.
//!
//! A request that cannot be met gets an error. A frame that cannot be read gets one too and ends
//! the connection, since nothing says where the next would start.

use super::channel::{Inbound, Outbound};
use super::frame::{self, Header, Limits};
use super::message::{Answer, Order, Reply, Request};
use super::shared::{Shared, private_copy};
use super::state::Service;
use super::store::no_such_job;
use super::ticket::{Kind, Ticket};
use super::{detached, queue};
use parking_lot::Mutex;
use rowband_core::internal::array::{Array, Dtype};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::Job;
use rowband_scheduler::linalg::Factored;
use rowband_scheduler::report::{Code, Error, Outcome};
use rowband_scheduler::runtime::Control;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// A client, as its own thread and the server's both see it.
pub struct Peer {
    pub socket: UnixStream,
    pub user: u32,
    has_left: AtomicBool,
    /// The job that its thread is busy with, and whether that is its own or only watched.
    interest: Mutex<Option<(Arc<Ticket>, bool)>>,
}

impl Peer {
    pub fn new(socket: UnixStream, user: u32) -> Self {
        Self { socket, user, has_left: false.into(), interest: None.into() }
    }

    /// The client has gone, so whatever is done for it stops.
    pub fn hang_up(&self) {
        self.has_left.store(true, SeqCst);
        match &*self.interest.lock() {
            Some((ticket, true)) => ticket.cancel(),
            Some((ticket, false)) => ticket.wake(),
            None => {}
        }
    }

    fn during<T>(&self, ticket: &Arc<Ticket>, is_own: bool, work: impl FnOnce() -> T) -> T {
        *self.interest.lock() = Some((ticket.clone(), is_own));
        if self.has_left.load(SeqCst) {
            self.hang_up();
        }
        let result = work();
        *self.interest.lock() = None;
        result
    }

    pub fn send(&self, answer: &Answer, buffer: Option<(usize, &Shared)>) -> io::Result<()> {
        frame::write(Outbound { socket: &self.socket, files: &[] }, &answer.0, &answer.1, buffer)
    }

    /// A client that does not read misses some progress, and holds up no job.
    fn tell_progress(&self, fraction: f64) {
        if self.is_ready(PollFlags::OUT, Some(Duration::ZERO)) {
            let _ = self.send(&Reply::Progress { fraction }.alone(), None);
        }
    }

    fn is_ready(&self, direction: PollFlags, timeouts: Option<Duration>) -> bool {
        let timeouts = timeouts.and_then(|time| Timespec::try_from(time).ok());
        let wait = || poll(&mut [PollFd::new(&self.socket, direction)], timeouts.as_ref());
        rustix::io::retry_on_intr(wait) != Ok(0)
    }
}

/// Factors that last as long as their connection.
struct Kept {
    factored: Factored,
    engine: Arc<Engine>,
    priority: i32,
}

pub struct Connection {
    service: Arc<Service>,
    peer: Arc<Peer>,
    /// Those of the last frame that passed any. The next is likely to pass the same.
    buffers: Vec<Arc<Shared>>,
    kept: Option<Kept>,
    /// What the user's quota is charged for `kept`.
    charge: usize,
}

impl Connection {
    pub fn new(service: Arc<Service>, peer: Arc<Peer>) -> Self {
        Self { service, peer, buffers: Vec::new(), kept: None, charge: 0 }
    }

    pub fn serve(mut self) {
        loop {
            let limits = self.service.limits();
            if !self.peer.is_ready(PollFlags::IN, Some(limits.idle_seconds.duration())) {
                self.buffers.clear();
                self.peer.is_ready(PollFlags::IN, None);
            }
            let (header, inputs) = match self.receive() {
                Ok(frame) => frame,
                Err(error) => {
                    if error.code != Code::Disconnected {
                        log::info!(
                            "dropped a client of user {}: {:?}",
                            self.peer.user,
                            error.message
                        );
                        let _ = self.peer.send(&Reply::Error(error).alone(), None);
                    }
                    return;
                }
            };
            let results = header.results.map(|index| (index, self.buffers[index].clone()));
            let answer = self.answer(&header.message, inputs);
            let answer = answer.unwrap_or_else(|error| Reply::Error(error).alone());
            let results = results.as_ref().map(|(index, buffer)| (*index, &**buffer));
            if let Err(error) = self.peer.send(&answer, results) {
                return log::debug!("cannot answer a client of user {}: {error}", self.peer.user);
            }
        }
    }

    fn receive(&mut self) -> Result<(Header<Request>, Vec<Array>), Error> {
        let mut from = Inbound::new(&self.peer.socket);
        let limits = Limits::of_request(self.service.limits().job_mib.bytes());
        let header = Header::read(&mut from, limits)?;
        let mut buffers: Vec<Arc<Shared>> = Vec::new();
        for file in std::mem::take(&mut from.files) {
            let buffer = Shared::open(&file, &[&self.buffers[..], &buffers].concat())?;
            if buffers.iter().any(|other| Arc::ptr_eq(other, &buffer)) {
                return Err(frame::malformed("a buffer is passed twice"));
            }
            limits.check_buffer(buffer.size())?;
            buffers.push(buffer);
        }
        header.results.map(|index| frame::passed(&buffers, index)).transpose()?;
        let inputs = header.arrays(&mut from, &buffers)?;
        if !buffers.is_empty() {
            self.buffers = buffers;
        }
        Ok((header, inputs))
    }

    fn answer(&mut self, request: &Request, inputs: Vec<Array>) -> Result<Answer, Error> {
        let (service, user) = (self.service.clone(), self.peer.user);
        let store = |id| service.store().map_err(|_| no_such_job(id));
        let done = |order: &Order, outcome| Reply::done(outcome, order.trace);
        Ok(match *request {
            Request::Run(ref order) => done(order, self.run(order, inputs)?),
            Request::Factor(ref order) => done(order, self.factor(order, inputs)?),
            Request::SolveFactored(ref order) => done(order, self.solve_factored(order, inputs)?),
            Request::Detach(ref order) => {
                let id = detached::submit(&service, user, order, &service.job(order, inputs)?)?;
                Reply::Stored { id }.alone()
            }
            Request::Status => Reply::Status(service.overview()).alone(),
            Request::Jobs => Reply::Jobs { jobs: service.jobs(user) }.alone(),
            Request::Wait { id } | Request::Result { id } => {
                match service.ticket(user, id) {
                    Some(ticket) if ticket.kind == Kind::Attached => {
                        let why =
                            format!("job {id} is not detached: its result goes to its client");
                        return Err(Error::bad_input(why));
                    }
                    Some(ticket) => self.watch(&ticket)?,
                    None => {}
                }
                store(id)?.result(user, id, matches!(request, Request::Result { .. }))?
            }
            Request::Cancel { id } => {
                match service.ticket(user, id) {
                    Some(ticket) => {
                        ticket.cancel();
                        self.watch(&ticket)?
                    }
                    None => store(id)?.has_ended(user, id)?,
                }
                Reply::Ok.alone()
            }
            Request::Remove { id } => {
                store(id)?.has_ended(user, id)?;
                store(id)?.remove(id);
                Reply::Ok.alone()
            }
        })
    }

    /// Waits for the end of a job that another thread runs.
    fn watch(&self, ticket: &Arc<Ticket>) -> Result<(), Error> {
        let peer = &self.peer;
        let has_left = || peer.has_left.load(SeqCst);
        peer.during(ticket, false, || ticket.await_end(has_left, |done| peer.tell_progress(done)));
        if ticket.is_interrupted() { Err(queue::stopping()) } else { Ok(()) }
    }

    /// Takes a job through the queue, on this thread.
    fn attached(
        &self,
        order: &Order,
        job: &Job,
        work: impl FnOnce(&Arc<Control>) -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        let Self { service, peer, .. } = self;
        let label = service.label(peer.user, job)?;
        let listener = order.progress.then(|| peer.clone());
        let ticket = Ticket::new(service.next_id(), label, Kind::Attached, move |fraction| {
            listener.iter().for_each(|peer| peer.tell_progress(fraction))
        });
        let mut queue = service.queue.lock();
        queue.check(&ticket.label)?;
        queue.enter(ticket.clone());
        drop(queue);
        let result =
            peer.during(&ticket, true, || service.perform(&ticket, || work(&ticket.control)));
        service.queue.lock().leave(&ticket);
        result
    }

    fn run(&self, order: &Order, inputs: Vec<Array>) -> Result<Outcome, Error> {
        let job = self.service.job(order, inputs)?;
        self.attached(order, &job, |control| {
            // Whole numbers may be indices, which must not change once they have been checked.
            let secure = |input: &Array| match input.dtype() {
                Dtype::U32 | Dtype::I32 => private_copy(input),
                _ => Ok(input.clone()),
            };
            let inputs = job.inputs.iter().map(secure).collect::<Result<_, _>>()?;
            self.service.setup().engine.run(&Job { inputs, ..job.clone() }, control)
        })
    }

    fn factor(&mut self, order: &Order, inputs: Vec<Array>) -> Result<Outcome, Error> {
        self.keep(None)?;
        let (job, mut kept) = (self.service.job(order, inputs)?, None);
        let a = only_input(&job)?;
        let outcome = self.attached(order, &job, |control| {
            let engine = self.service.setup().engine.clone();
            let (factored, outcome) =
                Factored::new(engine.context(&job.options, control)?, &private_copy(a)?)?;
            kept = Some(Kept { factored, engine, priority: job.options.priority });
            Ok(outcome)
        });
        self.keep(kept).and(outcome)
    }

    fn solve_factored(&mut self, order: &Order, inputs: Vec<Array>) -> Result<Outcome, Error> {
        let mut job = self.service.job(order, inputs)?;
        let b = only_input(&job)?.clone();
        let mut kept =
            self.kept.take().ok_or_else(|| Error::bad_input("this connection keeps no factors"))?;
        job.options.priority = kept.priority;
        let outcome =
            self.attached(order, &job, |control| kept.factored.solve(&kept.engine, &b, control));
        let is_sound = !outcome.as_ref().is_err_and(|error| error.code == Code::Panic);
        // A fall-back may have made them larger.
        self.keep(is_sound.then_some(kept)).and(outcome)
    }

    /// Replaces the kept factors, if the user's quota has room for the new ones.
    fn keep(&mut self, kept: Option<Kept>) -> Result<(), Error> {
        self.kept = None;
        let bytes = kept.as_ref().map_or(0, |kept| kept.factored.bytes());
        self.service.queue.lock().charge(
            self.peer.user,
            std::mem::take(&mut self.charge),
            bytes,
        )?;
        (self.kept, self.charge) = (kept, bytes);
        Ok(())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let _ = self.keep(None);
        self.buffers.clear();
        // The server sees this as a hang-up, and forgets the peer. A client may take it to mean
        // that all is freed, so it comes last.
        let _ = self.peer.socket.shutdown(std::net::Shutdown::Both);
    }
}

fn only_input(job: &Job) -> Result<&Array, Error> {
    match &job.inputs[..] {
        [only] if job.operation == Job::SOLVE && job.parameters.0.is_empty() => Ok(only),
        _ => Err(Error::bad_input("kept factors take one array, and no operation or parameter")),
    }
}
