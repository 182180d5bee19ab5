//! The daemon's main thread. It wakes when a client comes, speaks or goes, when a signal arrives, and
//! for its rounds. It never waits for a client or a job until it is told to stop.

use super::connection::Connection;
use super::detached;
use super::listener::Listener;
use super::peer::Peer;
use super::policy::Policy;
use super::recovery::Recovery;
use super::state::{Configured, Service};
use super::store::Store;
use rowband_client::address;
use rowband_client::message::Reply;
use rowband_core::internal::device::DeviceKind;
use rowband_scheduler::host::budget;
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::runtime::Timeouts;
use rowband_setup::config::Config;
use rowband_setup::machine::Machine;
use rustix::event::Timespec;
use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sd_notify::NotifyState;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM, SIGXFSZ};
use std::collections::HashMap;
use std::io::{self, ErrorKind, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How long interrupted jobs get to stop before the daemon leaves without them.
const LAST_GRACE: Duration = Duration::from_secs(5);

/// The time between two looks at the socket's file, the devices and the idle connections.
const ROUND: Duration = Duration::from_millis(500);

/// The time between two trims of the heaps. Each costs the next jobs some page faults.
const TRIM: Duration = Duration::from_secs(10);

/// Where detached jobs are kept.
pub enum StateFolder {
    /// The daemon does not start without it.
    Named(PathBuf),
    /// If it cannot be used, the daemon runs and refuses to detach jobs.
    Usual(PathBuf),
    /// Jobs cannot be detached.
    None,
}

/// A daemon that is ready for clients.
pub struct Server {
    service: Arc<Service>,
    /// None once it is stopping.
    listener: Option<Listener>,
    /// Everything in it is known by its descriptor.
    events: Arc<OwnedFd>,
    peers: HashMap<i32, Arc<Peer>>,
    /// By device.
    recoveries: HashMap<usize, Recovery>,
    last_trim: Instant,
    stop_signals: UnixStream,
    reload_signals: UnixStream,
}

fn system_error(error: impl std::fmt::Display) -> Error {
    Error::failed(Code::System, format!("the daemon cannot wait for events: {error}"))
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log::warn!("cannot notify systemd: {error}");
    }
}

/// A socket that gets a byte for each of `signals`.
fn signal_pipe(signals: &[i32]) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    for &signal in signals {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}

/// Opens the devices of `config`, unless `old` has the same ones in good health.
fn configure(
    machine: &Machine,
    config: Config,
    old: Option<&Configured>,
) -> Result<Configured, Error> {
    let idle = config.daemon.idle_seconds;
    let policy = Arc::new(Policy::new(&config.daemon)?);
    if let Some(Configured { config: before, engine, uuids, .. }) = old
        && (&before.devices, before.daemon.idle_seconds) == (&config.devices, idle)
        && engine.loads().iter().all(|load| load.loss.is_none())
    {
        return Ok(Configured { config, policy, engine: engine.clone(), uuids: uuids.clone() });
    }
    let timeouts = Timeouts { idle: idle.duration(), ..Timeouts::default() };
    let (engine, notes) = machine.engine(&config.devices, timeouts)?;
    notes.iter().for_each(|note| log::warn!("{note}"));
    engine.devices().iter().for_each(|device| log::info!("opened {}: {}", device.id, device.name));
    if let Err(error) = config.options().check(Some(engine.devices().len())) {
        log::warn!("jobs go without a field of the config: {}", config.blame(error));
    }
    let vulkan = engine.devices().iter().filter(|device| device.kind != DeviceKind::Cpu);
    let adapters = vulkan.filter_map(|device| machine.find(&device.id).ok());
    let uuids = adapters.map(|adapter| (adapter.info.clone(), adapter.uuid.clone())).collect();
    Ok(Configured { config, policy, engine: Arc::new(engine), uuids })
}

