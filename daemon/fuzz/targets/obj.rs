//! Wavefront OBJ meshes.

#![no_main]

use rowband_fuzz::{ReadOptions, check};

libfuzzer_sys::fuzz_target!(|content: &[u8]| check("a.obj", content, ReadOptions::default()));
