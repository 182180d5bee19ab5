//! Detached jobs and their results, on disk.
//!
//! `ID.job` and `ID.result` each hold one frame, and appear whole or not at all. A job has ended
//! exactly if it has a result. The length of `ID.starts` counts the runs that never finished.

use super::ids::Ids;
use super::ticket::{Kind, Label};
use parking_lot::Mutex;
use rowband_client::frame::{self, Header, Limits};
use rowband_client::message::{Answer, JobSpec, JobSummary, Reply};
use rowband_core::internal::array::Array;
use rowband_core::internal::text::size_text;
use rowband_scheduler::report::{Code, Error, Status};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use tempfile::NamedTempFile;

const DRAFT: &str = ".rowband-draft-";

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    label: Label,
    content: T,
}

struct Record {
    label: Label,
    /// What it counts against its user's quota.
    bytes: usize,
    ending: Option<Ending>,
}

struct Ending {
    time: SystemTime,
    status: Status,
    error: Option<Error>,
}

impl Ending {
    fn of(reply: &Reply, time: SystemTime) -> Self {
        let error = if let Reply::Error(error) = reply { Some(error.clone()) } else { None };
        Self { time, status: reply.status(), error }
    }
}

pub struct Store {
    pub folder: PathBuf,
    pub ids: Arc<Mutex<Ids>>,
    /// The folder, open and locked against other daemons.
    handle: File,
    records: Mutex<BTreeMap<u64, Record>>,
}

/// Another user's job looks the same as one that never was.
pub fn no_such_job(id: u64) -> Error {
    Error::invalid(Code::NoSuchJob, format!("you have no job {id}"))
}

/// A file to fill and then give its name. One that is left over goes at the next start.
pub fn draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    tempfile::Builder::new().prefix(DRAFT).tempfile_in(folder)
}

fn failure(action: &str, error: impl std::fmt::Display) -> Error {
    Error::failed(Code::Storage, format!("the daemon cannot {action}: {error}"))
}

impl Store {
    /// Takes charge of a folder, with whatever an earlier daemon left there.
    pub fn open(folder: &Path) -> Result<Self, Error> {
        let open = || {
            DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
            let handle = File::open(folder)?;
            handle.try_lock().map_err(|_| io::Error::other("another daemon is using it"))?;
            let store = Self {
                folder: folder.into(),
                handle,
                records: Mutex::default(),
                ids: Arc::new(Ids::open(folder)?.into()),
            };
            store.scan().map(|()| store)
        };
        open().map_err(|error| failure(&format!("keep jobs in {}", folder.display()), error))
    }

    fn scan(&self) -> io::Result<()> {
        let mut ids = BTreeSet::new();
        for entry in fs::read_dir(&self.folder)? {
            let name = entry?.file_name().to_string_lossy().into_owned();
            match name.split_once('.') {
                _ if name.starts_with(DRAFT) => fs::remove_file(self.folder.join(name))?,
                Some((id, "job" | "result")) => ids.extend(id.parse::<u64>()),
                _ => {}
            }
        }
        for &id in &ids {
            match self.recall(id) {
                Ok(record) => drop(self.records.lock().insert(id, record)),
                Err(error) => log::warn!("job {id} is left untouched: {error}"),
            }
        }
        Ok(())
    }

    fn recall(&self, id: u64) -> Result<Record, Error> {
        let Ok(result) = self.path(id, "result").metadata() else {
            let label = self.header::<JobSpec>(id, "job")?.0.message.label;
            return Ok(Record { bytes: label.bytes, label, ending: None });
        };
        let Stored { label, content } = self.header(id, "result")?.0.message;
        let ending = Ending::of(&content, result.modified().unwrap_or(SystemTime::now()));
        let bytes = self.tidy(id, &label, &content, result.len() as usize);
        Ok(Record { label, bytes, ending: Some(ending) })
    }

