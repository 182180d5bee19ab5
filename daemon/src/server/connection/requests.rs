//! What each request does for one client, who may have kept factors and a window on a device.

use crate::server::buffers::private_copy;
use crate::server::peer::Peer;
use crate::server::state::Service;
use crate::server::store::no_such_job;
use crate::server::ticket::{Kind, Ticket};
use crate::server::window::Window;
use crate::server::{detached, queue};
use rowband_client::channel::MOST_BUFFERS;
use rowband_client::frame::{Header, Limits};
use rowband_client::message::{Answer, JobSpec, Reply, Request};
use rowband_core::internal::array::{Array, Dtype};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::linalg::{Factored, Structure};
use rowband_scheduler::report::{Code, Error, Outcome};
use std::os::fd::OwnedFd;
use std::sync::Arc;

const TRANSPOSED: &str = "transposed";

/// Factors that last as long as their connection.
struct Kept {
    factored: Factored,
    engine: Arc<Engine>,
    priority: i32,
    /// The one that A lies in, if any.
    window: Option<Arc<Window>>,
}

pub struct Requests {
    service: Arc<Service>,
    peer: Arc<Peer>,
    kept: Option<Kept>,
    pub window: Option<Arc<Window>>,
    /// The descriptors that go with the next reply.
    pub files: Vec<OwnedFd>,
    /// What the user's quota is charged for `kept` and `window`.
    charge: usize,
}

impl Requests {
    pub fn new(service: Arc<Service>, peer: Arc<Peer>) -> Self {
        Self { service, peer, kept: None, window: None, files: Vec::new(), charge: 0 }
    }

    /// Frees the kept factors and the window.
    pub fn close(&mut self) {
        self.window = None;
        let _ = self.keep(None);
    }

    /// Does what comes before any waiting. Gives the job that the request brings, and the ticket that
    /// it waits for.
    pub fn admit(
        &mut self,
        header: &Header<Request>,
        inputs: Vec<Array>,
    ) -> Result<(Option<Job>, Option<Arc<Ticket>>), Error> {
        let request = &header.message;
        let user = self.peer.user;
        let (job, ticket) = match *request {
            Request::Run(ref spec)
            | Request::Factor(ref spec)
            | Request::SolveFactored(ref spec)
            | Request::SlogdetFactored(ref spec) => {
                let mut job = self.service.job(user, spec, inputs)?;
                match request {
                    Request::Factor(_) => {
                        self.keep(None)?;
                        check_kept(&job, 1, &Structure::PARAMETERS)?;
                        Structure::read(&job.parameters)?;
                    }
                    Request::SolveFactored(_) => check_kept(&job, 1, &[TRANSPOSED])?,
                    Request::SlogdetFactored(_) => check_kept(&job, 0, &[])?,
                    _ => {
                        let offer = self.window.as_ref().zip(header.landing);
                        job.options.landing = offer.map(|(window, start)| window.contents(start));
                    }
                }
                if matches!(request, Request::SolveFactored(_) | Request::SlogdetFactored(_)) {
                    job.options.priority = self.kept.as_ref().ok_or_else(no_factors)?.priority;
                }
                let ticket = self.enqueue(spec, &mut job)?;
                (Some(job), Some(ticket))
            }
            Request::Detach(ref spec) => (Some(self.service.job(user, spec, inputs)?), None),
            Request::Wait { id } | Request::Result { id } => {
                let ticket = self.service.ticket(id).filter(|ticket| ticket.label.user == user);
                if ticket.as_ref().is_some_and(|ticket| ticket.kind == Kind::Attached) {
                    let why = format!("job {id} is not detached: its result goes to its client");
                    return Err(Error::bad_input(why));
                }
                (None, ticket)
            }
            _ => (None, None),
        };
        // One that has stopped waiting since never waits again, and so needs no call.
        if let Some(ticket) = ticket.as_ref().filter(|ticket| ticket.is_waiting()) {
            let peer = Arc::downgrade(&self.peer);
            ticket.on_turn(move || peer.upgrade().iter().for_each(|peer| peer.wake()));
        }
        Ok((job, ticket))
    }

