//! Sizes and shapes, as messages spell them.

use alloc::{format, string::String, string::ToString, vec::Vec};

/// `1.5 GiB`.
pub fn size_text(bytes: usize) -> String {
    match bytes.max(1).ilog(1024) as usize {
        0 => format!("{bytes} bytes"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power - 1];
            format!("{:.1} {unit}", bytes as f64 / (1u64 << (10 * power)) as f64)
        }
    }
}

/// `2 x 3`.
pub fn dimensions(shape: &[usize]) -> String {
    shape.iter().map(usize::to_string).collect::<Vec<_>>().join(" x ")
}
