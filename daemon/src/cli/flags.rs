//! The flags of every command that reads arrays.

use super::output::Console;
use rowband_core::internal::array::{Array, Dtype};
use rowband_formats::{Expected, Loaded, ReadOptions};
use rowband_scheduler::host::usable_memory;
use rowband_scheduler::report::Error;
use rowband_setup::config::file_error;
use rowband_setup::flags::one_of;

/// How input is read.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Input {
    /// Convert the input first; the answer has the input's type
    #[arg(long, value_parser = one_of::<Dtype>(&["f32", "f64"]))]
    pub dtype: Option<Dtype>,
    #[command(flatten)]
    options: ReadOptions,
}

impl Input {
    /// The flags, for a caller that wants a matrix as `expected`.
    pub fn options(&self, expected: Expected) -> ReadOptions {
        ReadOptions { memory: Some(usable_memory()), expected, ..self.options.clone() }
    }

    /// The array in the type that was asked for. Mentions whatever was skipped or is in doubt.
    pub fn accept(&self, loaded: &Loaded, console: &Console) -> Array {
        loaded.notes.iter().for_each(|note| console.note(note));
        loaded.warnings.iter().for_each(|warning| console.warn(warning));
        self.dtype.map_or(loaded.array.clone(), |part| loaded.array.with_precision(part))
    }

    /// Loads and accepts.
    pub fn read(&self, source: &str, console: &Console) -> Result<Array, Error> {
        Ok(self.accept(&self.load(source)?, console))
    }

    /// A file that may have any shape.
    pub fn load(&self, source: &str) -> Result<Loaded, Error> {
        rowband_formats::read(source, &self.options(Expected::Anything)).map_err(file_error)
    }
}
