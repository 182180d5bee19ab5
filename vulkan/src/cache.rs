//! Files that are only worth keeping. Each starts with a checksum, and a damaged one counts as
//! missing, so that a driver is never handed bad bytes.

use std::io::Write;
use std::path::{Path, PathBuf};
use xxhash_rust::xxh3::xxh3_128;

/// A folder of such files, or none.
pub struct Cache(Option<PathBuf>);

impl Cache {
    /// Touches nothing yet.
    pub fn new(folder: Option<&Path>) -> Self {
        Self(folder.map(Path::to_owned))
    }

    /// The content of a file that is there and whole.
    pub fn load(&self, name: &str) -> Option<Vec<u8>> {
        let file = std::fs::read(self.0.as_ref()?.join(name)).ok()?;
        let (checksum, content) = file.split_first_chunk()?;
        (*checksum == xxh3_128(content).to_le_bytes()).then(|| content.to_vec())
    }

    /// Replaces a file, if it can.
    pub fn store(&self, name: &str, content: &[u8]) {
        let Some(folder) = &self.0 else { return };
        let write = || -> std::io::Result<()> {
            std::fs::create_dir_all(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(&xxh3_128(content).to_le_bytes())?;
            file.write_all(content)?;
            file.persist(folder.join(name))?;
            Ok(())
        };
        if let Err(error) = write() {
            log::info!("cannot cache {name} in {}: {error}", folder.display());
        }
    }
}
