//! What a planner knows of its job, and the report that it builds.

use super::control::Control;
use super::executor::Executor;
use super::master::Fault;
use super::plan::{Plan, Session};
use crate::assignment::Assignment;
use crate::job::{Options, Strategy};
use crate::report::{
    Code, DeviceShare, Error, Event, Outcome, Phase, Report, Sent, Span, Times, Trace,
};
use rowband_core::internal::array::Array;
use rowband_core::internal::device::{DeviceError, DeviceInfo, DeviceKind};
use rowband_core::internal::text::size_text;
use std::sync::Arc;
use std::time::Duration;

/// The most commands that a simulation may record. They take some ten seconds and 3 GiB.
const MOST_SIMULATED_COMMANDS: f64 = 8e6;

/// One job as its planner sees it: the devices still open to it, and its report so far.
#[derive(Clone)]
pub struct Context {
    session: Session,
    started: Duration,
    /// How the job is to be run.
    pub options: Options,
    /// The devices that it may still choose from.
    pub usable: Vec<usize>,
    /// What the options say of each device.
    pub(crate) assignment: Assignment,
    /// What its owner will be told.
    pub report: Report,
    /// The time after the inputs reached the devices, if the planner knows of such a moment.
    pub resident: Option<Duration>,
}

impl Context {
    pub(crate) fn new(
        executor: &Arc<Executor>,
        control: &Arc<Control>,
        options: &Options,
        usable: Vec<usize>,
    ) -> Self {
        control.attach(Arc::downgrade(executor), options.time_limit);
        Self {
            session: Session {
                executor: executor.clone(),
                control: control.clone(),
                profile: Arc::default(),
                frame: None,
                is_simulated: executor.is_simulated(),
            },
            started: executor.now(),
            options: options.clone(),
            usable,
            assignment: Assignment::default(),
            report: Report {
                name: options.name.clone(),
                strategy: Strategy::Single,
                ..Report::default()
            },
            resident: None,
        }
    }

    /// The engine's clock.
    pub fn now(&self) -> Duration {
        self.session.executor.now()
    }

    /// Whether downloads must go unheeded, since the devices may compute nothing and leave zeros.
    pub fn is_simulated(&self) -> bool {
        self.session.is_simulated
    }

    /// Makes the job go as a simulated one does, though its devices take real time.
    pub(crate) fn rehearse(&mut self) {
        self.session.is_simulated = true;
    }

    /// The bytes that all plans together may hold on `device` now. Asking a driver takes a while.
    pub fn room(&self, device: usize) -> usize {
        self.session.executor.room(device)
    }

    /// What each device is.
    pub fn devices(&self) -> &[DeviceInfo] {
        &self.session.executor.devices
    }

    /// The CPU device, which is there even if the job may not choose it.
    pub fn host(&self) -> usize {
        self.devices()
            .iter()
            .position(|device| device.kind == DeviceKind::Cpu)
            .expect("an engine has a CPU")
    }

    /// Goes on with a parked plan, as part of this job.
    pub fn resume(&self, plan: &mut Plan) {
        plan.resume(&self.session, self.options.owner);
    }

    /// Begins an attempt at some work.
    pub fn plan(&self) -> Plan {
        Plan::new(&self.session, &self.options)
    }

    /// Says in the trace which member of a batch the next plans are for.
    pub fn label_frame(&mut self, frame: usize) {
        self.session.frame = Some(frame);
    }

    /// Has each of the `teams` do `work` at the same time, with its place and a context of its own.
    pub fn side_by_side(&mut self, teams: &[Vec<usize>], work: impl Fn(usize, &mut Self) + Sync) {
        let own = |team: &Vec<_>| Self {
            usable: team.clone(),
            report: Report::default(),
            ..self.clone()
        };
        let mut contexts = Vec::from_iter(teams.iter().map(own));
        let work = &work;
        let planners = contexts.iter_mut().enumerate().map(|(team, own)| move || work(team, own));
        self.session.executor.side_by_side(planners.collect());
        let is_lost = |device: &usize, (team, own): (&Vec<_>, &Self)| {
            team.contains(device) && !own.usable.contains(device)
        };
        self.usable.retain(|device| !teams.iter().zip(&contexts).any(|pair| is_lost(device, pair)));
        self.report.events.extend(contexts.into_iter().flat_map(|own| own.report.events));
    }

