//! The record of what each device did when.

use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::time::Duration;

/// Where a job's time went.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Trace {
    /// The id of each of the engine's devices.
    pub devices: Vec<String>,
    /// Every list that ran.
    pub spans: Vec<Span>,
    /// If the job was profiled, each kernel's count of stretches between barriers, and their time.
    pub kernels: BTreeMap<String, (usize, Duration)>,
    /// The time that the job would take with its inputs on the devices already.
    pub resident: Duration,
}

impl Trace {
    /// The spans of one device's compute lane, in order.
    pub fn timeline(&self, device: usize) -> Vec<Span> {
        self.lane(device, false)
    }

    /// Those of either lane. A device's own clock may start a list before the host heard that the
    /// last had ended, so such a span is cut short.
    pub fn lane(&self, device: usize, is_transfer: bool) -> Vec<Span> {
        let is_there =
            |span: &Span| (span.device, span.is_on_transfer_lane) == (device, is_transfer);
        let mut spans: Vec<_> = self.spans.iter().copied().filter(is_there).collect();
        spans.sort_by_key(|span| span.end);
        let mut free = Duration::ZERO;
        for span in &mut spans {
            span.start = span.start.clamp(std::mem::replace(&mut free, span.end), span.end);
        }
        spans
    }
}

/// One list on one device. Times count from the job's start.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Span {
    pub device: usize,
    /// If so, it ran beside the device's other lists.
    #[serde(default)]
    pub is_on_transfer_lane: bool,
    pub phase: Phase,
    pub start: Duration,
    pub end: Duration,
    /// The arithmetic operations in it, plus its bytes of device memory moved.
    pub work: f64,
    #[serde(default)]
    pub label: Label,
    /// The list on another device whose data this one waited for.
    #[serde(default)]
    pub source: Option<Sent>,
}

impl Span {
    /// A few words for people, such as `factor band 3`.
    pub fn name(&self) -> String {
        let Label { step, band, frame } = self.label;
        let verb = match (step, self.phase) {
            (Some(Step::Publish), Phase::Download) => "send",
            (Some(Step::Publish), _) => "receive",
            (Some(Step::Equilibrate), _) => "equilibrate",
            (Some(Step::Factor), _) => "factor",
            (Some(Step::Update), _) => "update with",
            (Some(Step::Refine), _) => "refine",
            (None, Phase::Upload) => "upload",
            (None, Phase::Compute) => "compute",
            (None, Phase::Download) => "download",
        };
        let band = band.map(|band| format!(" band {band}")).unwrap_or_default();
        let of = if band.is_empty() { "" } else { " of" };
        let frame = frame.map(|frame| format!("{of} frame {frame}")).unwrap_or_default();
        format!("{verb}{band}{frame}")
    }
}

/// A list, by its device and the time at which it ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Sent {
    pub device: usize,
    pub end: Duration,
}

/// What some work is for. Bands and frames count from 0, and a run of frames goes by its first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Label {
    pub step: Option<Step>,
    pub band: Option<usize>,
    pub frame: Option<usize>,
}

/// A part of a solve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    /// Scaling A, and copying it to be factored.
    Equilibrate,
    /// Factoring a band.
    Factor,
    /// Sending that to the other devices.
    Publish,
    /// Applying it to bands below.
    Update,
    /// All that follows the last band: solves, residuals and the condition estimate.
    Refine,
}

/// What a list mostly did.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Phase {
    Upload,
    Compute,
    Download,
}
