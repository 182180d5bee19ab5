//! A connection to the daemon, with the shared memory that its jobs' arrays pass through.

use crate::job::Job;
use bytes::Bytes;
use rowband_client::channel::{Inbound, Outbound};
use rowband_client::client::unexpected;
use rowband_client::frame::{self, Header, Limits};
use rowband_client::message::{Answer, Reply, Request};
use rowband_client::{address, shared::Shared};
use rowband_core::internal::device::DeviceKind;
use rowband_scheduler::host::HUGE_PAGE;
use rowband_scheduler::report::{Code, Error, Outcome};
use serde_json::json;
use std::io::Write;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::thread::{self, Builder, Scope};
use std::time::Duration;

/// A daemon that takes longer to say how it is counts as lost.
const PATIENCE: Duration = Duration::from_secs(20);

/// Each array starts on a cache line.
const ALIGNMENT: usize = 64;

/// The factors, the swaps and X.
const MOST_RESULTS: usize = 3;

const PAGE: usize = 4096;

/// One file's pages are made under one lock, at about 4 GB/s. More threads would only spin on it.
const MAPPERS: usize = 3;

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
        let (Reply::Status(overview), _) = receive(&self.socket, &[])? else {
            return Err(unexpected());
        };
        self.socket.set_read_timeout(None)?;
        let gpus =
            overview.devices.iter().filter(|it| it.kind == DeviceKind::Gpu && it.fault.is_none());
        Ok(gpus.map(|gpu| gpu.f64_rate).fold(0.0, f64::max))
    }

    /// The outcome's arrays lie in shared memory, which the next job writes over.
    pub fn run(&mut self, job: &Job) -> Result<Outcome, Error> {
        let room = job.inputs.iter().map(|input| input.bytes().next_multiple_of(ALIGNMENT)).sum();
        let (inputs, inputs_file) = grown(&mut self.inputs, room, |shared| shared)?;
        let mapped = self.results.as_ref().map_or(0, |old| old.0.len());
        let room = job.result_bytes + MOST_RESULTS * ALIGNMENT;
        let (results, results_file) = grown(&mut self.results, room, Bytes::from_owner)?;
        let socket = &self.socket;
        let answer = thread::scope(|scope| {
            if results.len() > mapped.max(HUGE_PAGE) {
                map_pages(scope, results);
            }
            let frame = stage(job, inputs.as_mut());
            let files = &[OwnedFd::as_fd(inputs_file), OwnedFd::as_fd(results_file)];
            Outbound { socket, files }.write_all(&frame).map_err(disconnected)?;
            receive(socket, &[Bytes::new(), results.clone()])
        });
        let (Reply::Done { report, .. }, arrays) = answer? else { return Err(unexpected()) };
        Ok(Outcome { arrays, report: *report, trace: Default::default() })
    }
}

/// Copies a job's inputs into `buffer`, the first that is passed, and gives the frame that asks for it.
fn stage(job: &Job, buffer: &mut [u8]) -> Vec<u8> {
    let mut arrays = Vec::new();
    let mut offset = 0;
    for input in &job.inputs {
        (input.fill)(&mut buffer[offset..][..input.bytes()]);
        arrays.push(json!({"dtype": input.dtype, "shape": input.shape, "shared": [0, offset]}));
        offset += input.bytes().next_multiple_of(ALIGNMENT);
    }
    let mut header = json!(Request::Run(job.spec.clone()));
    header["version"] = 1.into();
    header["arrays"] = arrays.into();
    header["results"] = 1.into();
    let header = header.to_string();
    [&(header.len() as u32).to_le_bytes(), header.as_bytes()].concat()
}

fn receive(socket: &UnixStream, buffers: &[Bytes]) -> Result<Answer, Error> {
    let mut from = Inbound::new(socket);
    let header = Header::read(&mut from, Limits::TRUSTING)?;
    let arrays = header.arrays(&mut from, buffers)?;
    match header.message {
        Reply::Error(error) => Err(error),
        reply => Ok((reply, arrays)),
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

/// Has the system make a buffer's pages, while the inputs are copied and the daemon works.
fn map_pages<'a>(scope: &'a Scope<'a, '_>, buffer: &'a [u8]) {
    for part in buffer.chunks(buffer.len().div_ceil(MAPPERS)) {
        let touch = || part.iter().step_by(PAGE).for_each(|&byte| _ = std::hint::black_box(byte));
        let _ = Builder::new().spawn_scoped(scope, touch);
    }
}
