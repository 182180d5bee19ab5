//! NumPy's .npz: a zip archive of .npy files.

use super::npy::{Header, read_dictionary};
use super::{inflate_exactly, scipy};
use crate::Reading;
use crate::error::{Fault, Result, listed, quoted};
use rowband_core::internal::array::Array;
use std::io::{Cursor, Read};
use zip::ZipArchive;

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
        (None, names) => Err(Fault::ambiguous(format!(
            "the archive holds {}; pick one with FILE:NAME",
            listed(names)
        ))),
    }
}

pub(super) struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    length: usize,
    names: Vec<String>,
}

impl<'a> Archive<'a> {
    fn open(bytes: &'a [u8]) -> Result<Self> {
        let zip = ZipArchive::new(Cursor::new(bytes)).map_err(Fault::damaged)?;
        let files = zip.file_names().flatten();
        let names = files.filter_map(|file| Some(file.strip_suffix(".npy")?.to_owned())).collect();
        Ok(Self { zip, length: bytes.len(), names })
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|present| present == name)
    }

    pub fn array(&mut self, name: &str, reading: &mut Reading) -> Result<Array> {
        if !self.has(name) {
            let (name, names) = (quoted(name.as_bytes()), listed(&self.names));
            return Err(Fault::invalid(format!("no array is named {name}; there are {names}")));
        }
        self.unpack(name, reading).map_err(|fault| fault.in_member(name))
    }

    fn unpack(&mut self, name: &str, reading: &mut Reading) -> Result<Array> {
        let mut file = self.zip.by_name(&format!("{name}.npy")).map_err(Fault::damaged)?;
        let header = Header::read(&mut file)?;
        let length = header.data_length(file.size() as usize, reading)?;
        reading.limits.check_declared(self.length.min(file.compressed_size() as usize), length)?;
        header.decode(inflate_exactly(&mut file, length)?, reading)
    }

    /// A member that is one short string, whether of bytes or of wide characters.
    pub fn word(&mut self, name: &str) -> Result<String> {
        let mut file = self.zip.by_name(&format!("{name}.npy")).map_err(Fault::damaged)?;
        read_dictionary(&mut file)?;
        let mut bytes = Vec::new();
        file.take(64).read_to_end(&mut bytes).map_err(Fault::damaged)?;
        Ok(String::from_utf8_lossy(&bytes).replace('\0', ""))
    }
}
