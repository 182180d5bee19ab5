//! Arrays in files. A file is read as its author meant it, or refused with the place and the cause.
//!
//! The content decides how a file is read, and the extension how it is written. Every parser works
//! on bytes in memory, and checks a declared size against the limits before it allocates.

mod atomic;
mod binary;
mod buffer;
mod error;
mod limits;
mod options;
mod output;
mod picture;
mod source;
mod sparse;
mod text;
mod trajectory;

pub use atomic::{is_standard_output, write_atomically};
pub use error::{Cause, Error, Place};
pub use options::{Decimal, Delimiter, Layout, ReadOptions};
pub use output::{Format, write, write_sized, write_text};
pub use trajectory::Trajectory;

use bytes::Bytes;
use error::{Fault, Result};
use limits::Limits;
use rowband_core::internal::array::Array;
use source::{Content, Source};
use std::path::Path;

/// An array in C order, and what was skipped or assumed to get it.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The values.
    pub array: Array,
    /// Sentences for the user, each starting with the file's name.
    pub notes: Vec<String>,
    /// What the file says of an operation's parameters, such as the `box` of an XYZ file.
    pub settings: Vec<(&'static str, String)>,
}

/// Reads a file, a folder of frames, `FILE:NAME` for one array of an archive, or `-` for standard
/// input.
pub fn read(source: &str, options: &ReadOptions) -> Result<Loaded, Error> {
    if source != "-" && Path::new(source).is_dir() {
        return picture::read_folder(source, options);
    }
    let source = Source::locate(source);
    let bytes = source.load(Limits::new(options)).map_err(|fault| fault.in_file(&source))?;
    parse(&source, bytes, options)
}

/// Reads `bytes` as [`read`] would if they were the content of `source`.
pub fn read_bytes(source: &str, bytes: Bytes, options: &ReadOptions) -> Result<Loaded, Error> {
    parse(&Source::split(source), bytes, options)
}

/// A small file of any other text, in UTF-8 with LF for its line ends.
pub fn read_text(path: &Path) -> Result<String, Error> {
    let text = std::fs::read(path).map_err(Fault::from).and_then(|bytes| text::plain(&bytes));
    text.map_err(|fault| fault.in_file(path.display()))
}

/// What every parser is given beside the bytes.
struct Reading<'a> {
    options: &'a ReadOptions,
    limits: Limits,
    notes: Vec<String>,
    settings: Vec<(&'static str, String)>,
}

fn parse(source: &Source, bytes: Bytes, options: &ReadOptions) -> Result<Loaded, Error> {
    let mut reading =
        Reading { options, limits: Limits::new(options), notes: Vec::new(), settings: Vec::new() };
    let array = dispatch(source, bytes, &mut reading).map_err(|fault| fault.in_file(source))?;
    let notes = reading.notes.iter().map(|note| format!("{source}: {note}")).collect();
    Ok(Loaded { array, notes, settings: reading.settings })
}

fn dispatch(source: &Source, mut bytes: Bytes, reading: &mut Reading) -> Result<Array> {
    if Content::of(&bytes)? == Content::Gzip {
        bytes = source::gunzip(&bytes, reading.limits)?;
    }
    match (Content::of(&bytes)?, source.member) {
        (Content::Npz, member) => binary::npz::read(&bytes, member, reading),
        (Content::Mat, member) => binary::mat::read(&bytes, member, reading),
        (Content::Gzip, _) => Err(Fault::unsupported("gzipped twice; unpack it once")),
        (_, Some(_)) => Err(Fault::invalid("only .npz and .mat files hold named arrays")),
        (Content::Npy, None) => binary::npy::read(&bytes, reading),
        (Content::Picture(format), None) => picture::read(&bytes, format, reading),
        (Content::Text, None) => text::read(&bytes, &source.extension(), reading),
    }
}
