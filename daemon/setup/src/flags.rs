//! The flags that choose devices and a strategy, for every command that has work to run.

use crate::config::{Config, DeviceConfig};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rowband_scheduler::job::{Precision, Strategy};
use rowband_scheduler::report::Error;
use serde::de::{DeserializeOwned, IntoDeserializer, value};
use std::path::PathBuf;

/// Parses one of `names`, which are spelt as in configs and reports.
pub fn one_of<T: DeserializeOwned + Clone + Send + Sync + 'static>(
    names: &'static [&'static str],
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(names)
        .try_map(|name| T::deserialize(IntoDeserializer::<value::Error>::into_deserializer(name)))
}

/// Where and how work runs.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Devices and strategy")]
pub struct Setup {
    /// `auto`, or ids such as vk0,vk1,cpu; an id given twice is opened twice
    #[arg(long, env = "ROWBAND_DEVICES", value_name = "LIST", value_delimiter = ',')]
    pub devices: Vec<String>,
    /// How work is split over devices [default: auto]
    #[arg(long, value_name = "NAME", value_parser = one_of::<Strategy>(&["auto", "single", "sfr", "afr", "samples"]))]
    pub strategy: Option<Strategy>,
    /// The first factors that a solve tries; checks and fall-backs always apply [default: auto]
    #[arg(long, value_name = "P", value_parser = one_of::<Precision>(&["auto", "mixed", "f32", "f64"]))]
    pub precision: Option<Precision>,
    /// A RON file of settings, which flags override
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Setup {
    /// The config file, with the flags laid over it.
    pub fn config(&self) -> Result<Config, Error> {
        let mut config = self.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
        let ids: Vec<_> =
            self.devices.iter().map(|id| id.trim()).filter(|id| !id.is_empty()).collect();
        // A device that the file describes too keeps its caps.
        let described =
            |id: &str| config.devices.iter().find(|device| device.select == id).cloned();
        match ids[..] {
            [] => {}
            ["auto"] => config.devices.clear(),
            _ => {
                config.devices = ids
                    .iter()
                    .map(|id| described(id).unwrap_or_else(|| DeviceConfig::plain(id)))
                    .collect()
            }
        }
        config.strategy = self.strategy.unwrap_or(config.strategy);
        config.precision = self.precision.unwrap_or(config.precision);
        config.check().and(Ok(config))
    }
}
