//! Devices that compute nothing, and take the time that a model predicts.
//!
//! The planners and the master are the real ones. Only the slaves are replaced: whoever waits for
//! the master moves a virtual clock to the end of the next list, once every other planner waits too.
//! Downloads leave their zeros.

use super::lane::Lane;
use super::master::Master;
use rowband_core::internal::device::{DeviceInfo, DeviceKind, Timing};
use rowband_core::internal::list::{Command, List};
use std::collections::VecDeque;
use std::time::Duration;

/// Bytes a second that any host copies within its memory. One with a faster link is taken to keep up with it.
const LEAST_COPY_RATE: f64 = 1e10;

/// What a simulation needs to know of a device.
pub trait Model: Send + 'static {
    /// What the planners are told.
    fn info(&self) -> &DeviceInfo;

    /// The time that `list` keeps the device busy.
    fn seconds(&self, list: &List) -> f64;
}

pub(super) struct Simulator {
    models: Vec<Box<dyn Model>>,
    /// By lane.
    stations: Vec<Station>,
    /// Bytes a second that all transfers together cannot exceed.
    shared_link: f64,
    /// When that link has carried all that was begun.
    link_free: f64,
    now: f64,
    /// When planners end work of their own, with the earliest last.
    alarms: Vec<f64>,
    /// The planners that work side by side, if there are several.
    pub planners: usize,
    /// A count of the master's changes, and how many have waited since the last of them.
    waiting: (u64, usize),
}

#[derive(Default)]
struct Station {
    in_flight: VecDeque<Flight>,
    /// When its slave has recorded every list so far.
    recorded: f64,
}

struct Flight {
    /// When it reaches the device.
    arrival: f64,
    seconds: f64,
    transferred: usize,
    /// Known once the list before it has ended.
    end: Option<f64>,
}

impl Simulator {
    pub fn new(devices: Vec<impl Model>, shared_link: f64) -> Self {
        Self {
            stations: Lane::all(devices.len()).map(|_| Station::default()).collect(),
            models: devices.into_iter().map(|model| Box::new(model) as _).collect(),
            shared_link,
            link_free: 0.0,
            now: 0.0,
            alarms: Vec::new(),
            planners: 0,
            waiting: (0, 0),
        }
    }

    pub fn now(&self) -> Duration {
        duration(self.now)
    }

    /// Makes the clock stop in so many `seconds`, and gives that time.
    pub fn set_alarm(&mut self, seconds: f64) -> Duration {
        self.alarms.push(self.now + seconds);
        self.alarms.sort_by(|a, b| b.total_cmp(a));
        duration(self.now + seconds)
    }

    /// Counts a planner that waits after so many `changes`, and says whether all do.
    pub fn is_last_to_wait(&mut self, changes: u64) -> bool {
        let before = if self.waiting.0 == changes { self.waiting.1 } else { 0 };
        self.waiting = (changes, before + 1);
        before + 1 >= self.planners
    }

    /// Starts every list that is ready, and moves on to the next end or alarm. Says whether there was any.
    pub fn advance(&mut self, master: &mut Master) -> bool {
        let lanes = Lane::all(self.models.len());
        lanes.clone().for_each(|lane| self.start(lane, master));
        let ends =
            lanes.filter_map(|lane| Some((lane, self.stations[lane].in_flight.front()?.end?)));
        let next = ends.min_by(|a, b| a.1.total_cmp(&b.1));
        if let Some(alarm) = self.alarms.pop_if(|alarm| next.is_none_or(|next| *alarm < next.1)) {
            self.now = self.now.max(alarm);
            return true;
        }
        let Some((lane, end)) = next else { return false };
        self.now = self.now.max(end);
        let flight = self.stations[lane].in_flight.pop_front().expect("it has an end");
        let timing = Timing { busy: duration(flight.seconds), ..Timing::default() };
        master.finish(lane, Ok(timing), self.now());
        true
    }

    fn start(&mut self, lane: Lane, master: &mut Master) {
        let now = self.now;
        let station = &mut self.stations[lane];
        let model = &self.models[lane.device()];
        while let Some(list) = master.start(lane, duration(now)) {
            let rates = &model.info().rates;
            station.recorded =
                station.recorded.max(now) + rates.record * list.commands.len() as f64;
            let transferred = list.commands.iter().map(Command::transferred).sum();
            // Unless its memory is pinned, a GPU's transfer is two copies, on the host and over the link,
            // which only lists in a row overlap.
            let is_staged = model.info().kind == DeviceKind::Gpu && station.in_flight.is_empty();
            let staged = list.commands.iter().filter(|it| is_staged && it.pinnable().is_none());
            let staging = staged.map(Command::transferred).sum::<usize>() as f64
                * rates.staging.max(rates.link.max(LEAST_COPY_RATE).recip());
            // The CPU takes no list in while it runs another.
            let in_turn = if model.info().kind == DeviceKind::Cpu { rates.submit } else { 0.0 };
            station.in_flight.push_back(Flight {
                arrival: station.recorded + rates.submit - in_turn + staging,
                seconds: in_turn + model.seconds(&list),
                transferred,
                end: None,
            });
        }
        if let Some(flight) = station.in_flight.front_mut().filter(|flight| flight.end.is_none()) {
            let start = flight.arrival.max(now);
            let mut end = start + flight.seconds;
            if flight.transferred > 0 && self.shared_link.is_finite() {
                self.link_free =
                    self.link_free.max(now) + flight.transferred as f64 / self.shared_link;
                end = end.max(self.link_free);
            }
            flight.end = Some(end);
        }
    }
}

/// Absurd rates stop the clock after some thousand years, so that sums of times cannot overflow.
fn duration(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds.min(1e11))
}
