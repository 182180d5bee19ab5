//! NumPy's and MATLAB's formats.

mod elements;
pub(super) mod mat;
mod mat_variable;
pub(super) mod npy;
pub(super) mod npz;
pub(super) mod order;
mod scipy;

use super::error::{Fault, Result};
use crate::buffer::Buffer;
use bytes::Bytes;
use std::io::Read;

/// The rest of a compressed stream, which must be `length` bytes and pass its checksum.
fn inflate_exactly(stream: &mut impl Read, length: usize) -> Result<Bytes> {
    let mut buffer = Buffer::new(length)?;
    stream.read_exact(buffer.values_mut()).map_err(Fault::damaged)?;
    match stream.read(&mut [0]).map_err(Fault::damaged)? {
        0 => Ok(buffer.freeze()),
        _ => Err(Fault::invalid("there is more data than its header declares")),
    }
}
