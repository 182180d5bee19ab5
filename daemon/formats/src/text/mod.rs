//! Text in any common encoding: tables, the matrix files of other programs, meshes and molecules.
//!
//! The start of a file settles its dialect and its headings. One parser then reads the rows of
//! every form, in parallel. Lines are slices of the whole text, and get numbers only in a message.

mod advice;
mod armadillo;
mod cells;
mod dialect;
mod display;
mod encoding;
mod headings;
mod lines;
mod market;
mod number;
mod obj;
mod octave;
mod pqr;
mod rows;
mod table;
mod words;
mod xyz;

pub(crate) use advice::R_DATA;
pub(crate) use encoding::Encoding;

use crate::error::{Fault, Result, counted};
use crate::options::Layout;
use crate::reading::Reading;
use lines::{Text, lines};
use rowband_core::internal::array::Array;

pub(crate) fn plain(bytes: &[u8]) -> Result<String> {
    let decoded = encoding::decode(bytes)?;
    Ok(lines(Text::new(&decoded).rest).map(String::from_utf8_lossy).collect::<Vec<_>>().join("\n"))
}

pub(crate) fn read(
    bytes: &[u8],
    extension: &str,
    member: Option<&str>,
    reading: &mut Reading,
) -> Result<Array> {
    let decoded = encoding::decode(bytes)?;
    let mut text = Text::new(&decoded);
    advice::refuse_foreign(text)?;
    if let skipped @ 1.. = reading.options.skip_lines {
        reading.notes.push(format!("skipped {} at the top", counted(skipped, "line")));
        if lines(text.rest).take(skipped).any(|line| display::factor(line).is_some()) {
            reading.warnings.push("--skip-lines dropped the common factor of the values".into());
        }
        text = lines(text.rest).nth(skipped - 1).map_or(Text::new(&[]), |line| text.after(line));
    }
    if octave::is_saved(text) {
        return octave::read(text, member, reading);
    }
    match (market::find_banner(text), reading.options.layout) {
        _ if member.is_some() => Err(Fault::no_members()),
        (Some(banner), _) => market::read(text, banner, reading),
        _ if text.content().next().is_none() => Err(Fault::invalid("there is no data in the file")),
        (_, Some(Layout::Coordinate)) => market::read_without_banner(text, reading),
        _ if armadillo::is_saved(text) => armadillo::read(text, reading),
        _ if display::is_scaled_or_wrapped(text) => display::read(text, reading),
        (_, None) => match extension {
            "mtx" => market::read_without_banner(text, reading),
            "obj" => obj::read(text, reading),
            "pqr" => pqr::read(text, reading),
            "xyz" | "extxyz" if xyz::has_frames(text) => xyz::read(text, reading),
            _ => table::read(text, reading),
        },
        _ => table::read(text, reading),
    }
}
