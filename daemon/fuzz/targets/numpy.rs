//! .npy and .npz. Checksums would hide the members of an archive from the fuzzer, so content of
//! the form `@@name=bytes@@name=bytes` is packed into one here.

#![no_main]

use memchr::memmem;
use rowband_fuzz::{ReadOptions, check};
use std::io::{Cursor, Write};
use zip::{CompressionMethod, ZipWriter, write::SimpleFileOptions};

fn pack(mut members: &[u8]) -> Option<Vec<u8>> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
    while let Some(rest) = members.strip_prefix(b"@@") {
        let member;
        (member, members) = rest.split_at(memmem::find(rest, b"@@").unwrap_or(rest.len()));
        let (name, bytes) = member.split_at(memchr::memchr(b'=', member)?);
        zip.start_file(format!("{}.npy", str::from_utf8(name).ok()?), stored).ok()?;
        zip.write_all(&bytes[1..]).ok()?;
    }
    Some(zip.finish().ok()?.into_inner())
}

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    let packed = content.starts_with(b"@@").then(|| pack(content)).flatten();
    check("a.npz", packed.as_deref().unwrap_or(content), ReadOptions::default());
});