    /// Removes the inputs of a job whose result is stored, and gives the bytes that it still takes.
    /// Those of a job that is set aside stay, for whoever looks into it.
    fn tidy(&self, id: u64, label: &Label, reply: &Reply, result_bytes: usize) -> usize {
        if matches!(reply, Reply::Error(error) if error.code == Code::SetAside) {
            return label.bytes;
        }
        self.discard(id, &["job", "starts"]);
        result_bytes
    }

    fn path(&self, id: u64, extension: &str) -> PathBuf {
        self.folder.join(format!("{id}.{extension}"))
    }

    fn header<T: DeserializeOwned>(
        &self,
        id: u64,
        extension: &str,
    ) -> Result<(Header<Stored<T>>, File), Error> {
        let unreadable = |error: String| failure(&format!("read {id}.{extension}"), error);
        let mut file =
            File::open(self.path(id, extension)).map_err(|error| unreadable(error.to_string()))?;
        let header = Header::read(&mut file, Limits::TRUSTING);
        Ok((header.map_err(|error| unreadable(error.message))?, file))
    }

    fn read<T: DeserializeOwned>(
        &self,
        id: u64,
        extension: &str,
    ) -> Result<(T, Vec<Array>), Error> {
        let (header, mut file) = self.header(id, extension)?;
        let arrays = header.arrays(&mut file, &[]);
        let arrays = arrays.map_err(|error| match error.code {
            Code::NoMemory => error,
            _ => failure(&format!("read {id}.{extension}"), error),
        })?;
        Ok((header.message.content, arrays))
    }

    /// Once this returns, the file survives a loss of power.
    fn write(&self, path: &Path, fill: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
        let draft = draft_in(&self.folder)?;
        fill(draft.as_file())?;
        draft.as_file().sync_all()?;
        draft.persist(path)?;
        self.handle.sync_all()
    }

    /// Stores a job, if its user's jobs and results then stay within `quota`.
    pub fn add(
        &self,
        (id, label): (u64, &Label),
        spec: &JobSpec,
        inputs: &[Array],
        quota: usize,
    ) -> Result<(), Error> {
        // Even an empty job takes a block.
        let cost = |bytes: usize| bytes.max(4096);
        let mut records = self.records.lock();
        let own = records.values().filter(|record| record.label.user == label.user);
        let total = own.map(|record| cost(record.bytes)).sum::<usize>() + cost(label.bytes);
        if total > quota {
            let message = format!(
                "your stored jobs would pass your quota of {}; see `rowband result --remove`",
                size_text(quota)
            );
            return Err(Error::failed(Code::Quota, message).over_limit(total, quota));
        }
        records.insert(id, Record { label: label.clone(), bytes: label.bytes, ending: None });
        drop(records);
        let stored = Stored { label: label.clone(), content: spec };
        let written =
            self.write(&self.path(id, "job"), |to| frame::write(to, &stored, inputs, None));
        written.map_err(|error| {
            self.records.lock().remove(&id);
            self.discard(id, &["job"]);
            failure("store the job", error)
        })
    }

    /// The jobs that have not ended.
    pub fn pending(&self) -> Vec<(u64, Label)> {
        let records = self.records.lock();
        let pending = records.iter().filter(|(_, record)| record.ending.is_none());
        pending.map(|(&id, record)| (id, record.label.clone())).collect()
    }

    pub fn job(&self, id: u64) -> Result<(JobSpec, Vec<Array>), Error> {
        self.read(id, "job")
    }

    pub fn starts(&self, id: u64) -> u64 {
        self.path(id, "starts").metadata().map_or(0, |file| file.len())
    }

    /// A length takes no block, so this works on a full disk.
    pub fn set_starts(&self, id: u64, starts: u64) {
        let file = File::options().create(true).append(true).open(self.path(id, "starts"));
        if let Err(error) = file.and_then(|file| file.set_len(starts)) {
            log::warn!("cannot count the starts of job {id}: {error}");
        }
    }

