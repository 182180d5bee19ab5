//! The latest jobs that have ended, in memory and as lines of JSON on disk.
//!
//! The file is not flushed for each job, so a loss of power may cost its last lines.

use rowband_client::message::PastJob;
use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

const NAME: &str = "history.jsonl";

#[derive(Default)]
pub struct History {
    /// The oldest first.
    jobs: VecDeque<PastJob>,
    folder: Option<PathBuf>,
    /// Open for appending, unless a write has failed.
    file: Option<File>,
    /// The jobs that have ended since that was last tried.
    since_rewrite: usize,
    has_failed: bool,
}

impl History {
    /// A line that cannot be read, as one cut short by a full disk, is dropped.
    pub fn open(folder: &Path, most: usize) -> Self {
        let bytes = fs::read(folder.join(NAME)).unwrap_or_default();
        let lines = bytes.split(|&byte| byte == b'\n');
        let mut jobs = VecDeque::from_iter(lines.filter_map(|it| serde_json::from_slice(it).ok()));
        jobs.drain(..jobs.len().saturating_sub(most));
        let mut history = Self { jobs, folder: Some(folder.into()), ..Self::default() };
        let written = history.rewrite();
        history.heed(written);
        history
    }

    pub fn jobs(&self) -> impl Iterator<Item = &PastJob> {
        self.jobs.iter()
    }

    /// Keeps the latest `most`. The file has at most twice as many.
    pub fn add(&mut self, job: PastJob, most: usize) {
        let line = serde_json::to_string(&job).expect("a record is JSON") + "\n";
        self.jobs.push_back(job);
        self.jobs.drain(..self.jobs.len().saturating_sub(most));
        self.since_rewrite += 1;
        let written = match &mut self.file {
            Some(file) if self.since_rewrite <= most => file.write_all(line.as_bytes()),
            // A disk that is full is not tried again for each job.
            None if self.since_rewrite < 100 => return,
            _ => self.rewrite(),
        };
        self.heed(written);
    }

    fn heed(&mut self, written: io::Result<()>) {
        if let Err(error) = &written {
            self.file = None;
            if !self.has_failed {
                log::warn!("cannot store the history: {error}");
            }
        }
        self.has_failed = written.is_err();
    }

    fn rewrite(&mut self) -> io::Result<()> {
        self.since_rewrite = 0;
        let Some(folder) = &self.folder else { return Ok(()) };
        let mut draft = BufWriter::new(super::store::draft_in(folder)?);
        for job in &self.jobs {
            serde_json::to_writer(&mut draft, job)?;
            writeln!(draft)?;
        }
        let draft = draft.into_inner()?;
        draft.as_file().sync_all()?;
        self.file = Some(draft.persist(folder.join(NAME))?);
        Ok(())
    }
}
