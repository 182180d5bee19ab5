//! MATLAB's v5 and v7 files: a 128-byte header, then one tagged element a variable, which v7
//! compresses. Only the start of each is expanded until one has been chosen.

use super::elements::inflate_exactly;
use super::mat_variable::{self, COMPRESSED, Elements, MATRIX, Variable};
use crate::error::{Fault, Result, listed, quoted};
use crate::reading::Reading;
use bytes::Bytes;
use flate2::bufread::ZlibDecoder;
use rowband_core::internal::array::Array;
use std::io::{self, Read, Write};

/// Where the SuiteSparse collection keeps its matrix.
const SUITESPARSE: &str = "Problem.A";

pub fn read(bytes: &Bytes, member: Option<&str>, reading: &mut Reading) -> Result<Array> {
    let big_endian = match bytes.get(126..128) {
        Some(b"IM") => false,
        Some(b"MI") => true,
        _ => return Err(Fault::invalid("the MATLAB header is damaged or cut short")),
    };
    let stored = list(Elements::new(bytes.slice(128..), big_endian))?;
    let path = match member {
        Some(path) => path,
        None => choose(&stored, reading)?,
    };
    let mut steps = path.split('.');
    let name = steps.next().unwrap_or(path);
    let Some(found) = stored.iter().find(|variable| variable.name == name) else {
        return Err(Fault::pick_among(&names(&stored, |_| true), Some(name)));
    };
    let variable = found.expand(big_endian, reading);
    let field = variable.and_then(|variable| steps.try_fold(variable, Variable::field));
    reading.is_matlab = true;
    field.and_then(|field| field.into_array(reading)).map_err(|fault| fault.in_member(path))
}

/// Writes a v5 file of one variable, which is given with its axes reversed.
pub fn write(out: &mut dyn Write, name: &str, transposed: &Array) -> io::Result<()> {
    write!(out, "{:<116}", "MATLAB 5.0 MAT-file, written by Rowband")?;
    // No subsystem, then the version and a mark of the byte order.
    out.write_all(bytemuck::cast_slice(&[0, 0, 0, 0, 0x100, u16::from_be_bytes(*b"MI")]))?;
    mat_variable::write(out, name, transposed)
}

/// A variable as it lies in the file.
struct Stored {
    name: String,
    is_numeric: bool,
    is_compressed: bool,
    bytes: Bytes,
}

fn list(mut elements: Elements) -> Result<Vec<Stored>> {
    const TAG_AND_DESCRIPTION: u64 = 1024;
    let mut stored = Vec::new();
    while !elements.is_empty() {
        let (kind, bytes) = elements.next()?;
        let start = match kind {
            MATRIX => bytes.clone(),
            COMPRESSED => {
                let mut start = Vec::new();
                let mut stream = ZlibDecoder::new(&bytes[..]).take(TAG_AND_DESCRIPTION);
                stream.read_to_end(&mut start).map_err(Fault::damaged)?;
                Bytes::copy_from_slice(start.get(8..).unwrap_or_default())
            }
            _ => return Err(Fault::damaged(format!("an element of type {kind} is no variable"))),
        };
        let variable = Variable::describe(Elements::new(start, elements.big_endian))?;
        // MATLAB keeps the insides of objects in a nameless array of bytes.
        if !variable.name.is_empty() {
            let is_numeric = variable.is_numeric();
            let is_compressed = kind == COMPRESSED;
            stored.push(Stored { name: variable.name, is_numeric, is_compressed, bytes });
        }
    }
    Ok(stored)
}

fn names(stored: &[Stored], keep: impl Fn(&Stored) -> bool) -> Vec<&str> {
    stored.iter().filter(|found| keep(found)).map(|found| found.name.as_str()).collect()
}

/// The variable meant when the user names none.
fn choose<'a>(stored: &'a [Stored], reading: &mut Reading) -> Result<&'a str> {
    let numeric: Vec<_> = stored.iter().filter(|variable| variable.is_numeric).collect();
    match numeric[..] {
        [only] => {
            if stored.len() > 1 {
                let others = listed(&names(stored, |variable| !variable.is_numeric));
                let name = quoted(only.name.as_bytes());
                reading.notes.push(format!("read {name} and skipped {others}: not numeric"));
            }
            Ok(&only.name)
        }
        [] if stored.iter().any(|variable| variable.name == "Problem") => {
            reading.notes.push(format!("read `{SUITESPARSE}` and skipped the rest"));
            Ok(SUITESPARSE)
        }
        [] => Err(Fault::unsupported(format!(
            "no variable is a numeric array: the file holds {}; \
             FILE:NAME.FIELD picks a field of a struct",
            listed(&names(stored, |_| true))
        ))),
        _ => Err(Fault::pick_among(&names(stored, |variable| variable.is_numeric), None)),
    }
}

impl Stored {
    fn expand(&self, big_endian: bool, reading: &Reading) -> Result<Variable> {
        if !self.is_compressed {
            return Variable::describe(Elements::new(self.bytes.clone(), big_endian));
        }
        let mut stream = ZlibDecoder::new(&self.bytes[..]);
        let mut tag = [[0; 4]; 2];
        stream.read_exact(tag.as_flattened_mut()).map_err(Fault::damaged)?;
        let length = if big_endian { u32::from_be_bytes } else { u32::from_le_bytes }(tag[1]);
        reading.limits.check_declared(self.bytes.len(), length as usize)?;
        let bytes = inflate_exactly(&mut stream, length as usize)?;
        Variable::describe(Elements::new(bytes, big_endian))
    }
}
