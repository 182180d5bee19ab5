//! Frames: a length, a JSON header and arrays. Sockets and the store's files hold the same ones.
//!
//! Nothing that a frame declares is allocated before it has been checked against a limit.

use bytes::Bytes;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::text::size_text;
use rowband_scheduler::host::{HostBuffer, copy};
use rowband_scheduler::report::{Code, Error};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::io::{self, BufWriter, ErrorKind, Read, Write};

const _: () = assert!(cfg!(target_endian = "little"), "arrays are sent as they lie in memory");

const VERSION: u32 = 1;
/// As in NumPy 1.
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
    /// Or else the offset in the connection's exported memory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    exported: Option<usize>,
}

/// The part of a frame that is JSON.
#[derive(Clone, Debug, PartialEq)]
pub struct Header<T> {
    /// What it says.
    pub message: T,
    arrays: Vec<Descriptor>,
    /// The passed buffer that is offered for the reply's arrays.
    pub results: Option<usize>,
    /// The offset from which exported memory is offered for its only array.
    pub landing: Option<usize>,
    /// Whether its first array is still being written, so that marks follow the frame.
    pub filling: bool,
}

#[derive(Deserialize)]
struct Versioned {
    #[serde(default)]
    version: Value,
}

#[derive(Deserialize)]
struct Fields<T> {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    arrays: Option<Vec<Descriptor>>,
    results: Option<usize>,
    landing: Option<usize>,
    #[serde(default)]
    filling: bool,
    #[serde(flatten)]
    message: T,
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

