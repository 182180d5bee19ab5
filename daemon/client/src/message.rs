//! What clients and the daemon say to each other. The serialised names are promised to users, and
//! docs/protocol.md explains them.
#![allow(missing_docs)]

use crate::report::word;
use rowband_core::internal::array::Array;
use rowband_core::internal::device::DeviceKind;
use rowband_core::internal::operation::Parameters;
use rowband_scheduler::job::{Job, Options};
use rowband_scheduler::report::{Code, Error, Outcome, Report, Status, Trace};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;
use std::ops::RangeInclusive;

/// The priorities that a job may have.
pub const PRIORITIES: RangeInclusive<i32> = -9..=9;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Run(JobSpec),
    Detach(JobSpec),
    Factor(JobSpec),
    SolveFactored(JobSpec),
    SlogdetFactored(JobSpec),
    Export {
        device: String,
        bytes: usize,
    },
    Status,
    Jobs,
    AllJobs,
    History {
        #[serde(default)]
        all: bool,
    },
    Wait {
        id: u64,
    },
    Result {
        id: u64,
    },
    Cancel {
        id: u64,
    },
    Remove {
        id: u64,
    },
}

/// A job, less its arrays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobSpec {
    pub operation: String,
    pub parameters: Parameters,
    pub options: Overrides,
    pub progress: bool,
    pub trace: bool,
}

impl Default for JobSpec {
    fn default() -> Self {
        Self {
            operation: Job::SOLVE.into(),
            parameters: Parameters::default(),
            options: Overrides::default(),
            progress: false,
            trace: false,
        }
    }
}

/// The fields of [`Options`] that a job sets. The rest are left to the daemon's config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides(pub Map<String, Value>);

impl Overrides {
    /// The fields of `options` that are not at their defaults.
    pub fn of(options: &Options) -> Self {
        let mut fields = fields_of(options);
        let defaults = fields_of(&Options::default());
        fields.retain(|name, value| defaults.get(name) != Some(value));
        Self(fields)
    }

    pub fn set(&mut self, name: &str, value: impl Serialize) {
        self.0.insert(name.into(), json!(value));
    }

    pub fn over(&self, defaults: &Options) -> Result<Options, Error> {
        if self.0.is_empty() {
            return Ok(defaults.clone());
        }
        let mut fields = fields_of(defaults);
        fields.extend(self.0.clone());
        serde_json::from_value(fields.into())
            .map_err(|error| Error::bad_input(format!("bad options: {error}")))
    }
}

fn fields_of(options: &Options) -> Map<String, Value> {
    serde_json::from_value(json!(options)).expect("options are a struct")
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Reply {
    Progress {
        fraction: f64,
    },
    Done {
        report: Box<Report>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        trace: Option<Box<Trace>>,
        /// That of a batch is kept out of its report. The first release's Python client sends a batch
        /// in parts, and would give one part's figure as that of the whole.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        componentwise_error: Option<f64>,
    },
    Stored {
        id: u64,
    },
    Exported {
        part_bytes: usize,
    },
    Status(Overview),
    Jobs {
        jobs: Vec<JobSummary>,
        /// By user, the bytes of kept factors.
        #[serde(default)]
        kept_bytes: BTreeMap<String, usize>,
    },
    History {
        jobs: Vec<PastJob>,
    },
    Ok,
    Error(Error),
}

/// A reply and its arrays.
pub type Answer = (Reply, Vec<Array>);

impl Reply {
    pub fn done(outcome: Outcome, with_trace: bool) -> Answer {
        let Outcome { arrays, mut report, trace } = outcome;
        let of_batch = report.solve.as_mut().filter(|solve| solve.failed.is_some());
        let componentwise_error = of_batch.and_then(|solve| solve.componentwise_error.take());
        let trace = with_trace.then(|| trace.into());
        (Self::Done { report: report.into(), trace, componentwise_error }, arrays)
    }

    pub fn alone(self) -> Answer {
        (self, Vec::new())
    }

    /// How the job that it answers ended.
    pub fn status(&self) -> Status {
        match self {
            Self::Done { report, .. } => report.status,
            Self::Error(error) => error.status,
            _ => Status::Ok,
        }
    }
}

/// The daemon as any user may see it: totals, and nothing of a single job.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overview {
    pub release: String,
    pub uptime_seconds: f64,
    pub connections: usize,
    pub queued: usize,
    pub running: usize,
    pub kept_bytes: usize,
    pub ended: BTreeMap<Status, u64>,
    pub devices: Vec<DeviceState>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceState {
    pub id: String,
    pub name: String,
    pub kind: DeviceKind,
    pub jobs: usize,
    pub memory_bytes: usize,
    pub reserved_bytes: usize,
    pub busy_seconds: f64,
    pub fault: Option<String>,
    /// Operations a second in an `f64` product, or 0 if it has none.
    #[serde(default)]
    pub f64_rate: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSummary {
    pub id: u64,
    pub operation: String,
    pub state: Stage,
    pub detached: bool,
    pub priority: i32,
    pub progress: f64,
    /// Once it has ended.
    pub status: Option<Status>,
    /// If it ended with no answer.
    pub error: Option<Error>,
    #[serde(default)]
    pub user: String,
    /// Those that it has work on now.
    #[serde(default)]
    pub devices: Vec<String>,
    /// Its time in the queue so far, or at work. One that has ended has none.
    #[serde(default)]
    pub seconds: Option<f64>,
}

/// A job that has ended, with nothing of its data. It is also a line of the stored history.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PastJob {
    pub id: u64,
    pub user: String,
    pub uid: u32,
    pub operation: String,
    /// The shapes of its first inputs.
    pub sizes: Vec<Vec<usize>>,
    pub detached: bool,
    pub devices: Vec<String>,
    /// In seconds since 1970.
    pub ended_at: f64,
    pub wait_seconds: f64,
    pub run_seconds: f64,
    /// The sum over its devices.
    pub device_seconds: f64,
    pub status: Status,
    /// That of its error.
    pub code: Option<Code>,
}

impl PastJob {
    /// Its shapes, as in `3x3 3`.
    pub fn sizes_text(&self) -> String {
        let shape = |it: &Vec<usize>| Vec::from_iter(it.iter().map(usize::to_string)).join("x");
        Vec::from_iter(self.sizes.iter().map(shape)).join(" ")
    }

    /// The code of its error, or else its status.
    pub fn ending(&self) -> String {
        self.code.as_ref().map_or_else(|| word(self.status), Code::to_string)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Queued,
    Running,
    Ended,
}
