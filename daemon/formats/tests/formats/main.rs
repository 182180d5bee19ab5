//! Reading and writing files, through the interface that the commands use.

mod binary;
mod build;
mod market;
mod output;
mod programs;
mod properties;
mod samples;
mod shapes;
mod systems;
mod tables;

use clap::Parser;
use rowband_core::internal::array::Array;
use rowband_formats::{self as formats, Error, Loaded, ReadOptions};

#[derive(Parser)]
struct Command {
    #[command(flatten)]
    options: ReadOptions,
}

fn options(flags: &str) -> ReadOptions {
    Command::parse_from(["rowband"].into_iter().chain(flags.split_whitespace())).options
}

/// Reads `content` as the file that `arguments` names before any flags.
fn read(arguments: &str, content: impl AsRef<[u8]>) -> Result<Loaded, Error> {
    let (source, flags) = arguments.split_once(' ').unwrap_or((arguments, ""));
    formats::read_bytes(source, content.as_ref().to_vec().into(), &options(flags))
}

#[track_caller]
fn load(arguments: &str, content: impl AsRef<[u8]>) -> Loaded {
    let text = String::from_utf8_lossy(content.as_ref());
    read(arguments, &content).unwrap_or_else(|error| panic!("{text:?} gave: {error}"))
}

#[track_caller]
fn assert_refused(arguments: &str, content: impl AsRef<[u8]>, expected: &str) {
    let text = String::from_utf8_lossy(content.as_ref());
    match read(arguments, &content) {
        Ok(loaded) => panic!("{text:?} gave {:?}", loaded.array.to_f64()),
        Err(error) => {
            assert!(error.to_string().contains(expected), "{text:?} gave: {error}");
            assert!(error.is_bad_input());
        }
    }
}

fn matrix<const COLUMNS: usize>(rows: &[[f64; COLUMNS]]) -> Array {
    Array::new(&[rows.len(), COLUMNS], rows.concat())
}

/// `|` is a line break, and `MM` starts a Matrix Market banner.
fn lines(text: &str) -> String {
    text.replace('|', "\n").replace("MM", "%%MatrixMarket matrix")
}