    /// Fails if the devices are simulated, and the job would take about so many `commands`, which is
    /// too many.
    pub fn check_simulation(&self, commands: f64) -> Result<(), Error> {
        if !self.is_simulated() || commands <= MOST_SIMULATED_COMMANDS {
            return Ok(());
        }
        Err(Error::bad_input(format!(
            "too large to simulate: it takes about {commands:.1e} commands, and the limit is \
             {MOST_SIMULATED_COMMANDS:.0e}; try a smaller size or count, or taller bands"
        )))
    }

    /// Fails if the job was cancelled, or has had its time.
    pub fn check_cancel(&self) -> Result<(), Error> {
        self.session.control.check()
    }

    /// Fails if a result of so many bytes would pass the owner's quota.
    pub fn check_result(&self, bytes: usize) -> Result<(), Error> {
        let Some(quota) = self.options.result_quota.filter(|&quota| bytes > quota) else {
            return Ok(());
        };
        let message =
            format!("a result of {} passes your quota of {}", size_text(bytes), size_text(quota));
        Err(Error::failed(Code::Quota, message).over_limit(bytes, quota))
    }

    /// Reports something that went wrong and was worked around.
    pub fn note(&mut self, code: &str, message: String) {
        log::info!("{message}");
        self.report.events.push(Event { code: code.into(), message });
    }

    /// Goes on without a device that failed, unless the job cannot.
    pub fn survive(&mut self, fault: Fault) -> Result<(), Error> {
        let code = match fault.error {
            DeviceError::OutOfMemory => "out_of_memory",
            DeviceError::Refused(_) => "device_refused",
            DeviceError::Lost(_) => "device_lost",
            DeviceError::Hung => "device_hung",
        };
        self.note(code, format!("{} {}", self.devices()[fault.device].id, fault.error));
        let was_usable = self.usable.contains(&fault.device);
        self.usable.retain(|&device| device != fault.device);
        match fault.error {
            _ if was_usable && !self.usable.is_empty() => Ok(()),
            DeviceError::OutOfMemory if fault.device == self.host() => {
                Err(Error::failed(Code::NoMemory, "the host has no memory left for the job"))
            }
            _ => Err(self.no_device()),
        }
    }

    /// The error for a job that no device is left for.
    pub fn no_device(&self) -> Error {
        let faults = self.report.events.iter().map(|event| format!("; {}", event.message));
        Error::failed(
            Code::NoDevice,
            format!("no device is left that can do this job{}", faults.collect::<String>()),
        )
    }

    /// Completes the report from what the master saw. Every plan is dropped or parked by now.
    pub fn finish(mut self, arrays: Vec<Array>) -> Outcome {
        let profile = std::mem::take(&mut *self.session.profile.lock());
        let devices = &self.session.executor.devices;
        let since = |time: Duration| time.saturating_sub(self.started);
        let rebase = |span: &Span| Span {
            start: since(span.start),
            end: since(span.end),
            source: span.source.map(|sent| Sent { end: since(sent.end), ..sent }),
            ..*span
        };
        let spans: Vec<_> = profile.spans.iter().map(rebase).collect();
        let on = |device| spans.iter().filter(move |span| span.device == device);

        let total_work: f64 = spans.iter().map(|span| span.work).sum();
        let share = |device| match total_work {
            0.0 => f64::from(device == self.host()),
            _ => on(device).map(|span| span.work).sum::<f64>() / total_work,
        };
        let shares = devices.iter().enumerate().map(|(device, info)| DeviceShare {
            id: info.id.clone(),
            name: info.name.clone(),
            share: share(device),
        });
        self.report.devices = shares.filter(|device| device.share > 0.0).collect();

        let total = self.session.executor.now() - self.started;
        let [upload, mut compute, download] =
            [Phase::Upload, Phase::Compute, Phase::Download].map(|phase| {
                let time = |device| {
                    on(device)
                        .filter(|span| span.phase == phase)
                        .map(|span| span.end - span.start)
                        .sum()
                };
                (0..devices.len()).map(time).max().unwrap_or(Duration::ZERO)
            });
        if spans.is_empty() {
            compute = total;
        }
        let resident = self.resident.unwrap_or(compute);
        let [upload, compute, download, total, resident_ms] =
            [upload, compute, download, total, resident].map(|time| time.as_secs_f64() * 1e3);
        self.report.time_ms = Times { upload, compute, download, total, resident: resident_ms };

        let ids = devices.iter().map(|device| device.id.clone()).collect();
        let mut trace = Trace { devices: ids, spans, resident, ..Trace::default() };
        for (name, time) in profile.kernels {
            let entry = trace.kernels.entry(name.into()).or_default();
            *entry = (entry.0 + 1, entry.1 + time);
        }
        Outcome { arrays, report: self.report, trace }
    }
}
