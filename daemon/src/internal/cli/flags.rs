//! The flags that several commands share.

use super::output::Console;
use crate::internal::config::{self, Config, DeviceConfig};
use crate::internal::report::file_error;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::operation::Parameters;
use rowband_formats::ReadOptions;
use rowband_scheduler::host::usable_memory;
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
        let mut config: Config =
            self.config.as_deref().map(config::read).transpose()?.unwrap_or_default();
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
        Ok(config)
    }
}

/// How input is read.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// Convert the input first; the answer has the input's type
    #[arg(long, value_parser = one_of::<Dtype>(&["f32", "f64"]))]
    pub dtype: Option<Dtype>,
    #[command(flatten)]
    pub options: ReadOptions,
}

impl Input {
    /// Reads an array, and mentions whatever was skipped.
    pub fn read(&self, source: &str, console: &Console) -> Result<Array, Error> {
        self.read_for(source, &mut Parameters::default(), console)
    }

    /// The same for an operation, which gains the parameters that the file gives and no flag does.
    pub fn read_for(
        &self,
        source: &str,
        parameters: &mut Parameters,
        console: &Console,
    ) -> Result<Array, Error> {
        let options = ReadOptions { memory: Some(usable_memory()), ..self.options.clone() };
        let loaded = rowband_formats::read(source, &options).map_err(file_error)?;
        for (name, value) in loaded.settings {
            parameters.0.entry(name.into()).or_insert(value);
        }
        loaded.notes.iter().for_each(|note| console.note(note));
        Ok(match self.dtype {
            Some(part) => loaded.array.with_precision(part),
            None => loaded.array,
        })
    }
}
