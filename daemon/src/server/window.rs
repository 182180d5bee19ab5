//! Device memory that one client has mapped, and the arrays that it has put there.
//!
//! Devices copy such an array where it lies. What the host asks to see of it is fetched, and a
//! reader has no way to fail. So a fetch that fails gives zeros, and [`Window::settle`] then
//! condemns the job.

use bytes::Bytes;
use rowband_core::internal::array::{Array, Dtype, Resident};
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::list::Source;
use rowband_scheduler::host::{HostBuffer, phantom};
use rowband_scheduler::report::{Code, Error};
use rowband_vulkan::{Exported, Span};
use std::any::Any;
use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub struct Window {
    pub memory: Arc<Exported>,
    /// The bytes that the host has read since they were last counted.
    fetched: AtomicUsize,
    failure: OnceLock<Error>,
}

impl Window {
    /// Makes one on the device with this UUID, and gives the descriptors for its client.
    pub fn open(uuid: &str, bytes: usize) -> Result<(Arc<Self>, Vec<OwnedFd>), Error> {
        let (memory, files) = Exported::new(uuid, bytes).map_err(unusable)?;
        let window = Self { memory: memory.into(), fetched: 0.into(), failure: OnceLock::new() };
        Ok((window.into(), files))
    }

    /// Takes over what the client has just written.
    pub fn acquire(&self) {
        self.memory.acquire().unwrap_or_else(|error| self.fail(unusable(error)));
    }

    /// Hands a result over to the client.
    pub fn release(&self) {
        self.memory.release().unwrap_or_else(|error| self.fail(unusable(error)));
    }

    /// Its bytes from `start` on.
    pub fn contents(self: &Arc<Self>, start: usize) -> Array {
        let span = Span { memory: self.memory.clone(), start };
        let len = self.memory.bytes().saturating_sub(start);
        let view = View { window: self.clone(), span, len, fetched: OnceLock::new() };
        Array::resident(Dtype::U8, &[len], Arc::new(view))
    }

    /// Ends a job, and gives the bytes that it brought to the host.
    pub fn settle(&self) -> Result<usize, Error> {
        self.failure.get().cloned().map_or(Ok(self.fetched.swap(0, Relaxed)), Err)
    }

    fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
    }
}

/// Where a resident array lies in its window.
pub fn offset_of(array: &Array) -> usize {
    array.place().and_then(<dyn Any>::downcast_ref::<Span>).expect("it is in a window").start
}

fn unusable(error: DeviceError) -> Error {
    let code = if error == DeviceError::OutOfMemory { Code::NoMemory } else { Code::NoDevice };
    Error::failed(code, format!("the device for exported memory {error}"))
}

struct View {
    window: Arc<Window>,
    span: Span,
    len: usize,
    fetched: OnceLock<Bytes>,
}

impl Resident for View {
    fn place(&self) -> &dyn Any {
        &self.span
    }

    fn part(&self, bytes: Range<usize>) -> Arc<dyn Resident> {
        Arc::new(Self {
            window: self.window.clone(),
            span: Span { start: self.span.start + bytes.start, ..self.span.clone() },
            len: bytes.len(),
            fetched: self.fetched.get().map_or_else(OnceLock::new, |all| all.slice(bytes).into()),
        })
    }

    fn fetched(&self) -> &Bytes {
        self.fetched.get_or_init(|| self.gather(std::slice::from_ref(&(0..self.len))))
    }

    fn gather(&self, runs: &[Range<usize>]) -> Bytes {
        let len = runs.iter().map(Range::len).sum();
        let fetch = || {
            let mut buffer = HostBuffer::new(len)?;
            self.span.read(runs, buffer.values_mut()).map_err(unusable)?;
            Ok(buffer.freeze())
        };
        self.window.fetched.fetch_add(len, Relaxed);
        fetch().unwrap_or_else(|error| {
            self.window.fail(error);
            phantom(len).expect("zeros take no memory")
        })
    }
}
