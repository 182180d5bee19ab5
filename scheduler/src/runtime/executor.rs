//! What planners and slaves share: the master under a lock, a clock, and a channel to each slave.
//!
//! Whoever changes the master also sends each free slave its next list, so the master needs no
//! thread. A simulated executor has a virtual clock, and no slaves.

use super::lane::Lane;
use super::master::{Load, Master};
use super::relay::Relays;
use super::simulator::{Model, Simulator};
use crossbeam::channel::{self, Receiver, Sender};
use parking_lot::{Condvar, Mutex, MutexGuard, RwLock};
use rowband_core::internal::device::{DeviceError, DeviceInfo, DeviceKind, Gauge, SinceCompiling};
use rowband_core::internal::list::{List, Pinnable, Sink};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::time::{Duration, Instant};

/// How long a thread that waits on a GPU spins before it sleeps. Waking takes tens of microseconds:
/// as long as a small list, but only 1% to 2% of a wait that outlasts this.
const SPIN: Duration = Duration::from_millis(3);

/// The least that a waiter sleeps before it tries again to end a hold.
const POLL: Duration = Duration::from_micros(200);

/// How long the engine waits for its devices.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// A device that spends longer on one list, compiling aside, counts as hung. The CPU never does.
    pub hang: Duration,
    /// A device that is idle for longer gives its pooled memory back.
    pub idle: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { hang: Duration::from_secs(60), idle: Duration::from_secs(30) }
    }
}

/// What a slave is sent.
pub enum Message {
    Run(List),
    /// Lists are about to come.
    Wake,
    Stop,
}

/// The master's end of the link to one opening of a device, and to its slaves.
pub struct Link {
    /// That of its compute lane, and that of its transfer lane if it has one.
    ports: Vec<Port>,
    /// Whether it was given up as hung. What it says or writes later then counts for nothing.
    is_dismissed: AtomicBool,
    gauge: Gauge,
    since_compiling: SinceCompiling,
}

struct Port {
    /// It holds one list at most, and one `Wake`.
    sender: Sender<Message>,
    /// Whether the slave has answered for the last list. Only then does it get another, so that no
    /// list follows one that was refused. It changes under the master's lock.
    is_free: AtomicBool,
}

impl Link {
    /// The link to so many `lanes`, and each slave's end of it.
    pub fn new(
        gauge: Gauge,
        since_compiling: SinceCompiling,
        lanes: usize,
    ) -> (Arc<Self>, Vec<Receiver<Message>>) {
        let port = |(sender, receiver)| (Port { sender, is_free: true.into() }, receiver);
        let (ports, receivers) = (0..lanes).map(|_| channel::unbounded()).map(port).unzip();
        (Arc::new(Self { ports, is_dismissed: false.into(), gauge, since_compiling }), receivers)
    }

    pub fn is_dismissed(&self) -> bool {
        self.is_dismissed.load(SeqCst)
    }

    pub fn stop(&self) {
        self.ports.iter().for_each(|port| port.send(Message::Stop));
    }
}

impl Port {
    /// A slave that has ended needs no message.
    fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }
}

pub struct Executor {
    pub devices: Vec<DeviceInfo>,
    pub timeouts: Timeouts,
    pub(super) relays: Relays,
    master: Mutex<Master>,
    links: RwLock<Vec<Arc<Link>>>,
    /// Signalled whenever the master changes, for planners that sleep.
    changed: Condvar,
    /// Counts the same changes, for threads that spin.
    changes: AtomicU64,
    /// Held by the one planner that may spin.
    spinner: Mutex<()>,
    epoch: Instant,
    last_serial: AtomicU64,
    simulator: Option<Mutex<Simulator>>,
}

impl Executor {
    /// An executor in real time, with a link to each of the `devices`.
    pub fn new(devices: Vec<DeviceInfo>, links: Vec<Arc<Link>>, timeouts: Timeouts) -> Self {
        Self {
            master: Mutex::new(Master::new(devices.len())),
            devices,
            timeouts,
            relays: Relays::default(),
            links: links.into(),
            changed: Condvar::new(),
            changes: AtomicU64::new(0),
            spinner: Mutex::new(()),
            epoch: Instant::now(),
            last_serial: AtomicU64::new(0),
            simulator: None,
        }
    }

    /// An executor for one job at a time, whose transfers share a link of so many bytes a second.
    pub fn simulate(devices: Vec<impl Model>, shared_link: f64) -> Self {
        let infos: Vec<_> = devices.iter().map(|device| device.info().clone()).collect();
        let link = |&DeviceInfo { memory, kind, .. }: &DeviceInfo| {
            let lanes = if kind == DeviceKind::Gpu { 2 } else { 1 };
            Link::new(Box::new(move || memory), Box::new(|| Duration::MAX), lanes).0
        };
        let links = infos.iter().map(link).collect();
        let simulator = Some(Mutex::new(Simulator::new(devices, shared_link)));
        Self { simulator, ..Self::new(infos, links, Timeouts::default()) }
    }

