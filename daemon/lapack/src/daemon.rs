//! A connection to the daemon, with the shared memory that its jobs' arrays pass through.

use crate::job::Job;
use crate::threads;
use bytes::Bytes;
use rowband_client::channel::{Inbound, Outbound};
use rowband_client::client::unexpected;
use rowband_client::frame::{self, Header, Limits};
use rowband_client::message::{Answer, Reply, Request};
use rowband_client::{address, shared::Shared};
use rowband_core::internal::device::DeviceKind;
use rowband_scheduler::report::{Code, Error, Outcome};
use serde_json::json;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

/// A daemon that takes longer to say how it is counts as lost.
const PATIENCE: Duration = Duration::from_secs(20);

/// Each array starts on a cache line.
const ALIGNMENT: usize = 64;

const PAGE: usize = 4096;

pub struct Session {
    socket: UnixStream,
    /// Kept from job to job, since fresh pages cost more than the copy.
    inputs: Option<(Shared, OwnedFd)>,
    results: Option<(Bytes, OwnedFd)>,
}

impl Session {
    /// Connects to the daemon that the command line would find, if there is one.
    pub fn find() -> Result<Option<Self>, Error> {
        Ok(address::find(None)?.map(|socket| Self { socket, inputs: None, results: None }))
    }

    /// The rate in `f64` of its fastest GPU, or 0. This also shows that it is still there.
    pub fn rate(&self) -> Result<f64, Error> {
        self.socket.set_read_timeout(Some(PATIENCE))?;
        let to = Outbound { socket: &self.socket, files: &[] };
        frame::write(to, &Request::Status, &[], None).map_err(disconnected)?;
        let (Reply::Status(overview), _) = self.receive(&[])? else { return Err(unexpected()) };
        self.socket.set_read_timeout(None)?;
        let gpus =
            overview.devices.iter().filter(|it| it.kind == DeviceKind::Gpu && it.fault.is_none());
        Ok(gpus.map(|gpu| gpu.f64_rate).fold(0.0, f64::max))
    }

    /// The outcome's arrays lie in shared memory, which the next job writes over.
    pub fn run(&mut self, job: &Job) -> Result<Outcome, Error> {
        let room = job.inputs.iter().map(|input| input.bytes().next_multiple_of(ALIGNMENT)).sum();
        let (inputs, inputs_file) = grown(&mut self.inputs, room, |shared| shared)?;
        let old = self.results.as_ref().map(|it| it.0.len());
        let (results, results_file) =
            grown(&mut self.results, job.result_bytes + 4 * ALIGNMENT, Bytes::from_owner)?;

        let t = std::time::Instant::now();
        let mut header = json!(Request::Run(job.spec.clone()));
        let mut arrays = Vec::new();
        let mut offset = 0;
        for input in &job.inputs {
            (input.fill)(&mut inputs.as_mut()[offset..][..input.bytes()]);
            arrays.push(json!({"dtype": input.dtype, "shape": input.shape, "shared": [0, offset]}));
            offset += input.bytes().next_multiple_of(ALIGNMENT);
        }
        header["version"] = 1.into();
        header["arrays"] = arrays.into();
        header["results"] = 1.into();
        let header = header.to_string();
        let frame = [&(header.len() as u32).to_le_bytes(), header.as_bytes()].concat();
        let files = &[OwnedFd::as_fd(inputs_file), OwnedFd::as_fd(results_file)];
        Outbound { socket: &self.socket, files }.write_all(&frame).map_err(disconnected)?;
        let filled = t.elapsed();

        let results = results.clone();
        if old != Some(results.len()) {
            map_pages(&results);
        }
        let mapped = t.elapsed();
        let answer = self.receive(&[Bytes::new(), results])?;
        if std::env::var_os("PHASES").is_some() {
            eprintln!("PHASE filled {filled:?} mapped {mapped:?} answered {:?}", t.elapsed());
        }
        match answer {
            (Reply::Done { report, .. }, arrays) => {
                Ok(Outcome { arrays, report: *report, trace: Default::default() })
            }
            _ => Err(unexpected()),
        }
    }

    fn receive(&self, buffers: &[Bytes]) -> Result<Answer, Error> {
        let mut from = Inbound::new(&self.socket);
        let header = Header::read(&mut from, Limits::TRUSTING)?;
        let arrays = header.arrays(&mut from, buffers)?;
        match header.message {
            Reply::Error(error) => Err(error),
            reply => Ok((reply, arrays)),
        }
    }
}

fn disconnected(error: std::io::Error) -> Error {
    Error::failed(Code::Disconnected, error)
}

/// The `buffer`, which is made anew if it has less than `size`.
fn grown<T: AsRef<[u8]>>(
    buffer: &mut Option<(T, OwnedFd)>,
    size: usize,
    wrap: fn(Shared) -> T,
) -> Result<&mut (T, OwnedFd), Error> {
    let kept = buffer.take().filter(|kept| kept.0.as_ref().len() >= size);
    let made = || Shared::create(size.max(PAGE)).map(|(shared, file)| (wrap(shared), file));
    Ok(buffer.insert(kept.map_or_else(made, Ok)?))
}

/// Has the system make a buffer's pages, in the time that the daemon takes to fill it.
fn map_pages(buffer: &[u8]) {
    threads::for_each(buffer.chunks(512 * PAGE), buffer.len() / 4, |pages| {
        pages.iter().step_by(PAGE).for_each(|&byte| _ = std::hint::black_box(byte));
    });
}
