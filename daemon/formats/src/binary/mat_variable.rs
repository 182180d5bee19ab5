//! One MATLAB variable: elements for its flags, its dimensions and its name, then its content.
//! The class says what the values are; they may be stored in any narrower type.

use super::elements::{Scalar, decode};
use crate::buffer::Buffer;
use crate::error::{Fault, Result, counted, dimensions, listed};
use crate::order::from_fortran;
use crate::reading::Reading;
use crate::sparse::{Scatter, indices, spans};
use bytes::{Buf, Bytes};
use num_complex::Complex64;
use rowband_core::internal::array::{Array, Dtype};
use std::io::{self, Write};

const INT8: u32 = 1;
const UINT8: u32 = 2;
const INT32: u32 = 5;
const UINT32: u32 = 6;
const SINGLE: u32 = 7;
const DOUBLE: u32 = 9;
pub(super) const MATRIX: u32 = 14;
pub(super) const COMPRESSED: u32 = 15;

const STRUCT_CLASS: u32 = 2;
const SPARSE_CLASS: u32 = 5;
const DOUBLE_CLASS: u32 = 6;
const SINGLE_CLASS: u32 = 7;
const UINT8_CLASS: u32 = 9;
const INT32_CLASS: u32 = 12;
const UINT32_CLASS: u32 = 13;
const LAST_NUMERIC_CLASS: u32 = 15;
const OPAQUE_CLASS: u32 = 17;
const LOGICAL_FLAG: u32 = 0x200;
const COMPLEX_FLAG: u32 = 0x800;

/// A run of elements, each a type, a length and that many bytes.
pub(super) struct Elements {
    rest: Bytes,
    pub big_endian: bool,
}

impl Elements {
    pub fn new(rest: Bytes, big_endian: bool) -> Self {
        Self { rest, big_endian }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    fn word(&mut self) -> Result<u32> {
        if self.big_endian { self.rest.try_get_u32() } else { self.rest.try_get_u32_le() }
            .map_err(|_| Fault::damaged("an element is missing"))
    }

    pub fn next(&mut self) -> Result<(u32, Bytes)> {
        let first = self.word()?;
        // Up to four bytes may share eight with a short tag.
        let (kind, length, padded) = match (first >> 16) as usize {
            0 => {
                let length = self.word()? as usize;
                let padded = if first == COMPRESSED { length } else { length.next_multiple_of(8) };
                (first, length, padded)
            }
            length => (first & 0xffff, length, 4),
        };
        if length > padded.min(self.rest.len()) {
            return Err(Fault::damaged(format!("no room for an element of {length} bytes")));
        }
        Ok((kind, self.rest.split_to(padded.min(self.rest.len())).slice(..length)))
    }

    /// The next element as a vector of F32 or F64.
    fn numbers(&mut self, reading: &Reading) -> Result<Array> {
        let (kind, bytes) = self.next()?;
        self.decode(kind, bytes, reading)
    }

    fn decode(&self, kind: u32, bytes: Bytes, reading: &Reading) -> Result<Array> {
        let scalar = match kind {
            INT8 => Scalar::I8,
            UINT8 => Scalar::U8,
            3 => Scalar::I16,
            4 => Scalar::U16,
            INT32 => Scalar::I32,
            UINT32 => Scalar::U32,
            SINGLE => Scalar::F32,
            DOUBLE => Scalar::F64,
            12 => Scalar::I64,
            13 => Scalar::U64,
            _ => return Err(Fault::damaged(format!("type {kind} is not a type of number"))),
        };
        let count = bytes.len() / scalar.size();
        reading.limits.check_array(scalar.decoded(), &[count])?;
        let values = decode(bytes.slice(..count * scalar.size()), scalar, self.big_endian)?;
        Ok(Array::from_bytes(scalar.decoded(), &[count], values))
    }

    /// The next element as a short list of 32-bit words.
    fn words(&mut self) -> Result<Vec<u32>> {
        const MOST: usize = 64;
        let mut words = Self::new(self.next()?.1, self.big_endian);
        match words.rest.len() / 4 {
            count @ 1..=MOST => (0..count).map(|_| words.word()).collect(),
            _ => Err(Fault::damaged("a variable's description has the wrong length")),
        }
    }
}

pub(super) struct Variable {
    pub name: String,
    flags: u32,
    shape: Vec<usize>,
    content: Elements,
}

fn name_in(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)).into()
}

impl Variable {
    /// Reads as far as the name, so the content may be missing.
    pub fn describe(mut content: Elements) -> Result<Self> {
        let flags = content.words()?[0];
        let shape = if flags & 0xff == OPAQUE_CLASS { Vec::new() } else { content.words()? };
        let shape = shape.into_iter().map(|extent| extent as usize).collect();
        Ok(Self { name: name_in(&content.next()?.1), flags, shape, content })
    }

    fn class(&self) -> u32 {
        self.flags & 0xff
    }

    fn is_complex(&self) -> bool {
        self.flags & COMPLEX_FLAG != 0
    }

    pub fn is_numeric(&self) -> bool {
        (SPARSE_CLASS..=LAST_NUMERIC_CLASS).contains(&self.class())
    }

    fn field_names(&mut self) -> Result<Vec<String>> {
        if self.class() != STRUCT_CLASS || self.shape.iter().any(|&extent| extent != 1) {
            return Err(Fault::unsupported("this is neither a numeric array nor a single struct"));
        }
        let length = self.content.words()?[0].max(1) as usize;
        let names = self.content.next()?.1;
        // Each field has a tag of eight bytes at least.
        if names.len() / length > self.content.rest.len() / 8 {
            return Err(Fault::damaged("a struct has more names than fields"));
        }
        Ok(names.chunks(length).map(name_in).collect())
    }