    pub fn link(&self, device: usize) -> Arc<Link> {
        self.links.read()[device].clone()
    }

    /// The lane for a device's large transfers: its compute lane, if it has no other.
    pub fn transfer_lane(&self, device: usize) -> Lane {
        Lane::both(device)[self.links.read()[device].ports.len() - 1]
    }

    /// Puts a new opening of a device in the place of one that is lost.
    pub fn relink(&self, device: usize, link: Arc<Link>) {
        // Their pins would keep the old one open.
        self.relays.clear();
        self.update(|master| {
            let old = std::mem::replace(&mut self.links.write()[device], link);
            old.is_dismissed.store(true, SeqCst);
            old.stop();
            master.restore(device);
        })
    }

    pub fn is_simulated(&self) -> bool {
        self.simulator.is_some()
    }

    /// In virtual time, waits for so many `seconds` to pass.
    pub fn spend(&self, seconds: f64) {
        if let Some(simulator) = &self.simulator {
            let end = simulator.lock().set_alarm(seconds);
            self.wait(None, |_| (self.now() >= end).then_some(()));
        }
    }

    pub fn is_gpu(&self, device: usize) -> bool {
        self.devices[device].kind == DeviceKind::Gpu
    }

    pub fn now(&self) -> Duration {
        self.simulator.as_ref().map_or_else(|| self.epoch.elapsed(), |clock| clock.lock().now())
    }

    /// `sink`, for as long as `device` is not given up. One that wakes from a hang must not write
    /// over the work that replaced its own.
    pub fn guard(&self, device: usize, sink: Arc<dyn Sink>) -> Arc<dyn Sink> {
        Arc::new(Guarded { sink, link: self.link(device) })
    }

    pub fn next_serial(&self) -> u64 {
        self.last_serial.fetch_add(1, Relaxed)
    }

    /// The bytes that all plans together may hold on `device` now.
    pub fn room(&self, device: usize) -> usize {
        (self.link(device).gauge)()
    }

    pub fn load(&self, device: usize) -> Load {
        self.load_of(Lane::compute(device))
    }

    pub fn load_of(&self, lane: Lane) -> Load {
        self.master.lock().load(lane)
    }

    /// Each job with each device that it has work on.
    pub fn occupants(&self) -> Vec<(u64, usize)> {
        self.master.lock().occupants()
    }

    /// Changes the master, and tells the slaves and planners that this concerns.
    pub fn update<T>(&self, change: impl FnOnce(&mut Master) -> T) -> T {
        let mut master = self.master.lock();
        let result = change(&mut master);
        self.hand_out(&mut master);
        self.changes.fetch_add(1, Relaxed);
        drop(master);
        self.changed.notify_all();
        result
    }

    /// A slave's answer for the list that it was sent: whether its device took it.
    pub fn acknowledge(&self, lane: Lane, link: &Link, result: Result<(), DeviceError>) {
        let port = &link.ports[usize::from(lane.is_transfer())];
        if let Err(error) = result {
            return self.update(|master| {
                port.is_free.store(true, Relaxed);
                if !link.is_dismissed() {
                    master.reject(lane, error);
                }
            });
        }
        let mut master = self.master.lock();
        port.is_free.store(true, Relaxed);
        self.hand_out(&mut master);
        // Some waiter must set its clock by a hold.
        if master.held_until().is_some() {
            self.changed.notify_all();
        }
    }

    fn hand_out(&self, master: &mut Master) {
        if self.is_simulated() {
            return;
        }
        for (device, link) in self.links.read().iter().enumerate() {
            for (lane, port) in Lane::both(device).into_iter().zip(&link.ports) {
                if port.is_free.load(Relaxed)
                    && let Some(list) = master.start(lane, self.now())
                {
                    port.is_free.store(false, Relaxed);
                    port.send(Message::Run(list));
                }
            }
        }
    }

    /// Lets a GPU's slave wake while the planner writes the first list.
    pub fn wake(&self, device: usize) {
        let link = self.link(device);
        if self.is_gpu(device) && link.ports[0].sender.is_empty() {
            link.ports[0].send(Message::Wake);
        }
    }

