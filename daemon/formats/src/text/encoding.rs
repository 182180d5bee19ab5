//! Brings text to UTF-8. Every 8-bit code page is taken as Windows-1252, as they agree on digits.

use crate::error::{Fault, Result};
use encoding_rs::{UTF_16BE, UTF_16LE, WINDOWS_1252};
use std::borrow::Cow;

pub(crate) enum Encoding {
    Bytes,
    Utf16(&'static encoding_rs::Encoding),
    /// The web has no UTF-32, and so neither has `encoding_rs`.
    Utf32(fn([u8; 4]) -> u32),
}

impl Encoding {
    /// The encoding of a file that starts with `head`, unless it is not text.
    pub fn of(head: &[u8]) -> Option<Self> {
        let head = &head[..head.len().min(256)];
        let (pairs, _) = head.as_chunks();
        match head {
            [0xff, 0xfe, 0, 0, ..] => Some(Self::Utf32(u32::from_le_bytes)),
            [0, 0, 0xfe, 0xff, ..] => Some(Self::Utf32(u32::from_be_bytes)),
            [0xff, 0xfe, ..] => Some(Self::Utf16(UTF_16LE)),
            [0xfe, 0xff, ..] => Some(Self::Utf16(UTF_16BE)),
            _ if !head.contains(&0) => Some(Self::Bytes),
            [_] => None,
            _ if pairs.iter().all(|pair| matches!(pair, [9..=255, 0])) => {
                Some(Self::Utf16(UTF_16LE))
            }
            _ if pairs.iter().all(|pair| matches!(pair, [0, 9..=255])) => {
                Some(Self::Utf16(UTF_16BE))
            }
            _ => None,
        }
    }
}

/// The start is enough to go by, and spares a large file a pass.
fn starts_as_utf8(bytes: &[u8]) -> bool {
    let start = &bytes[..bytes.len().min(1 << 20)];
    str::from_utf8(start).err().is_none_or(|error| error.error_len().is_none())
}

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    let text = match (Encoding::of(bytes), bytes.as_chunks()) {
        (None | Some(Encoding::Bytes), _) if starts_as_utf8(bytes) => return Ok(bytes.into()),
        (None | Some(Encoding::Bytes), _) => Some(WINDOWS_1252.decode(bytes).0.into()),
        (Some(Encoding::Utf16(encoding)), _) => {
            encoding.decode_without_bom_handling_and_without_replacement(bytes).map(String::from)
        }
        (Some(Encoding::Utf32(unit)), (units, [])) => {
            units.iter().map(|&raw| char::from_u32(unit(raw))).collect()
        }
        (Some(Encoding::Utf32(_)), _) => None,
    };
    let broken = || Fault::invalid("the UTF-16 or UTF-32 text holds a broken character");
    Ok(text.ok_or_else(broken)?.into_bytes().into())
}
