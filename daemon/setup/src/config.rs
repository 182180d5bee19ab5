//! The RON file that chooses devices and a strategy. Every field has a default.
//!
//! Values are checked as they are parsed, so that an error can name their line.

use crate::limits::DaemonConfig;
use ron::extensions::Extensions;
use rowband_scheduler::devices::Mishap;
use rowband_scheduler::job::{Bands, Dealing, Options, Precision, Strategy, Tuning, band_height};
use rowband_scheduler::report::{Code, Error};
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
    pub strategy: Strategy,
    pub bands: Option<Bands>,
    pub dealing: Dealing,
    #[serde(deserialize_with = "band_height")]
    pub band_height: Option<usize>,
    pub precision: Precision,
    pub daemon: DaemonConfig,
    pub experimental: Tuning,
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
}

impl Default for Handicap {
    fn default() -> Self {
        Self { slowdown: 1.0, faults: Vec::new() }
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
    /// The options that it gives a job.
    pub fn options(&self) -> Options {
        let Self { strategy, bands, dealing, band_height, precision, ref experimental, .. } = *self;
        Options {
            strategy,
            bands,
            dealing,
            band_height,
            precision,
            experimental: experimental.clone(),
            ..Options::default()
        }
    }
}

/// A file that could not be read or written, as a command's error.
pub fn file_error(error: rowband_formats::Error) -> Error {
    if error.is_bad_input() { Error::bad_input(error) } else { Error::failed(Code::Io, error) }
}

/// Reads a RON file in which `Some(...)` may be left out. An error names and shows the line.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    // Pasted examples bring no-break spaces.
    parse(path, &rowband_formats::read_text(path).map_err(file_error)?.replace('\u{a0}', " "))
}

fn parse<T: DeserializeOwned>(path: &Path, text: &str) -> Result<T, Error> {
    let options = ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME);
    options.from_str(text).map_err(|error| {
        let line = error.span.end.line;
        let hint = match error.code {
            ron::Error::ExpectedIdentifier => "; names such as sfr go without quotes",
            ron::Error::ExpectedString => "; text goes in double quotes",
            ron::Error::ExpectedInteger | ron::Error::IntegerOutOfBounds => {
                "; this takes a whole number, not below 0"
            }
            ron::Error::ExpectedBoolean => "; this takes true or false",
            ron::Error::ExpectedNamedStructLike(_) => {
                "; fields go in parentheses, as in (name: value)"
            }
            _ => "",
        };
        let shown = text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
        let shown: String = shown.chars().filter(|letter| !letter.is_control()).take(100).collect();
        let message = format!("{}, line {line}: {}{hint}\n    {shown}", path.display(), error.code);
        Error::bad_input(message.trim_end())
    })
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
