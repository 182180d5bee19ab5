//! From the name on the command line to bytes in memory, and what kind of file they are.

use crate::buffer::{Buffer, HUGE_PAGE};
use crate::error::{Fault, Result};
use crate::limits::Limits;
use crate::picture;
use crate::text::{Encoding, R_DATA};
use bytes::Bytes;
use flate2::bufread::MultiGzDecoder;
use rayon::prelude::*;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::{fmt, path::Path};

/// The start of a file that is enough to tell its kind.
const HEAD: usize = 1024;

pub(crate) struct Source<'a> {
    path: &'a str,
    pub member: Option<&'a str>,
}

impl<'a> Source<'a> {
    /// Takes `source` as a path if there is such a file, since a file's name may hold a colon.
    pub fn locate(source: &'a str) -> Self {
        let split = Self::split(source);
        let exists = |path| path == "-" || Path::new(path).exists();
        if !exists(source) && exists(split.path) {
            split
        } else {
            Self { path: source, member: None }
        }
    }

    pub fn split(source: &'a str) -> Self {
        match source.rsplit_once(':') {
            Some((path, member)) => Self { path, member: Some(member) },
            None => Self { path: source, member: None },
        }
    }

    /// The extension in lower case, or the one before `.gz`.
    pub fn extension(&self) -> String {
        let path = self.path.to_ascii_lowercase();
        path.trim_end_matches(".gz").rsplit_once('.').unwrap_or_default().1.into()
    }

    pub fn load(&self, limits: Limits) -> Result<Bytes> {
        if self.path == "-" {
            return load_stream(io::stdin().lock(), limits);
        }
        let file = File::open(self.path)?;
        let metadata = file.metadata()?;
        let length = metadata.len() as usize;
        if !metadata.is_file() || length < HUGE_PAGE {
            return load_stream(file, limits);
        }
        limits.check_size("the file", length)?;
        // A copy, because a mapping of the file would kill the process if someone truncated it.
        let mut buffer = Buffer::new(length)?;
        let pages = buffer.values_mut::<u8>().par_chunks_mut(HUGE_PAGE).enumerate();
        pages.try_for_each(|(index, page)| file.read_exact_at(page, (index * HUGE_PAGE) as u64))?;
        Ok(buffer.freeze())
    }
}

impl fmt::Display for Source<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(if self.path == "-" { "standard input" } else { self.path })
    }
}

fn load_stream(stream: impl Read, limits: Limits) -> Result<Bytes> {
    let mut stream = stream.take((limits.size as u64).saturating_add(1));
    let mut bytes = Vec::new();
    stream.by_ref().take(HEAD as u64).read_to_end(&mut bytes)?;
    // A terminal reports its end only once, and an endless device is best refused at its start.
    if bytes.len() == HEAD {
        Content::of(&bytes)?;
        stream.read_to_end(&mut bytes)?;
    }
    limits.check_size("the file", bytes.len())?;
    Ok(bytes.into())
}

pub(crate) fn gunzip(compressed: &[u8], limits: Limits) -> Result<Bytes> {
    let mut decoder = MultiGzDecoder::new(compressed);
    let mut bytes = Vec::new();
    while decoder.by_ref().take(1 << 20).read_to_end(&mut bytes).map_err(Fault::damaged)? > 0 {
        limits.check_stream(compressed.len() - decoder.get_ref().len(), bytes.len())?;
    }
    Ok(bytes.into())
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    Gzip,
    Npy,
    Npz,
    Mat,
    Picture(image::ImageFormat),
    Text,
}

/// Files that people will try, by their first bytes.
const FOREIGN: &[(&[u8], &str)] = &[
    (b"\x89HDF", "an HDF5 file; save the array as .npy"),
    (b"BZh", "compressed with bzip2; unpack it, or use gzip"),
    (b"\xfd7zXZ", "compressed with xz; unpack it, or use gzip"),
    (b"\x28\xb5\x2f\xfd", "compressed with zstd; unpack it, or use gzip"),
    (b"\xd0\xcf\x11\xe0", "an Excel workbook; save the sheet as CSV"),
    (b"Octave-1-", "in Octave's binary format; save it again with -v7"),
    (b"X\n\0\0\0", R_DATA),
    (b"RDX2\n", R_DATA),
    (b"RDX3\n", R_DATA),
    (b"ARMA_MAT_BIN", ARMADILLO),
    (b"ARMA_CUB_BIN", ARMADILLO),
    (b"ARMA_SPM_", ARMADILLO),
    (b"ARMA_FLD_", ARMADILLO),
];
const ARMADILLO: &str =
    "a binary, sparse or nested file of Armadillo; save a dense matrix as arma_ascii";

impl Content {
    pub fn of(bytes: &[u8]) -> Result<Self> {
        let head = &bytes[..bytes.len().min(HEAD)];
        let refuse = |what| Err(Fault::unsupported(format!("this is {what}")));
        if let Some((_, what)) = FOREIGN.iter().find(|(magic, _)| head.starts_with(magic)) {
            return refuse(*what);
        }
        if let Some(format) = picture::format_of_content(head) {
            return Ok(Self::Picture(format));
        }
        let matlab_version = head.get(124..128);
        match head {
            [0x1f, 0x8b, ..] => Ok(Self::Gzip),
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Ok(Self::Npy),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Self::Npz),
            _ if matches!(matlab_version, Some(b"\0\x02IM" | b"\x02\0MI")) => {
                refuse("a MATLAB v7.3 file, which is HDF5; save it again with -v7")
            }
            _ if head.starts_with(b"MATLAB 5.0 MAT-file") => Ok(Self::Mat),
            _ if matches!(matlab_version, Some(b"\0\x01IM" | b"\x01\0MI")) => Ok(Self::Mat),
            _ if Encoding::of(head).is_some() => Ok(Self::Text),
            _ if head.get(257..262) == Some(b"ustar") => refuse("a tar archive; unpack it first"),
            _ => refuse(
                "neither text nor a PNG, BMP, JPEG, .npy, .npz or MATLAB v5 or v7 file \
                 (a MATLAB v4 file must be saved again with -v7)",
            ),
        }
    }
}
