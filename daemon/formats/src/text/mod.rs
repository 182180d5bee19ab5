//! Text in any common encoding: Matrix Market, tables, the sized form, meshes and molecules.
//!
//! The start of a file settles its dialect and its headings. One parser then reads the rows of
//! every form, in parallel. Lines are slices of the whole text, and get numbers only in a message.

mod dialect;
mod encoding;
mod headings;
mod lines;
mod market;
mod number;
mod obj;
mod pqr;
mod rows;
mod table;
mod words;
mod xyz;

pub(super) use encoding::Encoding;

use super::Reading;
use super::error::{Fault, Result, counted};
use super::options::Layout;
use lines::{Text, lines};
use rowband_core::internal::array::Array;

pub(super) fn plain(bytes: &[u8]) -> Result<String> {
    let decoded = encoding::decode(bytes)?;
    Ok(lines(Text::new(&decoded).rest).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n"))
}

pub(super) fn read(bytes: &[u8], extension: &str, reading: &mut Reading) -> Result<Array> {
    let decoded = encoding::decode(bytes)?;
    let whole = Text::new(&decoded);
    let text = match reading.options.skip_lines {
        0 => whole,
        count => {
            reading.notes.push(format!("skipped {} at the top", counted(count, "line")));
            lines(whole.rest).nth(count - 1).map_or(Text::new(&[]), |line| whole.after(line))
        }
    };
    if text.content().next().is_none() && market::find_banner(text).is_none() {
        return Err(Fault::invalid("there is no data in the file"));
    }
    match (market::find_banner(text), reading.options.layout) {
        (Some(banner), _) => market::read(text, banner, reading),
        (None, Some(Layout::Coordinate)) => market::read_without_banner(text, reading),
        (None, None) if extension == "mtx" => market::read_without_banner(text, reading),
        (None, None) if extension == "obj" => obj::read(text, reading),
        (None, None) if extension == "pqr" => pqr::read(text, reading),
        (None, None) if ["xyz", "extxyz"].contains(&extension) && xyz::has_frames(text) => {
            xyz::read(text, reading)
        }
        (None, _) => table::read(text, reading),
    }
}
