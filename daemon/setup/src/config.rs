//! The RON file that chooses devices and a strategy. Every field has a default.
//!
//! An error names its line, whether it shows as a value is parsed or only beside others.

use crate::document::Document;
pub use crate::document::file_error;
use crate::limits::DaemonConfig;
use rowband_scheduler::devices::Mishap;
use rowband_scheduler::job::{
    Bands, Dealing, Options, Precision, Strategy, Tail, Tuning, band_height,
};
use rowband_scheduler::report::Error;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::path::Path;

/// A whole config file. The fields that it shares with [`Options`] mean the same.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Config {
    /// None means the CPU and every GPU that this process is meant to use.
    pub devices: Vec<DeviceConfig>,
    pub name: Option<String>,
    pub strategy: Strategy,
    pub bands: Option<Bands>,
    pub dealing: Dealing,
    #[serde(deserialize_with = "band_height")]
    pub band_height: Option<usize>,
    pub weights: Option<Vec<f64>>,
    pub pattern: Option<Vec<usize>>,
    pub tail: Option<Tail>,
    pub teams: Option<usize>,
    pub look_ahead: Option<usize>,
    pub precision: Precision,
    pub daemon: DaemonConfig,
    pub experimental: Tuning,
    #[serde(skip)]
    pub source: Document,
}

/// One device to open.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceConfig {
    /// Its id, its UUID, or a part of its name.
    #[serde(deserialize_with = "select")]
    pub select: String,
    /// A cap on the memory that jobs may use there.
    #[serde(deserialize_with = "memory")]
    pub memory_mib: Option<usize>,
    /// Whether to use its `f64`, if it has any.
    pub f64: bool,
    /// Whether to use its cooperative matrices, if it has any.
    pub tensor: bool,
    /// Settings that may change in any release.
    pub experimental: Handicap,
}

/// Ways to make a device worse than it is.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Handicap {
    /// How many times as long each list takes.
    #[serde(deserialize_with = "slowdown")]
    pub slowdown: f64,
    /// Each mishap, after so many lists.
    pub faults: Vec<(usize, Mishap)>,
    /// How long after each opening it vanishes.
    pub lifetime_ms: Option<u32>,
}

impl Default for Handicap {
    fn default() -> Self {
        Self { slowdown: 1.0, faults: Vec::new(), lifetime_ms: None }
    }
}

impl Default for DeviceConfig {
    fn default() -> Self {
        Self {
            select: "vk0".into(),
            memory_mib: None,
            f64: true,
            tensor: true,
            experimental: Handicap::default(),
        }
    }
}

impl DeviceConfig {
    /// A device with nothing switched off.
    pub fn plain(select: &str) -> Self {
        Self { select: select.into(), ..Self::default() }
    }
}

impl Config {
    /// Reads a file. Its fields are not yet [checked](Self::check) against each other.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let source = Document::read(path)?;
        Ok(Self { source: source.clone(), ..source.parse()? })
    }

    /// Refuses fields that contradict each other, or the devices.
    pub fn check(&self) -> Result<(), Error> {
        let devices = Some(self.devices.len()).filter(|&count| count > 0);
        self.options().check(devices).map_err(|error| self.blame(error))
    }

    /// Gives an error the line of the field at fault, if that is in the file.
    pub fn blame(&self, error: Error) -> Error {
        self.source.blame(error, &[""])
    }

    /// The options that it gives a job.
    pub fn options(&self) -> Options {
        Options {
            name: self.name.clone(),
            strategy: self.strategy,
            bands: self.bands,
            dealing: self.dealing,
            band_height: self.band_height,
            weights: self.weights.clone(),
            pattern: self.pattern.clone(),
            tail: self.tail,
            teams: self.teams,
            look_ahead: self.look_ahead,
            precision: self.precision,
            experimental: self.experimental.clone(),
            ..Options::default()
        }
    }
}

/// Reads a RON file. An error names and shows the line.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    Document::read(path)?.parse()
}

/// `value`, if it is `allowed`.
pub fn within<T: PartialOrd + Display, E: de::Error>(
    name: &str,
    value: T,
    allowed: RangeInclusive<T>,
) -> Result<T, E> {
    match allowed.contains(&value) {
        true => Ok(value),
        false => Err(E::custom(format!(
            "{name} is from {} to {}, not {value}",
            allowed.start(),
            allowed.end()
        ))),
    }
}

fn select<'de, D: Deserializer<'de>>(from: D) -> Result<String, D::Error> {
    match String::deserialize(from)?.trim() {
        "" => Err(de::Error::custom(
            "select is an id such as vk0 or cpu, a UUID or a part of a name, not empty",
        )),
        select => Ok(select.into()),
    }
}

/// Parses and checks [`DeviceConfig::memory_mib`].
pub fn memory<'de, D: Deserializer<'de>>(from: D) -> Result<Option<usize>, D::Error> {
    Option::deserialize(from)?.map(|cap| within("memory_mib", cap, 1..=1 << 30)).transpose()
}

/// Parses and checks [`Handicap::slowdown`].
pub fn slowdown<'de, D: Deserializer<'de>>(from: D) -> Result<f64, D::Error> {
    within("slowdown", f64::deserialize(from)?, 1.0..=1000.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_config_means_the_same_however_it_was_saved() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = "// caf\u{e9}\n(band_height:\u{a0}64)\n";
        for bytes in [
            format!("\u{feff}{}", text.replace('\n', "\r\n")).into_bytes(),
            text.replace('\n', "\r").into_bytes(),
            format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
            b"// caf\xe9\n(band_height: 64)".to_vec(),
        ] {
            std::fs::write(&file, bytes).unwrap();
            assert_eq!(read::<Config>(file.path()).unwrap().band_height, Some(64));
        }
    }
}
