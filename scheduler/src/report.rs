//! What comes back from the engine. The serialised names are promised to users.

pub use crate::error::{Code, Error, Status};
use crate::job::Strategy;
pub use crate::trace::{Label, Phase, Sent, Span, Step, Trace};
use rowband_core::internal::array::Array;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// A job that has an answer.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub struct Outcome {
    pub arrays: Vec<Array>,
    pub report: Report,
    pub trace: Trace,
}

/// What users are told about an answer.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// For a batch, the gravest among its members.
    pub status: Status,
    /// The strategy's own name, if it was given one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The strategy that ran. It is never `auto`.
    pub strategy: Strategy,
    /// Why those devices and that strategy.
    pub reason: String,
    /// The devices that worked.
    pub devices: Vec<DeviceShare>,
    /// Files are not counted.
    pub time_ms: Times,
    /// A solve's further fields.
    #[serde(flatten)]
    pub solve: Option<SolveReport>,
    /// The last frame of molecular dynamics: its step, time, energies, temperature and pressure.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub energies: BTreeMap<String, f64>,
    /// Faults and fall-backs on the way.
    pub events: Vec<Event>,
    /// Reasons to distrust the answer.
    pub warnings: Vec<String>,
    /// For a batch that is answered in part, what is wrong with the first member that is bad input.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// An operation's further fields.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fields: BTreeMap<String, String>,
}

/// A device and its fraction of the work.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct DeviceShare {
    pub id: String,
    pub name: String,
    pub share: f64,
}

/// Milliseconds. Each phase is that of the device that spent longest in it, and phases may overlap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Times {
    pub upload: f64,
    pub compute: f64,
    pub download: f64,
    pub total: f64,
    /// What the job would take with its inputs on the devices already.
    pub resident: f64,
}

/// How good a solve's answer is. For a batch, each figure is the worst among the answered members.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct SolveReport {
    pub n: usize,
    /// Results that the first release stored have none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    pub factors: Rung,
    pub refinement_steps: usize,
    pub backward_error: f64,
    /// Nor have they this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub componentwise_error: Option<f64>,
    pub rcond: f64,
    pub error_bound: f64,
    /// For a batch, the members that are not `ok`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failed: Option<Vec<Member>>,
    /// On request, the rcond of each member of a batch that has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member_rcond: Option<Vec<Option<f64>>>,
    /// For least squares, how many singular values of A count.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rank: Option<usize>,
    /// On request all of them, from the largest down.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub singular_values: Option<Vec<f64>>,
}

/// A way to factor, from the one that assumes most to the safest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Method {
    Triangular,
    Cholesky,
    Lu,
    Qr,
}

/// A kind of factors, from the fastest to the safest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Rung {
    SplitF16,
    F32,
    Sliced,
    F64,
    Robust,
}

impl std::fmt::Display for Rung {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(out)
    }
}

/// One system of a batch.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Member {
    pub index: usize,
    pub status: Status,
    /// As in the error `not_positive_definite`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub minor: Option<usize>,
}

/// Something that went wrong, and was worked around.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// `device_lost`, `device_hung`, `out_of_memory`, `device_refused`, `fell_back` or `out_of_core`.
    pub code: String,
    /// The same for people.
    pub message: String,
}
