//! Brings text to UTF-8. Bytes of an older code page pass unchanged, as no number holds any.

use crate::error::{Fault, Result};
use std::borrow::Cow;

#[derive(Clone, Copy)]
pub enum Encoding {
    Bytes,
    Utf16(fn([u8; 2]) -> u16),
    Utf32(fn([u8; 4]) -> u32),
}

impl Encoding {
    /// The encoding of a file that starts with `head`, unless it is not text.
    pub fn of(head: &[u8]) -> Option<Self> {
        let head = &head[..head.len().min(256)];
        let is_text = |unit: u16| (9..0x100).contains(&unit);
        let all_units = |unit: fn([u8; 2]) -> u16| {
            head.len() >= 2 && head.as_chunks().0.iter().all(|&pair| is_text(unit(pair)))
        };
        match head {
            [0xff, 0xfe, 0, 0, ..] => Some(Self::Utf32(u32::from_le_bytes)),
            [0, 0, 0xfe, 0xff, ..] => Some(Self::Utf32(u32::from_be_bytes)),
            [0xff, 0xfe, ..] => Some(Self::Utf16(u16::from_le_bytes)),
            [0xfe, 0xff, ..] => Some(Self::Utf16(u16::from_be_bytes)),
            _ if !head.contains(&0) => Some(Self::Bytes),
            _ if all_units(u16::from_le_bytes) => Some(Self::Utf16(u16::from_le_bytes)),
            _ if all_units(u16::from_be_bytes) => Some(Self::Utf16(u16::from_be_bytes)),
            _ => None,
        }
    }
}

pub(super) fn decode(bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
    let text: Option<String> = match Encoding::of(bytes) {
        None | Some(Encoding::Bytes) => return Ok(bytes.into()),
        Some(Encoding::Utf16(unit)) => units(bytes, unit)
            .and_then(|units| char::decode_utf16(units).map(|found| found.ok()).collect()),
        Some(Encoding::Utf32(unit)) => {
            units(bytes, unit).and_then(|units| units.map(char::from_u32).collect())
        }
    };
    let broken = || Fault::invalid("the UTF-16 or UTF-32 text holds a broken character");
    Ok(text.ok_or_else(broken)?.into_bytes().into())
}

fn units<const SIZE: usize, T>(
    bytes: &[u8],
    unit: fn([u8; SIZE]) -> T,
) -> Option<impl Iterator<Item = T>> {
    let (whole, partial) = bytes.as_chunks();
    partial.is_empty().then(|| whole.iter().copied().map(unit))
}
