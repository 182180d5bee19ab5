//! Decides which jobs may run, and keeps each user's account. The engine interleaves those jobs
//! and admits them to the devices' memory.
//!
//! A job competes for a place only with jobs of its own size class and at least its priority, so it
//! never waits here for a larger or a less urgent one. Users take turns.

use super::policy::Policy;
use super::ticket::{Kind, Label, Ticket};
use rowband_client::message::Stage;
use rowband_core::internal::text::size_text;
use rowband_scheduler::host::budget::budget;
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::routines;
use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// Inputs under this size fit in what the host keeps in reserve.
const SMALL: usize = 1 << 20;

pub struct Queue {
    policy: Arc<Policy>,
    /// By id in each line, of which only the first can start. No line is empty.
    waiting: BTreeMap<Line, BTreeMap<u64, Arc<Ticket>>>,
    running: Vec<Arc<Ticket>>,
    accounts: HashMap<u32, Account>,
    turns: u64,
    is_draining: bool,
}

/// What jobs that wait behind each other share: a user, a priority, a size class, and being suspects.
type Line = (u32, i32, u8, bool);

fn line_of(Ticket { label, kind, .. }: &Ticket) -> Line {
    (label.user, label.priority, size_class(label), *kind == Kind::Suspect)
}

#[derive(Clone, Copy, Default)]
struct Account {
    jobs: u32,
    kept_bytes: usize,
    last_turn: u64,
}

/// A small input promises a short job only in dense linear algebra.
fn size_class(label: &Label) -> u8 {
    match label.bytes >> 20 {
        0 if routines::find(&label.operation).is_ok_and(|routine| routine.is_dense()) => 0,
        0..64 => 1,
        _ => 2,
    }
}

pub fn stopping() -> Error {
    Error::failed(Code::Stopping, "the daemon is stopping")
}

impl Queue {
    pub fn new(policy: Arc<Policy>) -> Self {
        Self {
            policy,
            waiting: BTreeMap::new(),
            running: Vec::new(),
            accounts: HashMap::new(),
            turns: 0,
            is_draining: false,
        }
    }

    pub fn set_policy(&mut self, policy: Arc<Policy>) {
        self.policy = policy;
        self.promote();
    }

    fn account(&self, user: u32) -> Account {
        self.accounts.get(&user).copied().unwrap_or_default()
    }

    /// Refuses a job that there is no room for.
    pub fn check(&self, label: &Label) -> Result<(), Error> {
        let most = self.policy.of(label.user).jobs_per_user;
        if self.is_draining {
            Err(stopping())
        } else if self.account(label.user).jobs >= most.get() {
            let message = format!("you have {most} jobs queued or running, which is the limit");
            Err(Error::failed(Code::QueueFull, message))
        } else {
            self.check_quota(label.user, label.bytes)
        }
    }

    fn check_quota(&self, user: u32, bytes: usize) -> Result<(), Error> {
        let kept = self.account(user).kept_bytes;
        let quota = self.policy.of(user).memory_per_user_mib.bytes();
        if kept + bytes <= quota {
            return Ok(());
        }
        let message = format!(
            "{} and your {} of kept factors pass your quota of {}",
            size_text(bytes),
            size_text(kept),
            size_text(quota)
        );
        Err(Error::failed(Code::Quota, message).over_limit(kept + bytes, quota))
    }

    /// Changes what some kept factors are charged from `old` to `new`, or to nothing on an error.
    pub fn charge(&mut self, user: u32, old: usize, new: usize) -> Result<(), Error> {
        self.accounts.entry(user).or_default().kept_bytes -= old;
        let verdict = if new > old { self.check_quota(user, new) } else { Ok(()) };
        self.accounts.entry(user).or_default().kept_bytes += if verdict.is_ok() { new } else { 0 };
        self.promote();
        verdict
    }

    pub fn enter(&mut self, ticket: Arc<Ticket>) {
        if self.is_draining && ticket.kind != Kind::Attached && ticket.shelve() {
            return;
        }
        self.accounts.entry(ticket.label.user).or_default().jobs += 1;
        self.waiting.entry(line_of(&ticket)).or_default().insert(ticket.id, ticket);
        self.promote();
    }

    pub fn leave(&mut self, ticket: &Ticket) {
        self.stop_waiting(ticket);
        self.running.retain(|other| other.id != ticket.id);
        self.accounts.entry(ticket.label.user).or_default().jobs -= 1;
        ticket.advance(Stage::Ended);
        self.promote();
    }

    fn stop_waiting(&mut self, ticket: &Ticket) {
        self.waiting.get_mut(&line_of(ticket)).and_then(|line| line.remove(&ticket.id));
        self.waiting.retain(|_, line| !line.is_empty());
    }

    /// Takes no more jobs, and leaves the waiting detached ones to the next daemon.
    pub fn drain(&mut self) {
        self.is_draining = true;
        for line in self.waiting.values_mut() {
            line.retain(|_, ticket| ticket.kind == Kind::Attached || !ticket.shelve());
        }
        self.waiting.retain(|_, line| !line.is_empty());
        self.promote();
    }

    pub fn tickets(&self) -> impl Iterator<Item = &Arc<Ticket>> {
        self.running.iter().chain(self.waiting.values().flat_map(BTreeMap::values))
    }

