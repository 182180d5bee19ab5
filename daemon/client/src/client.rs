//! One connection to a daemon, which asks one thing at a time.

use crate::channel::{Inbound, Outbound};
use crate::frame::{self, Header, Limits, malformed};
use crate::message::{Answer, Reply, Request};
use crate::{address, shared::Shared};
use rowband_core::internal::array::Array;
use rowband_scheduler::report::{Code, Error, Outcome};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::path::Path;

/// Larger inputs go through shared memory. A socket's buffer holds about this much, so beyond it
/// the sender would wait for the reader.
const LARGEST_INLINE: usize = 256 << 10;

/// Dropping it cancels its job, unless that was detached.
pub struct Client {
    socket: UnixStream,
    /// Kept from job to job, since fresh pages cost more than the copy.
    staging: Option<(Shared, OwnedFd)>,
}

impl Client {
    /// Connects to the daemon that is named or found, if there is one.
    pub fn find(socket: Option<&Path>) -> Result<Option<Self>, Error> {
        Ok(address::find(socket)?.map(|socket| Self { socket, staging: None }))
    }

    /// The same, where having none is an error.
    pub fn connect(socket: Option<&Path>) -> Result<Self, Error> {
        Self::find(socket)?.ok_or_else(|| {
            Error::failed(Code::NoDaemon, "no daemon is running; start one with `rowband serve`")
        })
    }

    /// Sends a request that has no arrays, and gives its reply.
    pub fn ask(&mut self, request: &Request) -> Result<Reply, Error> {
        Ok(self.exchange(request, &[], |_| ())?.0)
    }

    /// Sends a request whose reply is a job's outcome.
    pub fn outcome(
        &mut self,
        request: &Request,
        inputs: &[Array],
        on_progress: impl FnMut(f64),
    ) -> Result<Outcome, Error> {
        match self.exchange(request, inputs, on_progress)? {
            (Reply::Done { mut report, trace, componentwise_error }, arrays) => {
                if let Some(solve) = &mut report.solve {
                    solve.componentwise_error = solve.componentwise_error.or(componentwise_error);
                }
                Ok(Outcome { arrays, report: *report, trace: *trace.unwrap_or_default() })
            }
            _ => Err(unexpected()),
        }
    }

    /// Sends any request, and waits for its last reply.
    pub fn exchange(
        &mut self,
        request: &Request,
        inputs: &[Array],
        mut on_progress: impl FnMut(f64),
    ) -> Result<Answer, Error> {
        let room = frame::room_for(inputs);
        if room > LARGEST_INLINE
            && self.staging.as_ref().is_none_or(|old| old.0.as_ref().len() < room)
        {
            self.staging = None;
            self.staging = Some(Shared::create(room)?);
        }
        let staging = self.staging.as_mut().filter(|_| room > LARGEST_INLINE);
        let (buffer, file) =
            staging.map(|(buffer, file)| ((0, buffer.as_mut()), OwnedFd::as_fd(file))).unzip();
        let to = Outbound { socket: &self.socket, files: file.as_slice() };
        // A daemon that refuses a frame says why and hangs up, so there may still be a reply.
        if frame::write(to, request, inputs, buffer).is_err() {
            let _ = self.socket.shutdown(std::net::Shutdown::Write);
        }
        loop {
            match self.receive().map_err(lost)? {
                (Reply::Progress { fraction }, _) => on_progress(fraction),
                (Reply::Error(error), _) => return Err(error),
                answer => return Ok(answer),
            }
        }
    }

    fn receive(&self) -> Result<Answer, Error> {
        let mut from = Inbound::new(&self.socket);
        let header = Header::read(&mut from, Limits::TRUSTING)?;
        let arrays = header.arrays(&mut from, &[])?;
        Ok((header.message, arrays))
    }
}

fn lost(error: Error) -> Error {
    Error::failed(error.code, error.message).context("the connection to the daemon broke")
}

/// The error for a reply of the wrong kind.
pub fn unexpected() -> Error {
    lost(malformed("the reply does not suit the request"))
}
