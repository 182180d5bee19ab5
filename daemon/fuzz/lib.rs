//! What the fuzz targets share.

pub use rowband_formats::{Decimal, Delimiter, Expected, Layout, ReadOptions};

use bytes::Bytes;
use rowband_core::internal::array::Array;
use rowband_formats::{read_bytes, write_text};

/// Reads `content`, which may be refused. A small matrix must also survive a trip through text.
pub fn check(source: &str, content: &[u8], options: ReadOptions) {
    let options = ReadOptions { max_size: Some(1 << 20), ..options };
    match read_bytes(source, Bytes::copy_from_slice(content), &options) {
        Ok(loaded) => check_round_trip(&loaded.array),
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

fn check_round_trip(array: &Array) {
    // Rows of bare whole numbers may be ambiguous, and only floats are written with a point.
    if array.shape().len() != 2 || !(1..=64).contains(&array.len()) || array.dtype().size() == 1 {
        return;
    }
    let mut text = Vec::new();
    write_text(&mut text, array).unwrap();
    let back = read_bytes("back.txt", text.into(), &ReadOptions::default()).unwrap().array;
    assert_eq!(back.shape(), array.shape());
    for (was, is) in array.to_f64().into_iter().zip(back.to_f64()) {
        assert!(was.to_bits() == is.to_bits() || was.is_nan() && is.is_nan(), "{was} became {is}");
    }
}
