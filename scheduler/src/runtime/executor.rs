//! Runs the master in real time: a lock around it, a clock, and a slave thread for each device.
//! A simulated executor has a virtual clock instead, and no threads.

use super::master::Master;
use super::simulator::{Model, Simulator};
use parking_lot::{Condvar, Mutex, MutexGuard};
use rowband_core::internal::device::{Device, DeviceError, DeviceInfo, DeviceKind, Gauge};
use rowband_core::internal::list::{List, Sink};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// How long a thread that waits on a GPU stays awake. Waking one takes longer than many a list.
const VIGIL: Duration = Duration::from_millis(3);

/// How long the executor waits.
#[derive(Clone, Copy, Debug)]
pub struct Timeouts {
    /// A device that spends longer on one list counts as hung. The CPU never does.
    pub hang: Duration,
    /// A device that is idle for longer gives its pooled memory back.
    pub idle: Duration,
}

impl Default for Timeouts {
    fn default() -> Self {
        Self { hang: Duration::from_secs(60), idle: Duration::from_secs(30) }
    }
}

pub struct Executor {
    pub devices: Vec<DeviceInfo>,
    gauges: Vec<Gauge>,
    master: Mutex<Master>,
    /// Signalled whenever the master changes.
    changed: Condvar,
    /// Counts the same changes, for threads that stay awake.
    changes: AtomicU64,
    /// Held by the one planner that may stay awake.
    vigil: Mutex<()>,
    epoch: Instant,
    timeouts: Timeouts,
    last_serial: AtomicU64,
    /// Whether each device was given up as hung.
    is_dismissed: Vec<Arc<AtomicBool>>,
    simulator: Option<Mutex<Simulator>>,
}

impl Executor {
    /// Starts a slave for each device. They end once the master is told to stop.
    pub fn start(
        devices: Vec<Box<dyn Device>>,
        timeouts: Timeouts,
    ) -> (Arc<Self>, Vec<JoinHandle<()>>) {
        let infos = devices.iter().map(|device| device.info()).collect();
        let executor = Arc::new(Self::new(
            infos,
            devices.iter().map(|device| device.gauge()).collect(),
            timeouts,
        ));
        let slaves = devices.into_iter().enumerate().map(|(index, device)| {
            let executor = executor.clone();
            std::thread::spawn(move || executor.serve(index, device))
        });
        (executor.clone(), slaves.collect())
    }

    /// An executor for one planner's thread, whose transfers share a link of so many bytes a second.
    pub fn simulate(devices: Vec<impl Model>, shared_link: f64) -> Arc<Self> {
        let infos: Vec<_> = devices.iter().map(|device| device.info().clone()).collect();
        let gauge = |&DeviceInfo { memory, .. }: &DeviceInfo| Box::new(move || memory) as Gauge;
        let gauges = infos.iter().map(gauge).collect();
        let simulator = Some(Mutex::new(Simulator::new(devices, shared_link)));
        Arc::new(Self { simulator, ..Self::new(infos, gauges, Timeouts::default()) })
    }

    fn new(devices: Vec<DeviceInfo>, gauges: Vec<Gauge>, timeouts: Timeouts) -> Self {
        Self {
            master: Mutex::new(Master::new(devices.len())),
            is_dismissed: devices.iter().map(|_| Arc::default()).collect(),
            devices,
            gauges,
            changed: Condvar::new(),
            changes: AtomicU64::new(0),
            vigil: Mutex::new(()),
            epoch: Instant::now(),
            timeouts,
            last_serial: AtomicU64::new(0),
            simulator: None,
        }
    }

    pub fn is_simulated(&self) -> bool {
        self.simulator.is_some()
    }

    pub fn now(&self) -> Duration {
        self.simulator.as_ref().map_or_else(|| self.epoch.elapsed(), |clock| clock.lock().now())
    }

    /// `sink`, for as long as `device` is not given up. One that wakes from a hang must not write
    /// over the work that replaced its own.
    pub fn guard(&self, device: usize, sink: Arc<dyn Sink>) -> Arc<dyn Sink> {
        Arc::new(Guarded { sink, is_closed: self.is_dismissed[device].clone() })
    }

    pub fn next_serial(&self) -> u64 {
        self.last_serial.fetch_add(1, Relaxed)
    }

    /// The bytes that all plans together may hold on `device` now.
    pub fn room(&self, device: usize) -> usize {
        self.gauges[device]()
    }

    /// Changes the master, and wakes whoever waits on it.
    pub fn update<T>(&self, change: impl FnOnce(&mut Master) -> T) -> T {
        let mut master = self.master.lock();
        let result = change(&mut master);
        self.changes.fetch_add(1, Relaxed);
        drop(master);
        self.changed.notify_all();
        result
    }

