//! What is asked of the engine.

mod check;

use rowband_core::internal::array::Array;
use rowband_core::internal::kernels::{exchange::MOST_PIVOTS, pivot_round::STRIP};
use rowband_core::internal::operation::Parameters;
use serde::{Deserialize, Deserializer, Serialize, de};

/// An operation and its arguments.
#[derive(Clone, Debug)]
pub struct Job {
    /// A name from the table of routines.
    pub operation: String,
    /// The operation's own settings.
    pub parameters: Parameters,
    /// Its arrays.
    pub inputs: Vec<Array>,
    /// How to run it.
    pub options: Options,
}

impl Job {
    /// The name of the solver.
    pub const SOLVE: &str = "solve";

    /// Solves A X = B. A is n x n or count x n x n; B has as many dimensions, or one fewer.
    pub fn solve(a: Array, b: Array, options: Options) -> Self {
        Self {
            operation: Self::SOLVE.into(),
            parameters: Parameters::default(),
            inputs: vec![a, b],
            options,
        }
    }
}

/// How to run a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Ids that narrow the engine's devices. None means all.
    pub devices: Vec<String>,
    /// What reports call this strategy.
    pub name: Option<String>,
    /// How work is split.
    pub strategy: Strategy,
    /// How split-frame cuts its bands. By default a solve interleaves them and the rest adapt.
    pub bands: Option<Bands>,
    /// How alternate-frame deals its frames.
    pub dealing: Dealing,
    /// Rows in a band, where the strategy does not decide that.
    #[serde(deserialize_with = "band_height")]
    pub band_height: Option<usize>,
    /// Each device's share, in place of its rate.
    pub weights: Option<Vec<f64>>,
    /// The device of each band or frame, over and over.
    pub pattern: Option<Vec<usize>>,
    /// The device of the last bands or frames.
    pub tail: Option<Tail>,
    /// How many teams take frames in turn. Each splits its frame.
    pub teams: Option<usize>,
    /// The bands that a solve factors before it applies an earlier one to all the rest.
    pub look_ahead: Option<usize>,
    /// The first factors that a solve tries.
    pub precision: Precision,
    /// A device serves no job while one with a higher priority is using it.
    pub priority: i32,
    /// The seconds after which the job is stopped, from its start.
    #[serde(deserialize_with = "time_limit")]
    pub time_limit: Option<f64>,
    /// Whose it is.
    #[serde(skip)]
    pub owner: Owner,
    /// The most bytes that an operation's results may take. A small input can ask for any size.
    #[serde(skip)]
    pub result_quota: Option<usize>,
    /// Bytes on a device, in whose start the result may be left.
    #[serde(skip)]
    pub landing: Option<Array>,
    /// Settings that may change in any release.
    pub experimental: Tuning,
}

impl Options {
    /// The strategy that is asked for. To say which device gets what is to ask for the `split`.
    pub fn strategy_or(&self, split: Strategy) -> Strategy {
        match self.strategy {
            _ if self.teams.is_some() => split,
            Strategy::Auto if self.assigning_field().is_some() => split,
            strategy => strategy,
        }
    }
}

/// A job's id and its user's. Users get equal shares of each device's time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Owner {
    pub job: u64,
    pub user: u32,
}

/// The last so many bands or frames, and the place of their device among the job's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Tail {
    pub bands: usize,
    pub device: usize,
}

/// How work is split over devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strategy {
    /// Whatever should be fastest.
    #[default]
    Auto,
    /// One device does it all.
    Single,
    /// Split-frame: one job is cut into bands of rows.
    Sfr,
    /// Alternate-frame: whole systems or frames are dealt out.
    Afr,
    /// Split-samples: each device takes other sample positions.
    Samples,
}

/// How split-frame cuts its bands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Bands {
    /// One band for each device, all of a size.
    Equal,
    /// One band for each device, sized by its rate.
    Weighted,
    /// Bands sized by the time that earlier ones took.
    Adaptive,
    /// Thin bands that go round the devices.
    Interleaved,
}

/// How alternate-frame deals its frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Dealing {
    /// In turn.
    RoundRobin,
    /// To whichever device has room for more.
    #[default]
    FirstFree,
}

/// The first factors that a solve tries. Refinement, checks and fall-backs always apply.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Precision {
    /// The fastest.
    #[default]
    Auto,
    /// `f32`, with products in split `f16` where a device has cooperative matrices.
    Mixed,
    /// Plain `f32`.
    F32,
    /// `f64`.
    F64,
}

/// Settings that may change in any release.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tuning {
    /// Candidates in a group of the pivot tournament: 128, 256 or 512.
    #[serde(deserialize_with = "pivot_group")]
    pub pivot_group: Option<usize>,
    /// Whether to time every kernel.
    pub profile: bool,
    /// Whether a solve waits for all of A, so that its resident time is measured apart from the upload.
    pub upload_first: bool,
}

fn pivot_group<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    match Option::deserialize(from)? {
        group @ (None | Some(128 | 256 | 512)) => Ok(group),
        Some(other) => {
            Err(de::Error::custom(format!("pivot_group is 128, 256 or 512, not {other}")))
        }
    }
}

/// `seconds`, if they can be a time limit.
pub fn check_time_limit(seconds: f64) -> Result<f64, String> {
    let why = || format!("a time limit is over 0 and at most 1e9 seconds, not {seconds}");
    (0.0 < seconds && seconds <= 1e9).then_some(seconds).ok_or_else(why)
}

/// Parses and checks [`Options::time_limit`].
pub fn time_limit<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    Option::deserialize(from)?.map(check_time_limit).transpose().map_err(de::Error::custom)
}

/// Parses and checks [`Options::band_height`].
pub fn band_height<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    match Option::<usize>::deserialize(from)? {
        Some(height) if height == 0 || height > MOST_PIVOTS || height % STRIP != 0 => {
            Err(de::Error::custom(format!(
                "band_height is a multiple of {STRIP} from {STRIP} to {MOST_PIVOTS}, not {height}"
            )))
        }
        height => Ok(height),
    }
}