    /// The jobs that wait, and the jobs that run.
    pub fn totals(&self) -> (usize, usize) {
        (self.waiting.values().map(BTreeMap::len).sum(), self.running.len())
    }

    /// Each user who keeps factors, and their bytes.
    pub fn kept(&self) -> impl Iterator<Item = (u32, usize)> {
        let kept = self.accounts.iter().map(|(&user, account)| (user, account.kept_bytes));
        kept.filter(|kept| kept.1 > 0)
    }

    fn promote(&mut self) {
        while let Some(ticket) = self.next() {
            self.stop_waiting(&ticket);
            self.turns += 1;
            self.accounts.entry(ticket.label.user).or_default().last_turn = self.turns;
            ticket.advance(Stage::Running);
            self.running.push(ticket);
        }
    }

    fn next(&self) -> Option<Arc<Ticket>> {
        let order = |ticket: &&Arc<Ticket>| {
            let user = ticket.label.user;
            let running = self.running.iter().filter(|other| other.label.user == user).count();
            (Reverse(ticket.label.priority), running, self.account(user).last_turn, ticket.id)
        };
        let firsts = self.waiting.values().filter_map(|line| line.values().next());
        firsts.filter(|ticket| self.may_start(ticket)).min_by_key(order).cloned()
    }

    fn may_start(&self, ticket: &Ticket) -> bool {
        let label = &ticket.label;
        let limits = self.policy.of(label.user);
        let running = || self.running.iter().map(|other| &other.label);
        let rivals = || {
            running().filter(|other| {
                other.priority >= label.priority && size_class(other) == size_class(label)
            })
        };
        // Another user's long jobs never shut someone out.
        let has_place = rivals().count() < limits.running_jobs.get() as usize
            || rivals().all(|other| other.user != label.user);
        let fits = || {
            let held: usize =
                running().filter(|other| other.user == label.user).map(|other| other.bytes).sum();
            let all = held + label.bytes + self.account(label.user).kept_bytes;
            held == 0 || all <= limits.memory_per_user_mib.bytes()
        };
        // A solve on the CPU takes up to three times its inputs.
        let fits_host = || {
            let held: usize = running().map(|other| other.bytes).sum();
            held < SMALL || label.bytes < SMALL || 3 * (held + label.bytes) <= budget()
        };
        // Suspects run one at a time, so that the next crash is blamed on one of them alone.
        let is_suspect = |ticket: &Ticket| ticket.kind == Kind::Suspect;
        has_place
            && fits()
            && fits_host()
            && !(is_suspect(ticket) && self.running.iter().any(|o| is_suspect(o)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Enters jobs given as (user, priority, MiB), whose ids are their places.
    fn queue_of(limits: &str, kind: Kind, jobs: &[(u32, i32, usize)]) -> Queue {
        let mut queue = Queue::new(Arc::new(Policy::new(&ron::from_str(limits).unwrap()).unwrap()));
        for (id, &(user, priority, size)) in jobs.iter().enumerate() {
            let label = Label {
                user,
                operation: "solve".into(),
                priority,
                bytes: size << 20,
                shapes: Vec::new(),
                submitted: std::time::SystemTime::now(),
            };
            queue.enter(Ticket::new(id as u64, label, kind, |_| ()));
        }
        queue
    }

    fn running(queue: &Queue) -> Vec<u64> {
        queue.running.iter().map(|ticket| ticket.id).collect()
    }

    #[test]
    fn users_take_turns() {
        let jobs = [1, 1, 1, 1, 1, 2, 2, 2].map(|user| (user, 0, 0));
        let mut queue = queue_of("(running_jobs: 2)", Kind::Attached, &jobs);
        let mut order = Vec::new();
        while let Some(oldest) = queue.running.first().cloned() {
            order.push(oldest.id);
            queue.leave(&oldest);
        }
        assert_eq!(order, [0, 1, 5, 2, 6, 3, 7, 4]);
    }

    #[test]
    fn a_job_waits_for_no_larger_or_less_urgent_one() {
        let jobs = [(1, 0, 64), (1, 0, 64), (1, 0, 8), (1, 0, 0), (1, 1, 64), (1, -1, 64)];
        assert_eq!(running(&queue_of("(running_jobs: 1)", Kind::Attached, &jobs)), [0, 2, 3, 4]);
    }

    #[test]
    fn the_quota_counts_running_jobs_and_kept_factors() {
        let jobs = [(1, 0, 6), (1, 0, 6), (2, 0, 6)];
        let mut queue = queue_of("(memory_per_user_mib: 10)", Kind::Attached, &jobs);
        assert_eq!(running(&queue), [0, 2]);
        let label = queue.running[0].label.clone();
        queue.charge(1, 0, 5 << 20).unwrap();
        assert_eq!(queue.check(&label).unwrap_err().code, "quota");
        queue.charge(1, 5 << 20, 0).unwrap();
        queue.check(&label).unwrap();
    }

    #[test]
    fn suspects_run_one_at_a_time() {
        assert_eq!(running(&queue_of("()", Kind::Suspect, &[(1, 0, 0), (2, 5, 100)])), [0]);
    }
}