    /// Waits until `test` gives something. Waiters are also the watchdog, since a hung device's
    /// slave is stuck inside its driver.
    pub fn wait<T>(&self, mut test: impl FnMut(&mut Master) -> Option<T>) -> T {
        let mut master = self.master.lock();
        loop {
            if let Some(result) = test(&mut master) {
                return result;
            }
            if let Some(simulator) = &self.simulator {
                assert!(simulator.lock().advance(&mut master), "a planner waits for nothing");
                continue;
            }
            let is_on_gpu = |device| self.is_gpu(device) && master.load(device).plans > 0;
            if (0..self.devices.len()).any(is_on_gpu)
                && let Some(_turn) = self.vigil.try_lock()
                && self.stay_awake(&mut master, || false)
            {
                continue;
            }
            let watched = (0..self.devices.len())
                .filter(|&device| self.devices[device].kind != DeviceKind::Cpu);
            let oldest =
                watched.filter_map(|device| Some((master.busy_since(device)?, device))).min();
            let waited =
                oldest.map_or(Duration::ZERO, |(since, _)| self.now().saturating_sub(since));
            match oldest {
                Some((_, device)) if waited >= self.timeouts.hang => {
                    self.is_dismissed[device].store(true, SeqCst);
                    master.fail(device, None, DeviceError::Hung);
                    self.changes.fetch_add(1, Relaxed);
                    self.changed.notify_all();
                }
                _ => drop(self.changed.wait_for(&mut master, self.timeouts.hang - waited)),
            }
        }
    }

    fn is_gpu(&self, device: usize) -> bool {
        self.devices[device].kind == DeviceKind::Gpu
    }

    /// Spins until the master changes, `is_over` or [`VIGIL`] has passed. Says whether it changed.
    fn stay_awake(&self, master: &mut MutexGuard<Master>, is_over: impl Fn() -> bool) -> bool {
        let seen = self.changes.load(Relaxed);
        let started = Instant::now();
        let has_changed = || self.changes.load(Relaxed) != seen;
        MutexGuard::unlocked(master, || {
            while !has_changed() && !is_over() && started.elapsed() < VIGIL {
                std::thread::yield_now();
            }
        });
        has_changed()
    }

    /// A slave: submits lists while the master has some, and otherwise waits for the oldest.
    fn serve(&self, index: usize, mut device: Box<dyn Device>) {
        let mut has_pools = false;
        loop {
            match self.next_order(index, &*device, has_pools) {
                Order::Submit(list) => {
                    has_pools = true;
                    if let Err(error) = guarded(|| device.submit(list)) {
                        self.update(|master| master.reject(index, error));
                    }
                }
                Order::Wait => {
                    let result = guarded(|| device.wait());
                    self.update(|master| master.finish(index, result, self.now()));
                }
                Order::Trim => {
                    has_pools = false;
                    device.trim();
                }
                Order::Stop => return,
            }
        }
    }

    fn next_order(&self, index: usize, device: &dyn Device, has_pools: bool) -> Order {
        let idle_until = Instant::now() + self.timeouts.idle;
        let mut master = self.master.lock();
        loop {
            if let Some(list) = master.start(index, self.now()) {
                return Order::Submit(list);
            }
            let is_busy = master.busy_since(index).is_some();
            let expects_news = self.is_gpu(index) && (is_busy || master.load(index).plans > 0);
            if expects_news && self.stay_awake(&mut master, || is_busy && device.is_ready()) {
                continue;
            } else if master.busy_since(index).is_some() {
                return Order::Wait;
            } else if master.is_stopping || master.load(index).loss.is_some() {
                return Order::Stop;
            } else if !has_pools {
                self.changed.wait(&mut master);
            } else if self.changed.wait_until(&mut master, idle_until).timed_out() {
                return Order::Trim;
            }
        }
    }
}

struct Guarded {
    sink: Arc<dyn Sink>,
    is_closed: Arc<AtomicBool>,
}

impl Sink for Guarded {
    fn write(&self, visit: &mut dyn FnMut(&mut [u8])) {
        self.sink.write(&mut |bytes| {
            if !self.is_closed.load(SeqCst) {
                visit(bytes);
            }
        });
    }
}

enum Order {
    Submit(List),
    Wait,
    Trim,
    Stop,
}

/// A panic in a kernel's code ends that list, not the device.
fn guarded<T>(call: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err(DeviceError::Refused("it panicked".into())))
}
