//! Gives out the ids of jobs, and never one twice, whatever becomes of the daemon or its disk.
//!
//! A stored job's file vouches for its id. For all others, the number in the name of the empty file
//! `last-id.N` does. Renaming takes no room, so that works on a full disk.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// The first release kept the number in a file of this name.
const NAME: &str = "last-id";

/// The ids of attached jobs that are noted at once, since each note waits for the disk.
const BATCH: u64 = 10_000;

#[derive(Default)]
pub struct Ids {
    /// With none, ids last only as long as the daemon.
    folder: Option<PathBuf>,
    given: u64,
    noted: u64,
}

impl Ids {
    /// Goes on from the highest id that `folder` knows of.
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut ids = Self { folder: Some(folder.into()), ..Self::default() };
        for entry in fs::read_dir(folder)? {
            match entry?.file_name().to_string_lossy().split_once('.') {
                Some((NAME, id)) => ids.noted = ids.noted.max(id.parse().unwrap_or(0)),
                Some((id, "job" | "result")) => ids.given = ids.given.max(id.parse().unwrap_or(0)),
                _ => {}
            }
        }
        let old = fs::read_to_string(folder.join(NAME)).unwrap_or_default();
        ids.given = ids.given.max(ids.noted).max(old.trim().parse().unwrap_or(0));
        match ids.note(ids.given) {
            Ok(()) => drop(fs::remove_file(folder.join(NAME))),
            Err(error) => log::warn!("cannot note the last job's id: {error}"),
        }
        Ok(ids)
    }

    fn note(&mut self, id: u64) -> io::Result<()> {
        if let Some(folder) = &self.folder {
            let [old, new] = [self.noted, id].map(|id| folder.join(format!("{NAME}.{id}")));
            fs::rename(old, &new).or_else(|_| File::create(&new).map(drop))?;
            self.noted = id;
            File::open(folder)?.sync_all()?;
        }
        Ok(())
    }

    /// For a job that will be stored.
    pub fn next(&mut self) -> u64 {
        self.given += 1;
        self.given
    }

    /// For a job that leaves no file. It runs even if its id cannot be noted.
    pub fn next_attached(&mut self) -> u64 {
        let id = self.next();
        if id > self.noted && self.note(id + BATCH).is_err() {
            log::debug!("cannot note the id of job {id}");
        }
        id
    }

    /// Makes sure of an id whose file is about to go.
    pub fn outlive(&mut self, id: u64) -> io::Result<()> {
        if id > self.noted { self.note(self.given) } else { Ok(()) }
    }

    /// Hands back those that were noted in advance, so that the next daemon leaves no gap.
    pub fn close(&mut self) {
        let _ = self.note(self.given);
    }
}
