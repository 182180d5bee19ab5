//! MATLAB files, by the default variable and by a few names.

#![no_main]

use rowband_fuzz::{ReadOptions, check};

libfuzzer_sys::fuzz_target!(|content: &[u8]| {
    for source in ["a.mat", "a.mat:A", "a.mat:Problem.b"] {
        check(source, content, ReadOptions::default());
    }
});
