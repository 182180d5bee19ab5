//! The expressions of `map`.

#![no_main]

use rowband_core::internal::{array::Array, operation::Parameters, operations};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let inputs = vec![Array::new(&[1], vec![1.0f64]); 2];
    let prepare = operations::find("map").unwrap().prepare;
    if let Err(error) = prepare(&Parameters::default().with("expr", text), &inputs) {
        assert!(!error.0.is_empty());
    }
});