    /// Stores a job's result. If that fails, the failure is its result until the next daemon runs
    /// it again.
    pub fn end(&self, id: u64, label: &Label, (reply, arrays): Answer) {
        let stored = Stored { label: label.clone(), content: &reply };
        let written =
            self.write(&self.path(id, "result"), |to| frame::write(to, &stored, &arrays, None));
        let (reply, bytes) = match written {
            Ok(()) => {
                let bytes = self.tidy(id, label, &reply, frame::room_for(&arrays));
                (reply, bytes)
            }
            Err(error) => {
                log::error!("cannot store the result of job {id}: {error}");
                self.discard(id, &["starts"]);
                (Reply::Error(failure("store the result", error)), label.bytes)
            }
        };
        let ending = Some(Ending::of(&reply, SystemTime::now()));
        self.records.lock().insert(id, Record { label: label.clone(), bytes, ending });
    }

    /// The error, if any, that a user's job ended with.
    fn verdict(&self, user: u32, id: u64) -> Result<Option<Error>, Error> {
        match self.records.lock().get(&id).filter(|record| record.label.user == user) {
            Some(Record { ending: Some(ending), .. }) => Ok(ending.error.clone()),
            Some(_) => Err(Error::failed(Code::NotEnded, format!("job {id} has not ended"))),
            None => Err(no_such_job(id)),
        }
    }

    pub fn has_ended(&self, user: u32, id: u64) -> Result<(), Error> {
        self.verdict(user, id).map(drop)
    }

    pub fn result(&self, user: u32, id: u64, with_arrays: bool) -> Result<Answer, Error> {
        match self.verdict(user, id)? {
            Some(error) => Err(error),
            None if with_arrays => self.read(id, "result"),
            None => Ok(self.header::<Reply>(id, "result")?.0.message.content.alone()),
        }
    }

    pub fn owner(&self, id: u64) -> Option<u32> {
        self.records.lock().get(&id).map(|record| record.label.user)
    }

    /// The jobs that have ended, of the users that it `shows`, each with its user.
    pub fn ended(&self, shows: impl Fn(u32) -> bool) -> Vec<(u32, JobSummary)> {
        let summary = |(&id, Record { label, ending, .. }): (&u64, &Record)| {
            let Ending { status, error, .. } = ending.as_ref().filter(|_| shows(label.user))?;
            let status = Some(*status);
            let error = error.clone();
            Some((label.user, JobSummary { status, error, ..label.summary(id, Kind::Detached) }))
        };
        self.records.lock().iter().filter_map(summary).collect()
    }

    /// Forgets a job that has ended, unless its id might then be given again.
    pub fn remove(&self, id: u64) -> Result<(), Error> {
        self.ids.lock().outlive(id).map_err(|error| failure("note the job's id", error))?;
        // The result goes last, so that a crash here does not bring the job back to life.
        self.discard(id, &["job", "starts", "result"]);
        self.records.lock().remove(&id);
        Ok(())
    }

    /// Removes the jobs that ended over `retention` ago, and gives the time until the next is due.
    pub fn expire(&self, retention: Duration) -> Duration {
        let time_left = |(&id, record): (&u64, &Record)| {
            let age = record.ending.as_ref()?.time.elapsed().unwrap_or_default();
            Some((id, retention.saturating_sub(age)))
        };
        let all: Vec<_> = self.records.lock().iter().filter_map(time_left).collect();
        let (due, kept): (Vec<_>, Vec<_>) = all.into_iter().partition(|job| job.1.is_zero());
        if let Err(error) = due.into_iter().try_for_each(|(id, _)| self.remove(id)) {
            log::warn!("old results stay: {error}");
        }
        kept.into_iter().map(|job| job.1).min().unwrap_or(retention)
    }

    fn discard(&self, id: u64, extensions: &[&str]) {
        for extension in extensions {
            let _ = fs::remove_file(self.path(id, extension));
        }
    }
}
