//! The members of a zip archive of .npy files.

use super::elements::inflate_exactly;
use super::npy::{Header, read_dictionary};
use crate::error::{Fault, Result};
use crate::reading::Reading;
use rowband_core::internal::array::Array;
use std::io::{Cursor, Read};
use zip::ZipArchive;

pub(super) struct Archive<'a> {
    zip: ZipArchive<Cursor<&'a [u8]>>,
    length: usize,
    pub names: Vec<String>,
}

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8]) -> Result<Self> {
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
            return Err(Fault::pick_among(&self.names, Some(name)));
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
