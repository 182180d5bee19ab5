//! A thread for each lane of each device, which submits the lists that it is sent and says how they end.

use super::executor::{Executor, Link, Message, Timeouts, spin_until};
use super::lane::Lane;
use crossbeam::channel::Receiver;
use parking_lot::Mutex;
use rowband_core::internal::device::{Device, DeviceError};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::thread::JoinHandle;

/// An executor and its slaves. Dropping this lets them finish their lists, and closes the devices.
pub struct Slaves {
    pub executor: Arc<Executor>,
    /// By device.
    threads: Mutex<Vec<Vec<JoinHandle<()>>>>,
}

/// What runs each of a device's lanes, with its slave's end of the link.
type Lanes = Vec<(Box<dyn Device>, Receiver<Message>)>;

fn link_to(mut device: Box<dyn Device>) -> (Arc<Link>, Lanes) {
    let transfers = device.transfer_lane();
    let lanes = Vec::from_iter([device].into_iter().chain(transfers));
    let (link, receivers) = Link::new(lanes[0].gauge(), lanes[0].since_compiling(), lanes.len());
    (link, lanes.into_iter().zip(receivers).collect())
}

impl Slaves {
    pub fn start(devices: Vec<Box<dyn Device>>, timeouts: Timeouts) -> Self {
        let infos = devices.iter().map(|device| device.info()).collect();
        let (links, lanes): (_, Vec<_>) = devices.into_iter().map(link_to).unzip();
        let executor = Arc::new(Executor::new(infos, links, timeouts));
        let start = |(index, lanes)| Slave::start(&executor, index, lanes);
        let threads = Mutex::new(lanes.into_iter().enumerate().map(start).collect());
        Self { threads, executor }
    }

    /// Puts `device` in the place of one that is lost.
    pub fn replace(&self, index: usize, device: Box<dyn Device>) {
        let mut threads = self.threads.lock();
        let (link, lanes) = link_to(device);
        self.executor.relink(index, link);
        threads[index] = Slave::start(&self.executor, index, lanes);
    }

    /// A simulated executor, which needs none.
    pub fn none(executor: Executor) -> Self {
        Self { executor: Arc::new(executor), threads: Mutex::default() }
    }
}

impl Drop for Slaves {
    fn drop(&mut self) {
        for (device, threads) in self.threads.get_mut().drain(..).enumerate() {
            self.executor.wait(None, |master| master.busy_since(device).is_none().then_some(()));
            self.executor.link(device).stop();
            // A hung device's slaves may never return.
            if self.executor.load(device).loss.is_none() {
                threads.into_iter().for_each(|thread| _ = thread.join());
            }
        }
    }
}

struct Slave {
    device: Box<dyn Device>,
    messages: Receiver<Message>,
    link: Arc<Link>,
    executor: Arc<Executor>,
    lane: Lane,
    /// Lists that the device has taken, and that have not been waited for.
    in_flight: usize,
}

impl Slave {
    fn start(executor: &Arc<Executor>, index: usize, lanes: Lanes) -> Vec<JoinHandle<()>> {
        let start = |((device, messages), lane)| {
            let link = executor.link(index);
            let executor = executor.clone();
            let slave = Self { device, messages, link, executor, lane, in_flight: 0 };
            std::thread::spawn(|| slave.serve())
        };
        lanes.into_iter().zip(Lane::both(index)).map(start).collect()
    }

    /// Submits lists while some come, and otherwise waits for the oldest.
    fn serve(mut self) {
        let mut has_pools = false;
        while self.spin() {
            let message = match (self.in_flight, has_pools) {
                (1.., _) => self.messages.try_recv().ok(),
                (0, true) => self.messages.recv_timeout(self.executor.timeouts.idle).ok(),
                (0, false) => self.messages.recv().ok(),
            };
            match message {
                Some(Message::Run(list)) => {
                    has_pools = true;
                    let result = without_panics(|| self.device.submit(list));
                    self.in_flight += usize::from(result.is_ok());
                    self.executor.acknowledge(self.lane, &self.link, result);
                }
                Some(Message::Wake) => {}
                Some(Message::Stop) => return,
                None if self.in_flight > 0 => {
                    let result = without_panics(|| self.device.wait());
                    self.in_flight -= 1;
                    self.executor.update(|master| {
                        if !self.link.is_dismissed() {
                            master.finish(self.lane, result, self.executor.now());
                        }
                    });
                }
                None => {
                    has_pools = false;
                    self.device.trim();
                    self.executor.relays.clear();
                }
            }
        }
    }

    /// On a GPU that has work or will get some, spins until there is news or the master has been
    /// quiet for a while. Says whether the device is still there.
    fn spin(&self) -> bool {
        let has_news =
            || !self.messages.is_empty() || (self.in_flight > 0 && self.device.is_ready());
        loop {
            let seen = self.executor.changes();
            let load = self.executor.load_of(self.lane);
            if load.loss.is_some() || self.link.is_dismissed() {
                return false;
            }
            let expects_news = self.executor.is_gpu(self.lane.device())
                && (self.in_flight > 0 || load.plans > 0 && self.executor.has_free_cores());
            if !expects_news
                || !spin_until(|| has_news() || self.executor.changes() != seen)
                || has_news()
            {
                return true;
            }
        }
    }
}

/// A panic in a kernel's code ends that list, not the device.
fn without_panics<T>(call: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
    catch_unwind(AssertUnwindSafe(call))
        .unwrap_or_else(|_| Err(DeviceError::Refused("it panicked".into())))
}
