//! NumPy's .npy: a magic string, a Python dictionary that describes the array, then its bytes.

use super::elements::{Scalar, decode};
use crate::error::{Fault, Result, counted, dimensions, quoted};
use crate::order::from_fortran;
use crate::reading::Reading;
use bytes::Bytes;
use rowband_core::internal::array::{Array, Dtype};
use std::io::{self, Read, Write};

const MAGIC: &[u8] = b"\x93NUMPY";
/// Only a record type needs a longer header.
const LONGEST_HEADER: usize = 1 << 16;

pub fn read(bytes: &Bytes, reading: &mut Reading) -> Result<Array> {
    let mut rest = &bytes[..];
    let header = Header::read(&mut rest)?;
    let length = header.data_length(rest.len(), reading)?;
    if rest.len() > length {
        let extra = counted(rest.len() - length, "byte");
        reading.notes.push(format!("skipped {extra} after the first array"));
    }
    header.decode(bytes.slice_ref(&rest[..length]), reading)
}

pub(super) struct Header {
    scalar: Scalar,
    complex: bool,
    big_endian: bool,
    fortran_order: bool,
    shape: Vec<usize>,
}

impl Header {
    pub fn read(stream: &mut impl Read) -> Result<Self> {
        let text = read_dictionary(stream)?;
        let malformed = |key| Fault::invalid(format!("the header has no valid `{key}`"));
        let descriptor = value_of("descr", &text).ok_or_else(|| malformed("descr"))?;
        let (scalar, complex, big_endian) = parse_type(descriptor)?;
        let fortran_order = match value_of("fortran_order", &text) {
            Some(value) if value.starts_with("True") => true,
            Some(value) if value.starts_with("False") => false,
            _ => return Err(malformed("fortran_order")),
        };
        let shape = value_of("shape", &text).and_then(parse_shape);
        let shape = shape.ok_or_else(|| malformed("shape"))?;
        Ok(Self { scalar, complex, big_endian, fortran_order, shape })
    }

    fn dtype(&self) -> Dtype {
        match (self.scalar, self.scalar.decoded(), self.complex) {
            (Scalar::U8, ..) => Dtype::U8,
            (_, real, false) => real,
            (_, part, true) => part.complex(),
        }
    }

    /// The bytes of data that the header calls for, if that many are `available`.
    pub fn data_length(&self, available: usize, reading: &Reading) -> Result<usize> {
        let dtype = self.dtype();
        let parts = reading.limits.check_array(dtype, &self.shape)? / dtype.part().size();
        let length = parts.saturating_mul(self.scalar.size());
        if length > available {
            return Err(Fault::invalid(format!(
                "the data is cut short: a shape of ({}) takes {length} bytes, {available} found",
                dimensions(&self.shape)
            )));
        }
        Ok(length)
    }

    pub fn decode(&self, data: Bytes, reading: &mut Reading) -> Result<Array> {
        if self.scalar == Scalar::Extended {
            reading.notes.push("rounded long doubles to float64".into());
        }
        let data = match self.scalar {
            Scalar::U8 => data,
            scalar => decode(data, scalar, self.big_endian)?,
        };
        let array = Array::from_bytes(self.dtype(), &self.shape, data);
        if self.fortran_order { from_fortran(array) } else { Ok(array) }
    }
}

/// The text of the header, from a stream at the magic string.
pub(super) fn read_dictionary(stream: &mut impl Read) -> Result<String> {
    let mut take = |length: usize| -> Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        stream.read_exact(&mut bytes).map_err(Fault::damaged)?;
        Ok(bytes)
    };
    let length = match take(MAGIC.len() + 2)?.strip_prefix(MAGIC) {
        Some([1, _]) => take(2)?,
        Some([2 | 3, _]) => take(4)?,
        Some(_) => return Err(Fault::unsupported("only .npy versions 1 to 3 are known")),
        None => return Err(Fault::invalid("this is not a NumPy array")),
    };
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | usize::from(byte));
    if length > LONGEST_HEADER {
        return Err(Fault::invalid(format!("a header of {length} bytes is too long")));
    }
    Ok(String::from_utf8_lossy(&take(length)?).replace('"', "'"))
}

/// The dictionary from the value of `key` onwards.
fn value_of<'a>(key: &str, dictionary: &'a str) -> Option<&'a str> {
    let (_, rest) = dictionary.split_once(&format!("'{key}'"))?;
    Some(rest.trim_start().strip_prefix(':')?.trim_start())
}

/// The scalar, whether it comes in complex pairs, and whether it is big-endian.
fn parse_type(value: &str) -> Result<(Scalar, bool, bool)> {
    let Some((name, _)) = value.strip_prefix('\'').and_then(|rest| rest.split_once('\'')) else {
        return Err(Fault::unsupported("the array holds records, not plain numbers"));
    };
    let code = name.strip_prefix(['<', '>', '|', '=']).unwrap_or(name);
    let scalar = match code {
        "b1" | "?" => Scalar::Bool,
        "i1" => Scalar::I8,
        "u1" => Scalar::U8,
        "i2" => Scalar::I16,
        "u2" => Scalar::U16,
        "i4" => Scalar::I32,
        "u4" => Scalar::U32,
        "i8" => Scalar::I64,
        "u8" => Scalar::U64,
        "f2" => Scalar::F16,
        "f4" | "c8" => Scalar::F32,
        "f8" | "c16" => Scalar::F64,
        "f16" | "c32" => Scalar::Extended,
        "O" => return Err(Fault::unsupported("the array holds Python objects, not numbers")),
        _ => {
            let name = quoted(name.as_bytes());
            return Err(Fault::unsupported(format!("the type {name} is not a numeric one")));
        }
    };
    let big_endian = name.starts_with('>') || cfg!(target_endian = "big") && !name.starts_with('<');
    Ok((scalar, code.starts_with('c'), big_endian))
}

fn parse_shape(value: &str) -> Option<Vec<usize>> {
    const MOST_DIMENSIONS: usize = 64;
    let (extents, _) = value.strip_prefix('(')?.split_once(')')?;
    // Python 2 wrote `3L`.
    let parse = |extent: &str| extent.trim().trim_end_matches('L').parse().ok();
    let shape: Vec<usize> =
        extents.trim().split_terminator(',').map(parse).collect::<Option<_>>()?;
    (shape.len() <= MOST_DIMENSIONS).then_some(shape)
}

pub fn write(out: &mut dyn Write, array: &Array) -> io::Result<()> {
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let descriptor = match array.dtype() {
        Dtype::U8 => "|u1".into(),
        Dtype::U32 => format!("{order}u4"),
        Dtype::I32 => format!("{order}i4"),
        Dtype::F32 => format!("{order}f4"),
        Dtype::F64 => format!("{order}f8"),
        Dtype::Complex64 => format!("{order}c8"),
        Dtype::Complex128 => format!("{order}c16"),
    };
    let shape: String = array.shape().iter().map(|extent| format!("{extent},")).collect();
    let text = format!("{{'descr': '{descriptor}', 'fortran_order': False, 'shape': ({shape})}}");
    // Spaces and a line end bring the data to a multiple of 64 bytes.
    let preamble = MAGIC.len() + 4;
    let length = (preamble + text.len() + 1).next_multiple_of(64) - preamble;
    out.write_all(MAGIC)?;
    out.write_all(&[1, 0])?;
    out.write_all(&u16::try_from(length).map_err(io::Error::other)?.to_le_bytes())?;
    writeln!(out, "{text:<0$}", length - 1)?;
    out.write_all(array.bytes())
}
