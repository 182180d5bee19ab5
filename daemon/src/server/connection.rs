//! Serves one client, a request at a time, on a thread of its own.
//!
//! A request that cannot be met gets an error. A frame that cannot be read gets one too and ends
//! the connection, since nothing says where the next would start.

use super::buffers::{Buffers, private_copy};
use super::peer::Peer;
use super::state::Service;
use super::store::no_such_job;
use super::ticket::{Kind, Ticket};
use super::{detached, queue};
use rowband_client::channel::Inbound;
use rowband_client::frame::{Header, Limits};
use rowband_client::message::{Answer, JobSpec, Reply, Request};
use rowband_core::internal::array::{Array, Dtype};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::Job;
use rowband_scheduler::linalg::{Factored, Structure};
use rowband_scheduler::report::{Code, Error, Outcome};
use rowband_scheduler::runtime::Control;
use rustix::event::PollFlags;
use std::sync::Arc;

/// Factors that last as long as their connection.
struct Kept {
    factored: Factored,
    engine: Arc<Engine>,
    priority: i32,
}

pub struct Connection {
    service: Arc<Service>,
    peer: Arc<Peer>,
    buffers: Buffers,
    kept: Option<Kept>,
    /// What the user's quota is charged for `kept`.
    charge: usize,
}

impl Connection {
    pub fn new(service: Arc<Service>, peer: Arc<Peer>) -> Self {
        Self { service, peer, buffers: Buffers::default(), kept: None, charge: 0 }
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
                        let user = self.peer.user;
                        log::info!("dropped a client of user {user}: {:?}", error.message);
                        let _ = self.peer.send(&Reply::Error(error).alone(), None);
                    }
                    return;
                }
            };
            let answer = self.answer(&header.message, inputs);
            let answer = answer.unwrap_or_else(|error| Reply::Error(error).alone());
            let results =
                header.results.and_then(|index| Some((index, self.buffers.writable(index)?)));
            if let Err(error) = self.peer.send(&answer, results) {
                return log::debug!("cannot answer a client of user {}: {error}", self.peer.user);
            }
        }
    }

    fn receive(&mut self) -> Result<(Header<Request>, Vec<Array>), Error> {
        let mut from = Inbound::new(&self.peer.socket);
        let limits = Limits::of_request(self.service.limits().job_mib.bytes());
        let header = Header::read(&mut from, limits)?;
        let views = self.buffers.adopt(&std::mem::take(&mut from.files), limits)?;
        let inputs = header.arrays(&mut from, &views)?;
        Ok((header, inputs))
    }

    fn answer(&mut self, request: &Request, inputs: Vec<Array>) -> Result<Answer, Error> {
        let service = self.service.clone();
        let user = self.peer.user;
        let store = |id| service.store().map_err(|_| no_such_job(id));
        let done = |spec: &JobSpec, outcome| Reply::done(outcome, spec.trace);
        Ok(match *request {
            Request::Run(ref spec) => done(spec, self.run(spec, inputs)?),
            Request::Factor(ref spec) => done(spec, self.factor(spec, inputs)?),
            Request::SolveFactored(ref spec) => done(spec, self.solve_factored(spec, inputs)?),
            Request::Detach(ref spec) => {
                let id = detached::submit(&service, user, spec, &service.job(spec, inputs)?)?;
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
    fn watch(&self, ticket: &Ticket) -> Result<(), Error> {
        self.peer.watch(ticket);
        if ticket.is_interrupted() { Err(queue::stopping()) } else { Ok(()) }
    }

    /// Takes a job through the queue, on this thread.
    fn attached(
        &self,
        spec: &JobSpec,
        job: &Job,
        work: impl FnOnce(&Arc<Control>) -> Result<Outcome, Error>,
    ) -> Result<Outcome, Error> {
        let Self { service, peer, .. } = self;
        let label = service.label(peer.user, job)?;
        let listener = spec.progress.then(|| peer.clone());
        let ticket = Ticket::new(service.next_id(), label, Kind::Attached, move |fraction| {
            listener.iter().for_each(|peer| peer.tell_progress(fraction))
        });
        let mut queue = service.queue.lock();
        queue.check(&ticket.label)?;
        queue.enter(ticket.clone());
        drop(queue);
        peer.attach(Some(&ticket));
        let result = service.perform(&ticket, || work(&ticket.control));
        peer.attach(None);
        service.queue.lock().leave(&ticket);
        result
    }

    fn run(&self, spec: &JobSpec, inputs: Vec<Array>) -> Result<Outcome, Error> {
        let job = self.service.job(spec, inputs)?;
        self.attached(spec, &job, |control| {
            // Whole numbers may be indices, which must not change once they have been checked.
            let secure = |input: &Array| match input.dtype() {
                Dtype::U32 | Dtype::I32 => private_copy(input),
                _ => Ok(input.clone()),
            };
            let inputs = job.inputs.iter().map(secure).collect::<Result<_, _>>()?;
            self.service.configured().engine.run(&Job { inputs, ..job.clone() }, control)
        })
    }

    fn factor(&mut self, spec: &JobSpec, inputs: Vec<Array>) -> Result<Outcome, Error> {
        self.keep(None)?;
        let job = self.service.job(spec, inputs)?;
        let mut kept = None;
        let a = only_input(&job, &Structure::PARAMETERS)?;
        let structure = Structure::read(&job.parameters)?;
        let outcome = self.attached(spec, &job, |control| {
            let engine = self.service.configured().engine.clone();
            let (factored, outcome) = Factored::new(
                engine.context(&job.options, control)?,
                &private_copy(a)?,
                structure,
            )?;
            kept = Some(Kept { factored, engine, priority: job.options.priority });
            Ok(outcome)
        });
        self.keep(kept).and(outcome)
    }

    fn solve_factored(&mut self, spec: &JobSpec, inputs: Vec<Array>) -> Result<Outcome, Error> {
        let mut job = self.service.job(spec, inputs)?;
        let b = only_input(&job, &[])?.clone();
        let mut kept =
            self.kept.take().ok_or_else(|| Error::bad_input("this connection keeps no factors"))?;
        job.options.priority = kept.priority;
        let outcome = self.attached(spec, &job, |control| {
            let context = kept.engine.context(kept.factored.options(), control)?;
            kept.factored.solve(context, &b)
        });
        let is_sound = !outcome.as_ref().is_err_and(|error| error.code == Code::Panic);
        // A fall-back may have made them larger.
        self.keep(is_sound.then_some(kept)).and(outcome)
    }

    /// Replaces the kept factors, if the user's quota has room for the new ones.
    fn keep(&mut self, kept: Option<Kept>) -> Result<(), Error> {
        self.kept = None;
        let bytes = kept.as_ref().map_or(0, |kept| kept.factored.bytes());
        let old = std::mem::take(&mut self.charge);
        self.service.queue.lock().charge(self.peer.user, old, bytes)?;
        self.kept = kept;
        self.charge = bytes;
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

fn only_input<'a>(job: &'a Job, parameters: &[&str]) -> Result<&'a Array, Error> {
    if let Some(name) = job.parameters.0.keys().find(|name| !parameters.contains(&name.as_str())) {
        return Err(Error::bad_input(format!("this request has no parameter {name:?}")));
    }
    match &job.inputs[..] {
        [only] if job.operation == JobSpec::default().operation => Ok(only),
        _ => Err(Error::bad_input("kept factors take one array, and no operation")),
    }
}