    /// Waits until `test` gives something, which it tries again at the `deadline` too. Waiters are also
    /// the watchdog, since a hung device's slave is stuck inside its driver, and they end holds.
    pub fn wait<T>(
        &self,
        deadline: Option<Instant>,
        mut test: impl FnMut(&mut Master) -> Option<T>,
    ) -> T {
        let mut master = self.master.lock();
        loop {
            if let Some(result) = test(&mut master) {
                return result;
            }
            if let Some(simulator) = &self.simulator {
                self.wait_in_virtual_time(simulator, &mut master);
                continue;
            }
            let seen = self.changes();
            let is_on_gpu =
                |device| self.is_gpu(device) && master.load(Lane::compute(device)).plans > 0;
            if (0..self.devices.len()).any(is_on_gpu)
                && self.are_cores_free(&master)
                && let Some(_turn) = self.spinner.try_lock()
            {
                MutexGuard::unlocked(&mut master, || spin_until(|| self.changes() != seen));
            }
            if self.changes() == seen {
                self.sleep(&mut master, deadline);
            }
        }
    }

    /// Whether a thread may spin without taking a core from the CPU's own lists.
    fn are_cores_free(&self, master: &Master) -> bool {
        let mut cpus =
            (0..self.devices.len()).filter(|&it| self.devices[it].kind == DeviceKind::Cpu);
        cpus.all(|cpu| master.busy_since(cpu).is_none())
    }

    pub fn has_free_cores(&self) -> bool {
        self.are_cores_free(&self.master.lock())
    }

    fn wait_in_virtual_time(&self, simulator: &Mutex<Simulator>, master: &mut MutexGuard<Master>) {
        let seen = self.changes();
        if simulator.lock().is_last_to_wait(seen) {
            assert!(simulator.lock().advance(master), "a planner waits for nothing");
            self.changes.fetch_add(1, Relaxed);
            self.changed.notify_all();
        }
        self.changed.wait_while(master, |_| self.changes() == seen);
    }

    /// Runs each of the `planners` on a thread of its own.
    pub fn side_by_side(&self, planners: Vec<impl FnOnce() + Send>) {
        let count = |change: &dyn Fn(usize) -> usize| {
            self.update(|_| {
                for mut simulator in self.simulator.iter().map(Mutex::lock) {
                    simulator.planners = change(simulator.planners);
                }
            })
        };
        let all = planners.len();
        count(&|_| all);
        std::thread::scope(|scope| {
            for planner in planners {
                scope.spawn(|| {
                    // Virtual time would wait for ever for one that has panicked.
                    let ending = catch_unwind(AssertUnwindSafe(planner));
                    count(&|left| left - 1);
                    ending.unwrap_or_else(|panic| resume_unwind(panic));
                });
            }
        });
    }

    /// How often the master has changed.
    pub fn changes(&self) -> u64 {
        self.changes.load(Relaxed)
    }

    /// Sleeps until the master changes or something is due, or gives up a device that has hung.
    fn sleep(&self, master: &mut MutexGuard<Master>, deadline: Option<Instant>) {
        let watched =
            (0..self.devices.len()).filter(|&device| self.devices[device].kind != DeviceKind::Cpu);
        let silence = |device| {
            let busy = self.now().saturating_sub(master.busy_since(device)?);
            Some((busy.min((self.link(device).since_compiling)()), device))
        };
        let longest = watched.filter_map(silence).max();
        let waited = longest.map_or(Duration::ZERO, |longest| longest.0);
        match longest {
            Some((_, device)) if waited >= self.timeouts.hang => {
                self.link(device).is_dismissed.store(true, SeqCst);
                master.fail(device, None, DeviceError::Hung);
                MutexGuard::unlocked(master, || self.update(|_| ()));
            }
            _ => {
                // A hold is only looked at again once its device's slave is free.
                let hold =
                    master.held_until().map(|end| (self.epoch + end).max(Instant::now() + POLL));
                let watch = Instant::now() + (self.timeouts.hang - waited);
                let due = [hold, deadline].into_iter().flatten().fold(watch, Instant::min);
                if self.changed.wait_until(master, due).timed_out() {
                    self.hand_out(master);
                }
            }
        }
    }
}

/// Spins for [`SPIN`] at most, and says whether `is_over` came true.
pub fn spin_until(is_over: impl Fn() -> bool) -> bool {
    let started = Instant::now();
    while !is_over() {
        if started.elapsed() >= SPIN {
            return false;
        }
        std::thread::yield_now();
    }
    true
}

struct Guarded {
    sink: Arc<dyn Sink>,
    link: Arc<Link>,
}

impl Sink for Guarded {
    fn place(&self) -> Option<&dyn std::any::Any> {
        self.sink.place()
    }

    /// A relay that a hung device holds is given to nobody else.
    fn pinnable(&self) -> Option<&dyn Pinnable> {
        self.sink.pinnable()
    }

    fn write(&self, visit: &mut dyn FnMut(&mut [u8])) {
        self.sink.write(&mut |bytes| {
            if !self.link.is_dismissed() {
                visit(bytes);
            }
        });
    }
}
