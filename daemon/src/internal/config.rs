//! The RON file that chooses devices and a strategy. Every field has a default.

use ron::extensions::Extensions;
use rowband_scheduler::internal::job::{Bands, Dealing, Options, Precision, Strategy, Tuning};
use rowband_scheduler::internal::report::Error;
use serde::Deserialize;
use serde::de::DeserializeOwned;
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
    pub band_height: Option<usize>,
    pub precision: Precision,
    pub experimental: Tuning,
}

/// One device to open.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeviceConfig {
    /// Its id, its UUID, or a part of its name.
    pub select: String,
    /// A cap on the memory that jobs may use there.
    pub memory_mib: Option<usize>,
    /// Whether to use its `f64`, if it has any.
    pub f64: bool,
    /// Whether to use its cooperative matrices, if it has any.
    pub tensor: bool,
}

impl Default for DeviceConfig {
    fn default() -> Self {
        Self { select: "vk0".into(), memory_mib: None, f64: true, tensor: true }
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

/// Reads a RON file in which `Some(...)` may be left out. An error names the line.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T, Error> {
    let text = std::fs::read_to_string(path)
        .map_err(|error| Error::bad_input(format!("cannot read {}: {error}", path.display())))?;
    let options = ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME);
    options.from_str(text.trim_start_matches('\u{feff}')).map_err(|error| {
        Error::bad_input(format!(
            "{}, line {}: {}",
            path.display(),
            error.span.end.line,
            error.code
        ))
    })
}
