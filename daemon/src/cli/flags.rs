//! The flags of every command that reads arrays.

use super::output::Console;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::operation::Parameters;
use rowband_formats::ReadOptions;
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
