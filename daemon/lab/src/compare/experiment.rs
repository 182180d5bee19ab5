//! The RON file that says what to compare. Every field has a default.

use crate::generate::Kind;
use clap::ValueEnum;
use ron::value::RawValue;
use rowband_client::message::JobSpec;
use rowband_core::internal::device::{DeviceInfo, DeviceKind, Rates};
use rowband_scheduler::calibration::{Calibration, Simulated};
use rowband_scheduler::report::Error;
use rowband_scheduler::routines::ROUTINES;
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
    /// The user's files, in place of seeded inputs.
    #[serde(deserialize_with = "inputs")]
    pub inputs: Vec<String>,
    /// A solve's orders, or the sizes of the operation's example.
    #[serde(deserialize_with = "sizes")]
    pub sizes: Vec<usize>,
    /// Makes a solve a batch of so many.
    #[serde(deserialize_with = "count")]
    pub count: Option<usize>,
    /// A solve's right-hand sides.
    #[serde(deserialize_with = "sides")]
    pub sides: Option<usize>,
    /// A solve's matrix.
    #[serde(deserialize_with = "kind")]
    pub kind: Option<Kind>,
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
    /// The values to try for some of their fields.
    pub sweep: BTreeMap<String, Vec<Box<RawValue>>>,
}

impl Default for Experiment {
    fn default() -> Self {
        Self {
            title: String::new(),
            operation: JobSpec::default().operation,
            parameters: BTreeMap::new(),
            inputs: Vec::new(),
            sizes: Vec::new(),
            count: None,
            sides: None,
            kind: None,
            runs: 3,
            predict: false,
            sets: vec![Set::default()],
            strategies: vec![Config::default()],
            sweep: BTreeMap::new(),
        }
    }
}

impl Experiment {
    pub fn strategies_of<'a>(&'a self, set: &'a Set) -> &'a [Config] {
        if set.strategies.is_empty() { &self.strategies } else { &set.strategies }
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

impl Set {
    /// Its real devices: those that it names, or else the automatic ones. A simulated set has none.
    pub fn real_devices(&self, machine: &Machine) -> Vec<DeviceConfig> {
        if self.device_count().is_some() { self.devices.clone() } else { machine.automatic() }
    }

    /// Unless they are the automatic ones.
    pub fn device_count(&self) -> Option<usize> {
        let simulated: usize = self.simulated.iter().map(|kind| kind.count).sum();
        Some(self.devices.len() + simulated).filter(|&count| count > 0)
    }
}

/// Some simulated devices of one kind. What is not given comes from `like`, or is a typical GPU's.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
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

fn sides<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    Option::deserialize(from)?.map(|sides| within("sides", sides, 1..=1 << 20)).transpose()
}

fn inputs<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    filled::<_, D>(Vec::deserialize(from)?, "inputs")
}

fn kind<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Kind>, D::Error> {
    let Some(name) = Option::<String>::deserialize(from)? else { return Ok(None) };
    let is_square = |kind: &Kind| !matches!(kind, Kind::System | Kind::Vector);
    Kind::from_str(&name, false).ok().filter(is_square).map(Some).ok_or_else(|| {
        let square = Kind::value_variants().iter().filter(|kind| is_square(kind));
        let names = square.filter_map(|kind| Some(kind.to_possible_value()?.get_name().to_owned()));
        D::Error::custom(format!(
            "the kind is one of {}, not {name:?}",
            Vec::from_iter(names).join(", ")
        ))
    })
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
