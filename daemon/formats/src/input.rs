//! From a source's name to the parser of its content.

use crate::binary::{mat, npy, npz};
use crate::error::{Error, Fault, Result};
use crate::limits::Limits;
use crate::options::{BatchAxis, ReadOptions};
use crate::order::last_axis_first;
use crate::reading::{Loaded, Reading};
use crate::source::{Content, Source, gunzip};
use crate::{picture, text};
use bytes::Bytes;
use rowband_core::internal::array::Array;
use std::path::Path;

/// Reads a file, a folder of frames, `FILE:NAME` for one array of an archive, or `-` for standard
/// input.
pub fn read(source: &str, options: &ReadOptions) -> Result<Loaded, Error> {
    if source != "-" && Path::new(source).is_dir() {
        return picture::read_folder(source, Reading::new(options), |file| read(file, options));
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

fn parse(source: &Source, bytes: Bytes, options: &ReadOptions) -> Result<Loaded, Error> {
    let mut reading = Reading::new(options);
    let array = dispatch(source, bytes, &mut reading).map_err(|fault| fault.in_file(source))?;
    Ok(reading.finish(source, array))
}

fn dispatch(source: &Source, mut bytes: Bytes, reading: &mut Reading) -> Result<Array> {
    if Content::of(&bytes)? == Content::Gzip {
        bytes = gunzip(&bytes, reading.limits)?;
    }
    let array = match (Content::of(&bytes)?, source.member) {
        (Content::Npz, member) => npz::read(&bytes, member, reading),
        (Content::Mat, member) => mat::read(&bytes, member, reading),
        (Content::Text, member) => text::read(&bytes, &source.extension(), member, reading),
        (Content::Gzip, _) => Err(Fault::unsupported("gzipped twice; unpack it once")),
        (_, Some(_)) => Err(Fault::no_members()),
        (Content::Npy, None) => npy::read(&bytes, reading),
        (Content::Picture(format), None) => return picture::read(&bytes, format, reading),
    }?;
    match (array.shape().len(), reading.options.batch_axis) {
        (3.., Some(BatchAxis::Last)) => return last_axis_first(&array),
        (3.., None) if reading.is_matlab => reading.warnings.push(
            "the first axis is taken to count the members; for MATLAB's pages use --batch-axis last"
                .into(),
        ),
        _ => {}
    }
    Ok(array)
}