    pub fn field(mut self, name: &str) -> Result<Self> {
        let names = self.field_names()?;
        let Some(position) = names.iter().position(|field| field == name) else {
            return Err(Fault::pick_among(&names, Some(name)));
        };
        for _ in 0..position {
            self.content.next()?;
        }
        match self.content.next()? {
            (MATRIX, bytes) if bytes.is_empty() => Err(Fault::invalid("the field is empty")),
            (MATRIX, bytes) => Self::describe(Elements::new(bytes, self.content.big_endian)),
            _ => Err(Fault::damaged("a field is not an array")),
        }
    }

    pub fn into_array(mut self, reading: &mut Reading) -> Result<Array> {
        if !self.is_numeric() {
            let fields = listed(&self.field_names()?);
            let why = format!("this struct holds {fields}; pick one with FILE:NAME.FIELD");
            return Err(Fault::ambiguous(why));
        }
        if self.class() == SPARSE_CLASS { self.sparse(reading) } else { self.dense(reading) }
    }

    fn dense(mut self, reading: &Reading) -> Result<Array> {
        let part = if self.class() == SINGLE_CLASS { Dtype::F32 } else { Dtype::F64 };
        let dtype = if self.is_complex() { part.complex() } else { part };
        let length = reading.limits.check_array(dtype, &self.shape)?;
        let mut next_part = || {
            let values = self.content.numbers(reading)?;
            if values.len() != length / dtype.size() {
                let found = counted(values.len(), "value");
                let shape = dimensions(&self.shape);
                return Err(Fault::invalid(format!("{found} cannot fill {shape}")));
            }
            Ok(values.with_precision(part))
        };
        let real = next_part()?;
        if !dtype.is_complex() {
            return from_fortran(real.reshaped(&self.shape));
        }
        let imaginary = next_part()?;
        let size = part.size();
        let mut pairs = Buffer::new(length)?;
        let parts = real.bytes().chunks(size).zip(imaginary.bytes().chunks(size));
        for (pair, (real, imaginary)) in pairs.values_mut::<u8>().chunks_mut(2 * size).zip(parts) {
            pair[..size].copy_from_slice(real);
            pair[size..].copy_from_slice(imaginary);
        }
        from_fortran(pairs.into_array(dtype, &self.shape))
    }

    /// Compressed columns: the row of each entry, the start of each column, then the values.
    fn sparse(mut self, reading: &mut Reading) -> Result<Array> {
        let Ok(shape) = <[usize; 2]>::try_from(&self.shape[..]) else {
            return Err(Fault::invalid("a sparse array must have two dimensions"));
        };
        reading.limits.check_array(Dtype::F64, &shape)?;
        let rows = indices(&self.content.numbers(reading)?)?;
        let starts = indices(&self.content.numbers(reading)?)?;
        let entries = starts.last().copied().unwrap_or(0);
        let real = match self.content.next()? {
            // MATLAB tags these as doubles but stores a byte each. It stores only true ones.
            (DOUBLE, _) if self.flags & LOGICAL_FLAG != 0 => vec![1.0; rows.len()],
            (kind, bytes) => self.content.decode(kind, bytes, reading)?.to_f64(),
        };
        let imaginary = match self.is_complex() {
            true => self.content.numbers(reading)?.to_f64(),
            false => vec![0.0; real.len()],
        };
        let stored = rows.len().min(real.len()).min(imaginary.len());
        let columns = spans(&starts, shape[1], stored)?;
        let mut matrix = Scatter::new(shape, self.is_complex(), entries, reading)?;
        for (column, span) in columns.enumerate() {
            for entry in span {
                matrix.add([rows[entry], column], Complex64::new(real[entry], imaginary[entry]))?;
            }
        }
        Ok(matrix.finish(reading))
    }
}

/// Writes a variable, given with its axes reversed, in this machine's byte order.
pub(super) fn write(out: &mut dyn Write, name: &str, transposed: &Array) -> io::Result<()> {
    let dtype = transposed.dtype();
    let (class, kind) = match dtype.part() {
        Dtype::U8 => (UINT8_CLASS, UINT8),
        Dtype::I32 => (INT32_CLASS, INT32),
        Dtype::U32 => (UINT32_CLASS, UINT32),
        Dtype::F32 => (SINGLE_CLASS, SINGLE),
        _ => (DOUBLE_CLASS, DOUBLE),
    };
    let flags = [if dtype.is_complex() { class | COMPLEX_FLAG } else { class }, 0];
    let mut shape: Vec<_> = transposed.shape().iter().rev().map(|&extent| extent as u32).collect();
    // MATLAB has no vectors.
    shape.resize(shape.len().max(2), 1);
    let size = dtype.part().size();
    let plane = |start| -> Vec<u8> {
        let values = transposed.bytes().chunks(dtype.size());
        values.flat_map(|value| &value[start..start + size]).copied().collect()
    };
    let planes: Vec<_> = (0..dtype.size()).step_by(size).map(plane).collect();
    let mut elements = vec![
        (UINT32, bytemuck::cast_slice(&flags)),
        (INT32, bytemuck::cast_slice(&shape)),
        (INT8, name.as_bytes()),
    ];
    elements.extend(planes.iter().map(|plane| (kind, &plane[..])));
    let length: usize = elements.iter().map(|(_, bytes)| 8 + bytes.len().next_multiple_of(8)).sum();
    out.write_all(bytemuck::cast_slice(&[MATRIX, length as u32]))?;
    for (kind, bytes) in elements {
        out.write_all(bytemuck::cast_slice(&[kind, bytes.len() as u32]))?;
        out.write_all(bytes)?;
        out.write_all(&[0; 8][..bytes.len().next_multiple_of(8) - bytes.len()])?;
    }
    Ok(())
}
