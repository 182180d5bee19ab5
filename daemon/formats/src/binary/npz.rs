//! NumPy's .npz: a zip archive of .npy files.

use super::archive::Archive;
use super::{npy, scipy};
use crate::error::{Fault, Result};
use crate::reading::Reading;
use rowband_core::internal::array::Array;
use std::io::{self, Write};
use zip::{CompressionMethod::Stored, ZipWriter, write::SimpleFileOptions};

pub fn read(bytes: &[u8], member: Option<&str>, reading: &mut Reading) -> Result<Array> {
    let mut archive = Archive::open(bytes)?;
    match (member, archive.names.clone().as_slice()) {
        (_, []) => Err(Fault::unsupported(
            "this zip archive holds no NumPy array; save a workbook as CSV, and unpack any other",
        )),
        (Some(name), _) => archive.array(name.strip_suffix(".npy").unwrap_or(name), reading),
        (None, [only]) => archive.array(only, reading),
        (None, _) if ["format", "shape", "data"].iter().all(|name| archive.has(name)) => {
            scipy::read(&mut archive, reading)
        }
        (None, names) => Err(Fault::pick_among(names, None)),
    }
}

/// Writes an archive of one array, without compression.
pub fn write(out: &mut dyn Write, name: &str, array: &Array) -> io::Result<()> {
    let mut zip = ZipWriter::new_stream(out);
    let options = SimpleFileOptions::default().compression_method(Stored).large_file(true);
    zip.start_file(format!("{name}.npy"), options)?;
    npy::write(&mut zip, array)?;
    zip.finish()?;
    Ok(())
}