    fn enqueue(&self, spec: &JobSpec, job: &mut Job) -> Result<Arc<Ticket>, Error> {
        let Self { service, peer, .. } = self;
        let label = service.label(job)?;
        let id = service.ids.lock().next_attached();
        job.options.owner.job = id;
        let listener = spec.progress.then(|| peer.clone());
        let ticket = Ticket::new(id, label, Kind::Attached, move |fraction| {
            listener.iter().for_each(|peer| peer.tell_progress(fraction))
        });
        let mut queue = service.queue.lock();
        queue.check(&ticket.label)?;
        queue.enter(ticket.clone());
        drop(queue);
        peer.attach(Some(&ticket));
        Ok(ticket)
    }

    /// Meets a request that waits no more.
    pub fn answer(
        &mut self,
        request: &Request,
        job: Option<Job>,
        ticket: Option<Arc<Ticket>>,
    ) -> Result<Answer, Error> {
        let service = self.service.clone();
        let user = self.peer.user;
        let store = |id| service.store().map_err(|_| no_such_job(id));
        let brought = || job.as_ref().expect("the request brought a job");
        Ok(match *request {
            Request::Run(ref spec)
            | Request::Factor(ref spec)
            | Request::SolveFactored(ref spec)
            | Request::SlogdetFactored(ref spec) => {
                let ticket = ticket.expect("an attached job has a ticket");
                Reply::done(self.attached(request, brought(), &ticket)?, spec.trace)
            }
            Request::Detach(ref spec) => {
                Reply::Stored { id: detached::submit(&service, spec, brought())? }.alone()
            }
            Request::Export { ref device, bytes } => self.export(device, bytes)?.alone(),
            Request::Status => Reply::Status(service.overview()).alone(),
            Request::Jobs => service.jobs(user, false)?.alone(),
            Request::AllJobs => service.jobs(user, true)?.alone(),
            Request::History { all } => {
                Reply::History { jobs: service.past_jobs(user, all)? }.alone()
            }
            Request::Wait { id } | Request::Result { id } => {
                ticket.map_or(Ok(()), |ticket| self.watch(&ticket))?;
                store(id)?.result(user, id, matches!(request, Request::Result { .. }))?
            }
            Request::Cancel { id } => {
                let may_cancel = |owner: &u32| *owner == user || service.policy().is_admin(user);
                match service.ticket(id).filter(|ticket| may_cancel(&ticket.label.user)) {
                    Some(ticket) => {
                        ticket.cancel_as(user);
                        self.watch(&ticket)?
                    }
                    None => store(id)?
                        .has_ended(store(id)?.owner(id).filter(may_cancel).unwrap_or(user), id)?,
                }
                Reply::Ok.alone()
            }
            Request::Remove { id } => {
                store(id)?.has_ended(user, id)?;
                store(id)?.remove(id)?;
                Reply::Ok.alone()
            }
        })
    }

    /// Replaces the window.
    fn export(&mut self, uuid: &str, bytes: usize) -> Result<Reply, Error> {
        let user = self.peer.user;
        self.window = None;
        self.recharge(0)?;
        Limits::of_request(self.service.policy().of(user).job_mib.bytes()).check_buffer(bytes)?;
        self.recharge(bytes)?;
        let opened = Window::open(uuid, bytes).and_then(|opened| match opened.1.len() {
            ..=MOST_BUFFERS => Ok(opened),
            _ => Err(Error::failed(Code::NoMemory, "no frame can pass so much device memory")),
        });
        let (window, files) = opened.or_else(|error| self.recharge(0).and(Err(error)))?;
        self.files = files;
        Ok(Reply::Exported { part_bytes: self.window.insert(window).memory.part_bytes() })
    }

    /// Waits for the end of a job that another thread runs.
    fn watch(&self, ticket: &Ticket) -> Result<(), Error> {
        self.peer.watch(ticket);
        if ticket.is_interrupted() { Err(queue::stopping()) } else { Ok(()) }
    }

