//! Frames: a length, a JSON header and arrays. Sockets and the store's files hold the same ones.
//!
//! Nothing that a frame declares is allocated before it has been checked against a limit.

use super::shared::Shared;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::text::size_text;
use rowband_scheduler::host::HostBuffer;
use rowband_scheduler::report::{Code, Error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::sync::Arc;

const _: () = assert!(cfg!(target_endian = "little"), "arrays are sent as they lie in memory");

const VERSION: u32 = 1;
const MOST_DIMENSIONS: usize = 32;
/// Arrays in shared memory start on a cache line.
const ALIGNMENT: usize = 64;

/// The most bytes that a frame may declare.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// In its header.
    pub header: usize,
    /// In the arrays that follow the header.
    pub inline: usize,
    /// In all its arrays.
    pub arrays: usize,
}

impl Limits {
    /// For what the daemon wrote. A report may list millions of failed members.
    pub const TRUSTING: Self = Self { header: 1 << 30, inline: usize::MAX, arrays: usize::MAX };

    /// For a client's request, given the size of the largest job.
    pub fn of_request(arrays: usize) -> Self {
        Self { header: 1 << 20, inline: 64 << 20, arrays }
    }

    /// Refuses a buffer that no job could need, even if it was grown by doubling.
    pub fn check_buffer(self, size: usize) -> Result<(), Error> {
        within(self.arrays.saturating_mul(2), size, "a buffer takes")
    }
}

/// An array's type and shape, and where its bytes are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Descriptor {
    dtype: Dtype,
    shape: Vec<usize>,
    /// Which of the passed buffers, and the offset in it. With none, the bytes follow the header.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    shared: Option<(usize, usize)>,
}

/// The part of a frame that is JSON.
#[derive(Clone, Debug, PartialEq)]
pub struct Header<T> {
    /// What it says.
    pub message: T,
    arrays: Vec<Descriptor>,
    /// The passed buffer that is offered for the reply's arrays.
    pub results: Option<usize>,
}

/// The error for a frame that breaks the protocol.
pub fn malformed(why: impl std::fmt::Display) -> Error {
    Error::invalid(Code::Protocol, format!("a bad frame: {why}"))
}

fn within(limit: usize, bytes: usize, what: &str) -> Result<(), Error> {
    if bytes <= limit {
        return Ok(());
    }
    let message = format!("{what} {}, and the limit is {}", size_text(bytes), size_text(limit));
    Err(Error::failed(Code::TooLarge, message).over_limit(bytes, limit))
}

fn fill(from: &mut impl Read, bytes: &mut [u8]) -> Result<(), Error> {
    from.read_exact(bytes).map_err(|error| match error.kind() {
        ErrorKind::WouldBlock => Error::failed(Code::Stalled, "a frame stalled halfway"),
        ErrorKind::UnexpectedEof => Error::failed(Code::Disconnected, "the data ended early"),
        _ => Error::failed(Code::Disconnected, error),
    })
}

impl<T: DeserializeOwned> Header<T> {
    /// Reads the start of a frame.
    pub fn read(from: &mut impl Read, limits: Limits) -> Result<Self, Error> {
        let mut length = [0; 4];
        fill(from, &mut length)?;
        let length = u32::from_le_bytes(length) as usize;
        within(limits.header, length, "the header takes")?;
        let mut text = vec![0; length];
        fill(from, &mut text)?;

        let mut fields: Map<String, Value> = serde_json::from_slice(&text).map_err(malformed)?;
        let version = fields.remove("version").unwrap_or_default();
        if version != VERSION {
            let message = format!("a frame has version {version}, and only {VERSION} is known");
            return Err(Error::failed(Code::Version, message));
        }
        let arrays: Option<_> = parse(fields.remove("arrays").unwrap_or_default())?;
        let results = parse(fields.remove("results").unwrap_or_default())?;
        let message = parse(fields.into())?;
        let header = Self { message, arrays: arrays.unwrap_or_default(), results };
        header.check(limits).map(|()| header)
    }

