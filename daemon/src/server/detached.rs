//! Runs the jobs in the store. Each has no thread and holds no memory until its turn comes.

use super::state::{Service, contained};
use super::store::Store;
use super::ticket::{Kind, Label, Ticket};
use rowband_client::message::{JobSpec, Reply, Stage};
use rowband_scheduler::job::Job;
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::routines;
use std::sync::Arc;

/// Checks, stores and queues a job. Its id is given only once it is safe on disk.
pub fn submit(service: &Arc<Service>, spec: &JobSpec, job: &Job) -> Result<u64, Error> {
    let store = service.store()?;
    let label = service.label(job)?;
    service.queue.lock().check(&label)?;
    contained(|| routines::find(&job.operation)?.check(job))?;
    let id = service.ids.lock().next();
    let quota = service.policy().of(label.user).disk_per_user_mib.bytes();
    store.add((id, &label), spec, &job.inputs, quota)?;
    start(service, id, label, Kind::Detached);
    Ok(id)
}

/// Queues the jobs that an earlier daemon left, but for those that keep killing daemons.
pub fn resume(service: &Arc<Service>) {
    let Ok(store) = &service.store else { return };
    for (id, label) in store.pending() {
        match store.starts(id) {
            0 => start(service, id, label, Kind::Detached),
            starts if starts < service.policy().general.attempts.get().into() => {
                start(service, id, label, Kind::Suspect)
            }
            starts => {
                let why =
                    format!("job {id} is set aside: the daemon died {starts} times running it");
                log::error!("{why}");
                let error = Error::failed(Code::SetAside, why);
                service.record(&Ticket::new(id, label.clone(), Kind::Suspect, |_| ()), Err(&error));
                store.end(id, &label, Reply::Error(error).alone());
            }
        }
    }
}

fn start(service: &Arc<Service>, id: u64, label: Label, kind: Kind) {
    let ticket = Ticket::new(id, label, kind, |_| ());
    service.queue.lock().enter(ticket.clone());
    let service = service.clone();
    ticket.clone().on_turn(move || {
        // One that the queue has shelved is the next daemon's.
        if ticket.stage() != Stage::Ended {
            service.launcher.clone().launch(Box::new(move || {
                run(&service, service.store().expect("the job came from the store"), &ticket);
                service.queue.lock().leave(&ticket);
            }));
        }
    });
}

fn run(service: &Service, store: &Store, ticket: &Ticket) {
    let id = ticket.id;
    let mut with_trace = false;
    let starts = store.starts(id);
    let result = service.perform(ticket, || {
        store.set_starts(id, starts + 1);
        let (spec, inputs) = store.job(id)?;
        with_trace = spec.trace;
        let mut job = service.job(ticket.label.user, &spec, inputs)?;
        job.options.owner.job = id;
        service.run(&job, ticket)
    });
    match result {
        Ok(outcome) => store.end(id, &ticket.label, Reply::done(outcome, with_trace)),
        Err(_) if ticket.is_interrupted() => store.set_starts(id, starts),
        Err(error) => store.end(id, &ticket.label, Reply::Error(error).alone()),
    }
}