impl Server {
    /// Takes the socket, opens the devices and resumes the stored jobs.
    pub fn start(
        socket: &Path,
        state: StateFolder,
        machine: &Machine,
        config: Config,
    ) -> Result<Self, Error> {
        budget::enforce();
        let stop_signals = signal_pipe(&[SIGTERM, SIGINT]).map_err(system_error)?;
        let reload_signals = signal_pipe(&[SIGHUP]).map_err(system_error)?;
        // Past a limit on file sizes, a write should fail as on a full disk, and not kill.
        signal_hook::flag::register(SIGXFSZ, Arc::default()).map_err(system_error)?;
        let maximum = getrlimit(Resource::Nofile).maximum;
        let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });

        let listener = Listener::open(socket)?;
        listener.share_with(config.daemon.group.as_deref())?;
        let store = match state {
            StateFolder::Named(folder) => Ok(Store::open(&folder)?),
            StateFolder::Usual(folder) => Store::open(&folder)
                .inspect_err(|error| log::warn!("{error}; give --state-dir to detach jobs")),
            StateFolder::None => {
                Err(Error::failed(Code::Storage, "this daemon has no --state-dir"))
            }
        };
        let service = Arc::new(Service::new(configure(machine, config, None)?, store));
        let events = epoll::create(epoll::CreateFlags::CLOEXEC).map_err(system_error)?;
        for source in [listener.socket.as_fd(), stop_signals.as_fd(), reload_signals.as_fd()] {
            watch(&events, source, EventFlags::IN).map_err(system_error)?;
        }
        detached::resume(&service);
        log::info!("listening on {}", listener.path.display());
        notify(&[NotifyState::Ready]);
        Ok(Self {
            service,
            listener: Some(listener),
            events: events.into(),
            peers: HashMap::new(),
            recoveries: HashMap::new(),
            last_trim: Instant::now(),
            stop_signals,
            reload_signals,
        })
    }

    /// Where it listens.
    pub fn socket(&self) -> Option<&Path> {
        self.listener.as_ref().map(|listener| &*listener.path)
    }

    /// Serves until it is told to stop, and then drains. `read_config` is called at each SIGHUP.
    pub fn run(mut self, read_config: impl Fn() -> Result<Config, Error>) -> Result<(), Error> {
        let mut next_expiry = Instant::now();
        let mut next_round = Instant::now();
        loop {
            if Instant::now() >= next_round {
                if let Err(error) = self.make_round() {
                    log::error!("no client can reach the daemon any more: {error}");
                    return self.drain().and(Err(error));
                }
                next_round = Instant::now() + ROUND;
            }
            if Instant::now() >= next_expiry {
                let retention = self.service.policy().general.retention_seconds.duration();
                let left = self.service.store.as_ref().map(|store| store.expire(retention));
                next_expiry = Instant::now() + left.unwrap_or(retention);
            }
            match self.wait(next_expiry.min(next_round))? {
                Some(SIGHUP) => {
                    self.reload(&read_config);
                    self.recoveries.clear();
                    next_expiry = Instant::now();
                }
                Some(_) => return self.drain(),
                None => {}
            }
        }
    }

    /// Fails if the socket is gone for good.
    fn make_round(&mut self) -> Result<(), Error> {
        let now = Instant::now();
        self.peers.values().for_each(|peer| peer.wake_if_due(now));
        if now - self.last_trim >= TRIM {
            budget::trim();
            self.last_trim = now;
        }
        let configured = self.service.configured();
        for device in 0..configured.engine.devices().len() {
            self.recoveries.entry(device).or_default().tend(&configured, device);
        }
        if let Some(listener) = self.listener.as_mut().filter(|listener| listener.is_lost()) {
            *listener = listener.again()?;
            listener.share_with(configured.policy.general.group.as_deref())?;
            watch(&self.events, &listener.socket, EventFlags::IN).map_err(system_error)?;
            log::warn!("{} was removed, and has been made again", listener.path.display());
        }
        Ok(())
    }

    /// Handles one event or reaches the deadline. A signal is left to the caller.
    fn wait(&mut self, deadline: Instant) -> Result<Option<i32>, Error> {
        let left = deadline.saturating_duration_since(Instant::now()).min(ROUND);
        let mut events = Vec::with_capacity(1);
        let space = rustix::buffer::spare_capacity(&mut events);
        match epoll::wait(&self.events, space, Timespec::try_from(left).ok().as_ref()) {
            Ok(_) | Err(rustix::io::Errno::INTR) => {}
            Err(error) => return Err(system_error(error)),
        }
        let Some((source, flags)) = events.first().map(|it| (it.data.u64() as i32, it.flags))
        else {
            return Ok(None);
        };
        for (mut pipe, signal) in [(&self.stop_signals, SIGTERM), (&self.reload_signals, SIGHUP)] {
            if source == pipe.as_raw_fd() {
                return pipe.read(&mut [0]).map(|_| Some(signal)).map_err(system_error);
            }
        }
        match self.peers.get(&source).cloned() {
            Some(peer) if flags == EventFlags::IN => {
                peer.expect_request(false);
                peer.wake();
            }
            Some(peer) => {
                self.peers.remove(&source);
                let _ = epoll::delete(&self.events, &peer.socket);
                peer.hang_up();
            }
            None => self.accept(),
        }
        self.service.connections.store(self.peers.len(), Relaxed);
        Ok(None)
    }

    fn accept(&mut self) {
        let Some(listener) = &self.listener else { return };
        match listener.socket.accept().and_then(|(socket, _)| self.welcome(socket)) {
            Err(error) if error.kind() != ErrorKind::WouldBlock => {
                log::warn!("cannot take a client: {error}");
                // With no descriptor left, the same client would be offered again at once.
                std::thread::sleep(Duration::from_millis(50));
            }
            _ => {}
        }
    }

    fn welcome(&mut self, socket: UnixStream) -> io::Result<()> {
        let user = address::peer_of(&socket)?;
        let policy = self.service.policy();
        let limits = policy.of(user);
        socket.set_read_timeout(Some(limits.stall_seconds.duration()))?;
        socket.set_write_timeout(Some(limits.stall_seconds.duration()))?;
        let peer = self.peer(socket, user);
        let most = limits.connections_per_user;
        if self.peers.values().filter(|other| other.user == user).count() >= most.get() as usize {
            let message = format!("you have {most} connections to the daemon, which is the limit");
            let _ =
                peer.send(&Reply::Error(Error::failed(Code::Connections, message)).alone(), None);
            return Ok(());
        }
        // A hang-up is always reported. Requests are, while the connection has no thread.
        watch(&self.events, &peer.socket, EventFlags::empty())?;
        self.peers.insert(peer.socket.as_raw_fd(), peer.clone());
        self.service.connections.store(self.peers.len(), Relaxed);
        let connection = Connection::new(self.service.clone(), peer);
        self.service.launcher.launch(Box::new(|| connection.serve()));
        Ok(())
    }

    fn peer(&self, socket: UnixStream, user: u32) -> Arc<Peer> {
        Arc::new(Peer::new(socket, user, self.events.clone(), self.service.launcher.clone()))
    }

    fn reload(&self, read_config: impl Fn() -> Result<Config, Error>) {
        let now = NotifyState::monotonic_usec_now();
        notify(&[NotifyState::Reloading].into_iter().chain(now).collect::<Vec<_>>());
        let reload = || {
            let old = self.service.configured();
            let configured = configure(&Machine::default(), read_config()?, Some(&old))?;
            let policy = configured.policy.clone();
            self.listener
                .iter()
                .try_for_each(|socket| socket.share_with(policy.general.group.as_deref()))?;
            let _old =
                std::mem::replace(&mut *self.service.configured.write(), Arc::new(configured));
            self.service.queue.lock().set_policy(policy);
            Ok::<_, Error>(())
        };
        match reload() {
            Ok(()) => log::info!("reloaded the config"),
            Err(error) => log::error!("the old config stays in force: {error}"),
        }
        notify(&[NotifyState::Ready]);
    }

    /// Lets the work in hand end. Time running out, or a second signal, interrupts it.
    fn drain(mut self) -> Result<(), Error> {
        log::info!("stopping");
        notify(&[NotifyState::Stopping]);
        self.service.queue.lock().drain();
        if let Some(listener) = self.listener.take() {
            let _ = epoll::delete(&self.events, &listener.socket);
        }
        for peer in self.peers.values() {
            let _ = peer.socket.shutdown(Shutdown::Read);
        }
        if !self.await_calm(self.service.policy().general.drain_seconds.duration())? {
            log::info!("interrupting the jobs that are left");
            self.service.queue.lock().tickets().for_each(|ticket| ticket.interrupt());
            self.await_calm(LAST_GRACE)?;
        }
        self.service.ids.lock().close();
        Ok(())
    }

    /// Waits until no job and no client is left, and says whether that came about.
    fn await_calm(&mut self, patience: Duration) -> Result<bool, Error> {
        // The end of the jobs arrives as one more hang-up.
        let (ours, theirs) = UnixStream::pair().map_err(system_error)?;
        watch(&self.events, &ours, EventFlags::empty()).map_err(system_error)?;
        self.peers.insert(ours.as_raw_fd(), self.peer(ours, 0));
        let jobs: Vec<_> = self.service.queue.lock().tickets().map(|job| job.subscribe()).collect();
        std::thread::spawn(move || {
            jobs.into_iter().flatten().for_each(drop);
            drop(theirs);
        });
        let deadline = Instant::now() + patience;
        while !self.peers.is_empty() {
            if Instant::now() >= deadline || self.wait(deadline)? == Some(SIGTERM) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

fn watch(events: &OwnedFd, source: impl AsFd, flags: EventFlags) -> io::Result<()> {
    let key = EventData::new_u64(source.as_fd().as_raw_fd() as u64);
    Ok(epoll::add(events, source, key, flags)?)
}