    fn check(&self, limits: Limits) -> Result<(), Error> {
        let (mut inline, mut all) = (0usize, 0usize);
        for Descriptor { dtype, shape, shared } in &self.arrays {
            if shape.len() > MOST_DIMENSIONS {
                return Err(malformed(format!("an array has over {MOST_DIMENSIONS} dimensions")));
            }
            // An empty array's other extents still size loops and results, so they count too.
            let extents: Vec<_> = shape.iter().map(|&extent| extent.max(1)).collect();
            let bytes = dtype.bytes_in(&extents).ok_or_else(|| malformed("a shape overflows"))?;
            all = all.saturating_add(bytes);
            match shared {
                None if !shape.contains(&0) => inline = inline.saturating_add(bytes),
                Some((buffer, _)) if self.results == Some(*buffer) => {
                    return Err(malformed("the buffer for results holds an input"));
                }
                _ => {}
            }
        }
        within(limits.arrays, all, "the job's arrays take")?;
        within(limits.inline, inline, "the arrays outside shared memory take")
    }

    /// Reads the rest of the frame. Arrays in `buffers` are not copied.
    pub fn arrays(
        &self,
        from: &mut impl Read,
        buffers: &[Arc<Shared>],
    ) -> Result<Vec<Array>, Error> {
        let read = |Descriptor { dtype, shape, shared }: &Descriptor| {
            let length = dtype.bytes_in(shape).expect("the header was checked");
            let bytes = match *shared {
                Some((buffer, offset)) => passed(buffers, buffer)?
                    .view(offset, length)
                    .ok_or_else(|| malformed("a buffer is too short for its array"))?,
                None => {
                    let mut buffer = HostBuffer::new(length)?;
                    fill(from, buffer.values_mut())?;
                    buffer.freeze()
                }
            };
            Ok(Array::from_bytes(*dtype, shape, bytes))
        };
        self.arrays.iter().map(read).collect()
    }
}

fn parse<T: DeserializeOwned>(value: Value) -> Result<T, Error> {
    serde_json::from_value(value).map_err(malformed)
}

/// The buffer that a header refers to.
pub fn passed(buffers: &[Arc<Shared>], index: usize) -> Result<&Arc<Shared>, Error> {
    buffers.get(index).ok_or_else(|| malformed(format!("buffer {index} was not passed")))
}

/// The bytes of shared memory that [`write()`] needs for `arrays`.
pub fn room_for(arrays: &[Array]) -> usize {
    arrays.iter().map(|array| array.bytes().len().next_multiple_of(ALIGNMENT)).sum()
}

/// Writes a frame. Its arrays go into the buffer with the given index, if there is one with room.
pub fn write(
    to: impl Write,
    message: &impl Serialize,
    arrays: &[Array],
    buffer: Option<(usize, &Shared)>,
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        version: u32,
        #[serde(flatten)]
        message: &'a T,
        arrays: Vec<Descriptor>,
    }
    let buffer = buffer.filter(|(_, buffer)| room_for(arrays) <= buffer.size());
    let mut end = 0;
    let describe = |array: &Array| {
        let shared = buffer.map(|(index, buffer)| {
            let offset = end;
            buffer.fill(offset, array.bytes());
            end += room_for(std::slice::from_ref(array));
            (index, offset)
        });
        Descriptor { dtype: array.dtype(), shape: array.shape().to_vec(), shared }
    };
    let envelope =
        Envelope { version: VERSION, message, arrays: arrays.iter().map(describe).collect() };
    let header = serde_json::to_vec(&envelope)?;

    let mut to = BufWriter::new(to);
    let inline = arrays.iter().filter(|_| buffer.is_none()).map(|array| &array.bytes()[..]);
    let length = u32::try_from(header.len()).map_err(io::Error::other)?.to_le_bytes();
    let mut parts = [&length[..], &header].into_iter().chain(inline);
    let written = parts.try_for_each(|part| to.write_all(part)).and_then(|()| to.flush());
    // Dropping it would try a failed write again, and wait as long again.
    drop(to.into_parts());
    written
}
