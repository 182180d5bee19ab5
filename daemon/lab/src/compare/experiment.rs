//! The RON file that says what to compare. Every field has a default.

use rowband_client::message::JobSpec;
use rowband_core::internal::device::{DeviceInfo, DeviceKind, Rates};
use rowband_scheduler::calibration::{Calibration, Simulated};
use rowband_scheduler::report::Error;
use rowband_scheduler::routines::{self, ROUTINES};
use rowband_setup::config::{self, Config, DeviceConfig, slowdown, within};
use rowband_setup::machine::Machine;
use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use std::collections::BTreeMap;
use std::path::Path;

/// One operation, at each size, on each set of devices, under each strategy.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Experiment {
    /// The page's heading.
    pub title: String,
    /// A name from the table of routines.
    #[serde(deserialize_with = "operation")]
    pub operation: String,
    /// Laid over those of the operation's example.
    pub parameters: BTreeMap<String, String>,
    /// A solve's orders, or the sizes of the operation's example.
    #[serde(deserialize_with = "sizes")]
    pub sizes: Vec<usize>,
    /// Makes a solve a batch of so many.
    #[serde(deserialize_with = "count")]
    pub count: Option<usize>,
    /// The most timed runs of a case, after one that warms up.
    #[serde(deserialize_with = "runs")]
    pub runs: usize,
    /// Whether to put the simulator's prediction beside each measurement.
    pub predict: bool,
    /// The first is the one that speed-ups refer to.
    #[serde(deserialize_with = "sets")]
    pub sets: Vec<Set>,
    /// Configs with no devices.
    #[serde(deserialize_with = "strategies")]
    pub strategies: Vec<Config>,
}

impl Default for Experiment {
    fn default() -> Self {
        Self {
            title: String::new(),
            operation: JobSpec::default().operation,
            parameters: BTreeMap::new(),
            sizes: vec![1024],
            count: None,
            runs: 3,
            predict: false,
            sets: vec![Set::default()],
            strategies: vec![Config::default()],
        }
    }
}

impl Experiment {
    /// Reads and checks a file, without looking for its devices.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let experiment: Self = config::read(path)?;
        let refuse = |why: String| Err(Error::bad_input(format!("{}: {why}", path.display())));
        let routine = routines::find(&experiment.operation)?;
        if experiment.count.is_some() && !routine.is_dense() {
            return refuse(format!("{} takes no batch, and so no `count`", routine.name));
        }
        let known: Vec<_> = routine.parameters.iter().map(|known| known.name).collect();
        match experiment.parameters.keys().find(|name| !known.contains(&name.as_str())) {
            Some(name) => refuse(format!(
                "{} has no parameter {name:?}, only {known:?}",
                experiment.operation
            )),
            None => Ok(experiment),
        }
    }
}

/// Devices that work together: all real, or all simulated. With neither, the automatic ones.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Set {
    /// By default, made from its devices.
    pub name: String,
    /// Real devices.
    pub devices: Vec<DeviceConfig>,
    /// Simulated ones.
    pub simulated: Vec<Imagined>,
    /// What the simulated devices' transfers cannot exceed together.
    #[serde(deserialize_with = "rate")]
    pub shared_link_gbs: Option<f64>,
    /// In place of the experiment's.
    #[serde(deserialize_with = "strategies")]
    pub strategies: Vec<Config>,
}

/// Some simulated devices of one kind. What is not given comes from `like`, or is a typical GPU's.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Imagined {
    /// A device of this machine, or a `.ron` file from `rowband calibrate`.
    pub like: Option<String>,
    #[serde(deserialize_with = "copies")]
    pub count: usize,
    #[serde(deserialize_with = "config::memory")]
    pub memory_mib: Option<usize>,
    #[serde(deserialize_with = "rate")]
    pub f32_tflops: Option<f64>,
    #[serde(deserialize_with = "rate")]
    pub f64_tflops: Option<f64>,
    #[serde(deserialize_with = "rate")]
    pub split_tflops: Option<f64>,
    #[serde(deserialize_with = "rate")]
    pub memory_gbs: Option<f64>,
    #[serde(deserialize_with = "rate")]
    pub link_gbs: Option<f64>,
    #[serde(deserialize_with = "slowdown")]
    pub slowdown: f64,
}

impl Default for Imagined {
    fn default() -> Self {
        Self {
            like: None,
            count: 1,
            memory_mib: None,
            f32_tflops: None,
            f64_tflops: None,
            split_tflops: None,
            memory_gbs: None,
            link_gbs: None,
            slowdown: 1.0,
        }
    }
}