        // Another version's frame may have any other fields, so its own are not looked at.
        let Versioned { version } = serde_json::from_slice(&text).map_err(malformed)?;
        if version != VERSION {
            let message = format!("a frame has version {version}, and only {VERSION} is known");
            return Err(Error::failed(Code::Version, message));
        }
        let Fields { message, arrays, results, landing, filling, .. } =
            serde_json::from_slice(&text).map_err(malformed)?;
        let header =
            Self { message, arrays: arrays.unwrap_or_default(), results, landing, filling };
        header.check(limits).map(|()| header)
    }

    fn check(&self, limits: Limits) -> Result<(), Error> {
        let mut inline = 0_usize;
        let mut all = 0_usize;
        for Descriptor { dtype, shape, shared, exported } in &self.arrays {
            if shape.len() > MOST_DIMENSIONS {
                return Err(malformed(format!("an array has over {MOST_DIMENSIONS} dimensions")));
            }
            // An empty array's other extents still size loops and results, so they count too.
            let extents: Vec<_> = shape.iter().map(|&extent| extent.max(1)).collect();
            let bytes = dtype.bytes_in(&extents).ok_or_else(|| malformed("a shape overflows"))?;
            all = all.saturating_add(bytes);
            match shared {
                None if exported.is_none() && !shape.contains(&0) => {
                    inline = inline.saturating_add(bytes)
                }
                Some(_) if exported.is_some() => return Err(malformed("an array has two places")),
                Some((buffer, _)) if self.results == Some(*buffer) => {
                    return Err(malformed("the buffer for results holds an input"));
                }
                _ => {}
            }
        }
        if self.landing.is_some_and(|offset| !offset.is_multiple_of(ALIGNMENT)) {
            return Err(malformed("the landing is not aligned"));
        }
        // One that is not aligned would be copied at once.
        let first = self.arrays.first().and_then(|first| first.shared);
        if self.filling && first.is_none_or(|(_, offset)| !offset.is_multiple_of(ALIGNMENT)) {
            return Err(malformed("an array that is filling must be shared and aligned"));
        }
        within(limits.arrays, all, "the job's arrays take")?;
        within(limits.inline, inline, "the arrays outside shared memory take")
    }

    /// Whether some array lies in exported memory.
    pub fn has_exported(&self) -> bool {
        self.arrays.iter().any(|array| array.exported.is_some())
    }

    /// Reads the rest of the frame. Arrays in `buffers` are not copied.
    pub fn arrays(&self, from: &mut impl Read, buffers: &[Bytes]) -> Result<Vec<Array>, Error> {
        self.arrays_beside(from, buffers, None)
    }

    /// The same, where the connection may have exported `memory`.
    pub fn arrays_beside(
        &self,
        from: &mut impl Read,
        buffers: &[Bytes],
        memory: Option<&Array>,
    ) -> Result<Vec<Array>, Error> {
        self.results.map(|index| passed(buffers, index)).transpose()?;
        let read = |Descriptor { dtype, shape, shared, exported }: &Descriptor| {
            let length = dtype.bytes_in(shape).expect("the header was checked");
            if let Some(offset) = *exported {
                let has_room = |it: &&Array| offset.saturating_add(length) <= it.byte_len();
                let memory = memory.filter(has_room).filter(|_| offset.is_multiple_of(ALIGNMENT));
                let memory =
                    memory.ok_or_else(|| malformed("an array is not in exported memory"))?;
                return Ok(memory.view(offset, *dtype, shape));
            }
            let bytes = match *shared {
                Some((buffer, offset)) => {
                    let buffer = passed(buffers, buffer)?;
                    let end = offset.checked_add(length).filter(|&end| end <= buffer.len());
                    let end =
                        end.ok_or_else(|| malformed("a buffer is too short for its array"))?;
                    buffer.slice(offset..end)
                }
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

/// Reads how many bytes of a filling array are there. That is more than the `last`, up to `all`.
pub fn read_mark(from: &mut impl Read, last: usize, all: usize) -> Result<usize, Error> {
    let mut mark = [0; 8];
    fill(from, &mut mark)?;
    let mark = usize::try_from(u64::from_le_bytes(mark)).ok();
    let mark = mark.filter(|&mark| last < mark && mark <= all);
    mark.ok_or_else(|| malformed("a mark does not rise, or lies beyond its array"))
}

/// The buffer that a header refers to.
fn passed(buffers: &[Bytes], index: usize) -> Result<&Bytes, Error> {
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
    buffer: Option<(usize, &mut [u8])>,
) -> io::Result<()> {
    let mut buffer = buffer.filter(|(_, buffer)| room_for(arrays) <= buffer.len());
    let mut end = 0;
    let describe = |array: &Array| {
        let shared = buffer.as_mut().map(|(index, buffer)| {
            let offset = end;
            copy(&mut buffer[offset..][..array.bytes().len()], array.bytes());
            end += room_for(std::slice::from_ref(array));
            (*index, offset)
        });
        Descriptor { dtype: array.dtype(), shape: array.shape().to_vec(), shared, exported: None }
    };
    let descriptors = arrays.iter().map(describe).collect();
    write_parts(to, message, descriptors, if buffer.is_none() { arrays } else { &[] })
}

/// Writes a frame whose only array lies at this offset of exported memory.
pub fn write_landed(
    to: impl Write,
    message: &impl Serialize,
    array: &Array,
    offset: usize,
) -> io::Result<()> {
    let shape = array.shape().to_vec();
    let descriptor =
        Descriptor { dtype: array.dtype(), shape, shared: None, exported: Some(offset) };
    write_parts(to, message, vec![descriptor], &[])
}

fn write_parts(
    to: impl Write,
    message: &impl Serialize,
    arrays: Vec<Descriptor>,
    inline: &[Array],
) -> io::Result<()> {
    #[derive(Serialize)]
    struct Envelope<'a, T> {
        version: u32,
        #[serde(flatten)]
        message: &'a T,
        arrays: Vec<Descriptor>,
    }
    let header = serde_json::to_vec(&Envelope { version: VERSION, message, arrays })?;

    let mut to = BufWriter::new(to);
    let inline = inline.iter().map(|array| &array.bytes()[..]);
    let length = u32::try_from(header.len()).map_err(io::Error::other)?.to_le_bytes();
    let mut parts = [&length[..], &header].into_iter().chain(inline);
    let written = parts.try_for_each(|part| to.write_all(part)).and_then(|()| to.flush());
    // Dropping it would try a failed write again, and wait as long again.
    drop(to.into_parts());
    written
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{JobSpec, Request};
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    fn any_array() -> impl Strategy<Value = Array> {
        let dtypes = [Dtype::U8, Dtype::I32, Dtype::F32, Dtype::F64, Dtype::Complex128];
        let parts = (prop::sample::select(dtypes.to_vec()), prop::collection::vec(0..4usize, 0..4));
        parts.prop_flat_map(|(dtype, shape)| {
            prop::collection::vec(any::<u8>(), dtype.bytes_in(&shape).unwrap())
                .prop_map(move |bytes| Array::from_bytes(dtype, &shape, bytes.into()))
        })
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

        #[test]
        fn frames_read_back_and_damage_is_harmless(
            operation in ".{0,9}",
            arrays in prop::collection::vec(any_array(), 0..4),
            is_shared: bool,
            cut: prop::sample::Index,
            damage in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), b'0'..=b'9']), 1..4),
        ) {
            let request = Request::Run(JobSpec { operation, ..JobSpec::default() });
            let mut bytes = Vec::new();
            let mut buffer = vec![0; 4096];
            write(&mut bytes, &request, &arrays, is_shared.then_some((0, &mut buffer))).unwrap();
            let buffers = [Bytes::from(buffer)];
            let read = |mut bytes: &[u8]| {
                let header = Header::<Request>::read(&mut bytes, Limits::of_request(4096))?;
                header.arrays(&mut bytes, &buffers).map(|arrays| (header.message, arrays, bytes.len()))
            };
            prop_assert_eq!(read(&bytes), Ok((request, arrays, 0)));
            prop_assert!(read(&bytes[..cut.index(bytes.len())]).is_err());
            damage.iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = *byte);
            let held = read(&bytes).map_or(0, |frame| frame.1.iter().map(|it| it.bytes().len()).sum());
            prop_assert!(held <= 4096);
        }
    }
}