    /// Runs a job whose turn has come, and takes it out of the queue.
    fn attached(
        &mut self,
        request: &Request,
        job: &Job,
        ticket: &Ticket,
    ) -> Result<Outcome, Error> {
        let service = self.service.clone();
        let result = service.perform(ticket, || {
            let outcome = match request {
                Request::Factor(_) => self.factor(job, ticket),
                Request::SolveFactored(_) | Request::SlogdetFactored(_) => {
                    self.use_factors(job, ticket)
                }
                _ => self.run(job, ticket),
            };
            if outcome.as_ref().is_ok_and(|it| it.arrays.iter().any(Array::is_resident)) {
                self.window.iter().for_each(|window| window.release());
            }
            let kept = self.kept.iter().flat_map(|kept| &kept.window);
            let fetched =
                kept.chain(&self.window).map(|it| it.settle()).sum::<Result<usize, _>>()?;
            let mut outcome = outcome?;
            if job.inputs.iter().any(Array::is_resident) {
                outcome.report.fields.insert("fetched_bytes".into(), fetched.to_string());
            }
            Ok(outcome)
        });
        self.peer.attach(None);
        service.queue.lock().leave(ticket);
        // A fall-back may have made the factors larger, and a panic has dropped them.
        let kept = self.kept.take();
        self.keep(kept).and(result)
    }

    fn run(&self, job: &Job, ticket: &Ticket) -> Result<Outcome, Error> {
        // Whole numbers may be indices, which must not change once they have been checked.
        let secure = |input: &Array| match input.dtype() {
            Dtype::U32 | Dtype::I32 => private_copy(input),
            _ => Ok(input.clone()),
        };
        let inputs = job.inputs.iter().map(secure).collect::<Result<_, _>>()?;
        self.service.run(&Job { inputs, ..job.clone() }, ticket)
    }

    fn factor(&mut self, job: &Job, ticket: &Ticket) -> Result<Outcome, Error> {
        let engine = self.service.configured().engine.clone();
        let context = engine.context(&job.options, &ticket.control)?;
        let structure = Structure::read(&job.parameters)?;
        // A matrix on a device stays there, and its window goes with it.
        let a = &job.inputs[0];
        let own = if a.is_resident() { a.clone() } else { private_copy(a)? };
        let (factored, outcome) = Factored::new(context, &own, structure)?;
        let window = self.window.take_if(|_| a.is_resident());
        self.kept = Some(Kept { factored, engine, priority: job.options.priority, window });
        Ok(outcome)
    }

    /// Solves for the job's array, or with none gives the determinant.
    fn use_factors(&mut self, job: &Job, ticket: &Ticket) -> Result<Outcome, Error> {
        let is_transposed = job.parameters.get(TRANSPOSED)?.unwrap_or_default();
        let mut kept = self.kept.take().ok_or_else(no_factors)?;
        let Options { owner, time_limit, .. } = job.options;
        let options = Options { owner, time_limit, ..kept.factored.options().clone() };
        let context = kept.engine.context(&options, &ticket.control);
        let outcome = context.and_then(|context| match job.inputs.first() {
            Some(b) if is_transposed => kept.factored.solve_transposed(context, b),
            Some(b) => kept.factored.solve(context, b),
            None => kept.factored.slogdet(context),
        });
        self.kept = Some(kept);
        outcome
    }

    /// Replaces the kept factors, if the user's quota has room for the new ones.
    fn keep(&mut self, kept: Option<Kept>) -> Result<(), Error> {
        self.kept = kept;
        self.recharge(0).inspect_err(|_| {
            self.kept = None;
            self.window = None;
        })
    }

    /// Charges the quota for what is held, and `more`. After an error it is charged nothing.
    fn recharge(&mut self, more: usize) -> Result<(), Error> {
        let factors = self.kept.as_ref().map_or(0, |kept| kept.factored.bytes());
        let bytes = factors + self.window.as_ref().map_or(0, |it| it.memory.bytes()) + more;
        let old = std::mem::take(&mut self.charge);
        self.service.queue.lock().charge(self.peer.user, old, bytes)?;
        self.charge = bytes;
        Ok(())
    }
}

fn no_factors() -> Error {
    Error::bad_input("this connection keeps no factors")
}

/// Checks the arguments of a request that makes or uses kept factors.
fn check_kept(job: &Job, arrays: usize, parameters: &[&str]) -> Result<(), Error> {
    if let Some(name) = job.parameters.0.keys().find(|name| !parameters.contains(&name.as_str())) {
        return Err(Error::bad_input(format!("this request has no parameter {name:?}")));
    }
    if job.inputs.len() != arrays || job.operation != JobSpec::default().operation {
        let count = ["no", "one"][arrays];
        return Err(Error::bad_input(format!(
            "this request takes {count} array, and no operation"
        )));
    }
    Ok(())
}
