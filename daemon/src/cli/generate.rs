//! `rowband gen`.

use super::output::{Console, write_out};
use rowband_core::internal::array::Dtype;
use rowband_lab::generate::{Kind, Recipe};
use rowband_scheduler::report::{Error, Status};
use rowband_setup::config::file_error;
use rowband_setup::flags::one_of;
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
#[group(id = "gen")]
pub struct Arguments {
    kind: Kind,
    #[command(flatten)]
    recipe: Recipe,
    /// The type of the numbers
    #[arg(long, default_value = "f64", value_parser = one_of::<Dtype>(&["f32", "f64"]))]
    dtype: Dtype,
    /// The file to write, whose extension picks its format [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub fn run(arguments: &Arguments, console: &Console) -> Result<Status, Error> {
    arguments.output.iter().try_for_each(|path| console.check_output(path))?;
    let array = arguments.recipe.make(arguments.kind)?.with_precision(arguments.dtype);
    let is_lone_system = arguments.kind == Kind::System && arguments.recipe.count.is_none();
    match &arguments.output {
        Some(path)
            if is_lone_system && path.extension().is_some_and(|extension| extension == "txt") =>
        {
            rowband_formats::write_sized(path, &array).map_err(file_error)?;
        }
        Some(path) => rowband_formats::write(path, &array).map_err(file_error)?,
        None if console.is_json => {
            return Err(Error::bad_input("with --json, the numbers need a file: give -o"));
        }
        None => write_out(|out| rowband_formats::write_text(out, &array))?,
    }
    console
        .print(&json!({"status": Status::Ok, "shape": array.shape(), "dtype": array.dtype()}), "")
}
