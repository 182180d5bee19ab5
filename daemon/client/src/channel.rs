//! Reading and writing a Unix socket, with descriptors passed beside the bytes.

use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;

/// Room for a buffer for each input of any routine, and one for its results.
pub const MOST_BUFFERS: usize = 16;
const SPACE: usize = rustix::cmsg_space!(ScmRights(MOST_BUFFERS));

/// Reads one frame. It reads no further than asked, so the descriptors are that frame's own.
pub struct Inbound<'a> {
    socket: &'a UnixStream,
    /// The descriptors that have arrived.
    pub files: Vec<OwnedFd>,
}

impl<'a> Inbound<'a> {
    /// Starts on a frame.
    pub fn new(socket: &'a UnixStream) -> Self {
        Self { socket, files: Vec::new() }
    }
}

impl Read for Inbound<'_> {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let slices = &mut [IoSliceMut::new(bytes)];
        let received = net::recvmsg(self.socket, slices, &mut ancillary, RecvFlags::CMSG_CLOEXEC)?;
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(files) = message {
                self.files.extend(files);
            }
        }
        if self.files.len() > MOST_BUFFERS || received.flags.contains(ReturnFlags::CTRUNC) {
            return Err(io::Error::other(format!("a frame passes at most {MOST_BUFFERS} buffers")));
        }
        Ok(received.bytes)
    }
}

/// Writes one frame, and never raises SIGPIPE.
pub struct Outbound<'a> {
    /// Where to.
    pub socket: &'a UnixStream,
    /// The descriptors that go with its first byte.
    pub files: &'a [BorrowedFd<'a>],
}

impl Write for Outbound<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut space = [MaybeUninit::uninit(); SPACE];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !self.files.is_empty() {
            assert!(ancillary.push(SendAncillaryMessage::ScmRights(self.files)));
        }
        let slices = &[IoSlice::new(bytes)];
        let sent = net::sendmsg(self.socket, slices, &mut ancillary, SendFlags::NOSIGNAL)?;
        self.files = &[];
        Ok(sent)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
