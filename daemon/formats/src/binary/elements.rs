//! Turns stored numbers of any width and byte order, compressed or not, into native ones.

use crate::buffer::Buffer;
use crate::error::{Fault, Result};
use bytemuck::Pod;
use bytes::Bytes;
use rayon::prelude::*;
use rowband_core::internal::array::Dtype;
use std::io::Read;

/// A real number as a file stores it.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scalar {
    Bool,
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
    /// The 80-bit `long double` of x86, padded to 16 bytes.
    Extended,
}

impl Scalar {
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 | Self::F16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
            Self::Extended => 16,
        }
    }

    /// The type that [`decode`] gives.
    pub fn decoded(self) -> Dtype {
        if matches!(self, Self::F16 | Self::F32) { Dtype::F32 } else { Dtype::F64 }
    }
}

/// The values in `bytes` as `scalar.decoded()`. Native floats are not copied.
pub(super) fn decode(bytes: Bytes, scalar: Scalar, big_endian: bool) -> Result<Bytes> {
    let stored = Stored { bytes: &bytes, big_endian };
    match scalar {
        Scalar::F32 | Scalar::F64 if big_endian == cfg!(target_endian = "big") => Ok(bytes),
        Scalar::Bool => stored.map(|[byte]| f64::from(byte != 0)),
        Scalar::I8 => stored.map(|raw| f64::from(i8::from_le_bytes(raw))),
        Scalar::U8 => stored.map(|[byte]| f64::from(byte)),
        Scalar::I16 => stored.map(|raw| f64::from(i16::from_le_bytes(raw))),
        Scalar::U16 => stored.map(|raw| f64::from(u16::from_le_bytes(raw))),
        Scalar::I32 => stored.map(|raw| f64::from(i32::from_le_bytes(raw))),
        Scalar::U32 => stored.map(|raw| f64::from(u32::from_le_bytes(raw))),
        Scalar::I64 => stored.map(|raw| i64::from_le_bytes(raw) as f64),
        Scalar::U64 => stored.map(|raw| u64::from_le_bytes(raw) as f64),
        Scalar::F16 => stored.map(|raw| half::f16::from_le_bytes(raw).to_f32()),
        Scalar::F32 => stored.map(f32::from_le_bytes),
        Scalar::F64 => stored.map(f64::from_le_bytes),
        Scalar::Extended => {
            if big_endian || bytes.as_chunks().0.iter().any(|&raw| extended(raw).is_none()) {
                return Err(Fault::unsupported(
                    "a long double is not in the x86 format, or is too large for a float64",
                ));
            }
            stored.map(|raw| extended(raw).unwrap_or(f64::NAN))
        }
    }
}

/// The rest of a compressed stream, which must be `length` bytes and pass its checksum.
pub(super) fn inflate_exactly(stream: &mut impl Read, length: usize) -> Result<Bytes> {
    let mut buffer = Buffer::new(length)?;
    stream.read_exact(buffer.values_mut()).map_err(Fault::damaged)?;
    match stream.read(&mut [0]).map_err(Fault::damaged)? {
        0 => Ok(buffer.freeze()),
        _ => Err(Fault::invalid("there is more data than its header declares")),
    }
}

struct Stored<'a> {
    bytes: &'a [u8],
    big_endian: bool,
}

impl Stored<'_> {
    /// Applies `convert` to the little-endian bytes of each value.
    fn map<const SIZE: usize, T: Pod + Send>(
        &self,
        convert: impl Fn([u8; SIZE]) -> T + Sync,
    ) -> Result<Bytes> {
        let stored = self.bytes.as_chunks::<SIZE>().0;
        let mut buffer = Buffer::new(stored.len() * size_of::<T>())?;
        let pairs = buffer.values_mut::<T>().par_iter_mut().zip(stored).with_min_len(1 << 16);
        pairs.for_each(|(value, &(mut raw))| {
            if self.big_endian {
                raw.reverse();
            }
            *value = convert(raw);
        });
        Ok(buffer.freeze())
    }
}

/// An x86 `long double` rounded to an f64. NumPy gives the IEEE quadruple of other machines the
/// same name, so bits that look like one are refused.
fn extended(raw: [u8; 16]) -> Option<f64> {
    let bits = u128::from_le_bytes(raw);
    let significand = bits as u64;
    let exponent = (bits >> 64) as i32 & 0x7fff;
    let sign = if bits >> 79 & 1 == 1 { -1.0 } else { 1.0 };
    let has_leading_one = significand >> 63 == 1;
    let is_short_quadruple = significand == 0 && (0x3c00..0x4400).contains(&(bits >> 112 & 0x7fff));
    if has_leading_one != (exponent != 0) || is_short_quadruple {
        return None;
    }
    if exponent == 0x7fff {
        return Some(if significand << 1 == 0 { sign * f64::INFINITY } else { f64::NAN });
    }
    Some(sign * libm::scalbn(significand as f64, exponent - 16383 - 63)).filter(|v| v.is_finite())
}
