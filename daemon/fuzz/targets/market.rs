//! Matrix Market, with or without its banner.

#![no_main]

use rowband_fuzz::{ReadOptions, check};

libfuzzer_sys::fuzz_target!(|content: &[u8]| check("a.mtx", content, ReadOptions::default()));