impl Imagined {
    /// One of them. A file's path counts from `folder`.
    pub fn simulate(&self, machine: &Machine, folder: &Path) -> Result<Simulated, Error> {
        let mut calibration = match &self.like {
            None => typical_gpu().into(),
            Some(file) if file.ends_with(".ron") => read_calibration(&folder.join(file))?,
            Some(device) => machine.calibration(&DeviceConfig::plain(device))?,
        };
        let info = &mut calibration.info;
        info.memory = self.memory_mib.map_or(info.memory, |mebibytes| mebibytes << 20);
        let rates = &mut info.rates;
        if let Some(link) = self.link_gbs {
            rates.link = link * 1e9;
            rates.download = link * 1e9;
        }
        let given = [self.f32_tflops, self.f64_tflops, self.split_tflops, self.memory_gbs];
        if given.iter().any(Option::is_some) {
            // A rate that is not given keeps its proportion to that of `f32`.
            let scale = self.f32_tflops.map_or(1.0, |single| single * 1e12 / rates.single);
            rates.single *= scale;
            rates.plain *= scale;
            rates.double = self.f64_tflops.map_or(rates.double * scale, |rate| rate * 1e12);
            rates.split = self.split_tflops.map_or(rates.split * scale, |rate| rate * 1e12);
            rates.memory = self.memory_gbs.map_or(rates.memory, |rate| rate * 1e9);
            info.tensor_tile = info.tensor_tile.or(self.split_tflops.map(|_| 16));
            calibration.kernels.clear();
        }
        Ok(Simulated { calibration, slowdown: self.slowdown })
    }
}

fn typical_gpu() -> DeviceInfo {
    DeviceInfo {
        id: "sim".into(),
        name: "GPU".into(),
        kind: DeviceKind::Gpu,
        memory: 16 << 30,
        largest_buffer: 4 << 30,
        has_f64: true,
        tensor_tile: None,
        integer_depth: None,
        rates: Rates::typical(DeviceKind::Gpu),
    }
}

fn read_calibration(path: &Path) -> Result<Calibration, Error> {
    Some(config::read(path)?).filter(Calibration::is_sound).ok_or_else(|| {
        Error::bad_input(format!("{} has a figure that no device could have", path.display()))
    })
}

fn operation<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    let name = String::deserialize(from)?;
    let names: Vec<_> = ROUTINES.iter().map(|known| known.name).collect();
    match names.contains(&name.as_str()) {
        true => Ok(name),
        false => Err(D::Error::custom(format!(
            "the operation is one of {}, not {name:?}",
            names.join(", ")
        ))),
    }
}

fn sizes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<usize>, D::Error> {
    let sizes = filled::<_, D>(Vec::deserialize(from)?, "sizes")?;
    sizes.into_iter().map(|size| within("a size", size, 1..=1 << 30)).collect()
}

fn count<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    Option::deserialize(from)?.map(|count| within("count", count, 1..=1 << 30)).transpose()
}

fn runs<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    within("runs", usize::deserialize(from)?, 1..=1000)
}

fn copies<'de, D: Deserializer<'de>>(from: D) -> Result<usize, D::Error> {
    within("count", usize::deserialize(from)?, 1..=64)
}

fn rate<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    Option::deserialize(from)?.map(|rate| within("a rate", rate, 1e-6..=1e6)).transpose()
}

fn sets<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Set>, D::Error> {
    let sets = filled::<Set, D>(Vec::deserialize(from)?, "sets")?;
    let is_mixed = |set: &Set| match set.simulated[..] {
        [] => set.shared_link_gbs.is_some(),
        _ => !set.devices.is_empty(),
    };
    match sets.iter().position(is_mixed) {
        None => Ok(sets),
        Some(index) => Err(D::Error::custom(format!(
            "set {} may have `devices`, or `simulated` with `shared_link_gbs`, but no mixture",
            index + 1
        ))),
    }
}

fn strategies<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Config>, D::Error> {
    let strategies = filled::<Config, D>(Vec::deserialize(from)?, "strategies")?;
    match strategies.iter().all(|strategy| strategy.devices.is_empty()) {
        true => Ok(strategies),
        false => Err(D::Error::custom("devices belong in `sets`, not in `strategies`")),
    }
}

fn filled<'de, T, D: Deserializer<'de>>(list: Vec<T>, name: &str) -> Result<Vec<T>, D::Error> {
    if list.is_empty() {
        Err(D::Error::custom(format!("`{name}` needs at least one entry")))
    } else {
        Ok(list)
    }
}
