//! Bounds on what a file may make us allocate, checked before the memory is touched.

use super::error::{Fault, Result, counted, dimensions};
use super::options::ReadOptions;
use rowband_core::internal::array::Dtype;
use std::{fmt, fs, sync::LazyLock};

/// Deflate reaches about 1030 to 1, on a run of zeros. Text of real values stays under 20.
const DEFAULT_EXPANSION: usize = 200;
/// A gzip stream may expand to this much at any ratio. It costs this much to refuse one.
const STREAM_ALLOWANCE: usize = 64 << 20;
/// The same where the size is declared, and so refusing is free.
const DECLARED_ALLOWANCE: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub size: usize,
    size_is_default: bool,
    expansion: usize,
}

impl Limits {
    pub fn new(options: &ReadOptions) -> Self {
        static MEMORY: LazyLock<usize> = LazyLock::new(usable_memory);
        Self {
            size: options.max_size.unwrap_or_else(|| *MEMORY / 2),
            size_is_default: options.max_size.is_none(),
            expansion: options.max_expansion.unwrap_or(DEFAULT_EXPANSION),
        }
    }

    pub fn check_size(self, what: &str, bytes: usize) -> Result<()> {
        if bytes <= self.size {
            return Ok(());
        }
        let limit = ByteCount(self.size);
        Err(Fault::too_large(format!("{what} is over the limit of {limit}; --max-size raises it")))
    }

    /// The bytes in an array of this shape. An empty array is held to the limit as if its zero
    /// extents were one, since code that loops over the others would otherwise never finish.
    pub fn check_array(self, dtype: Dtype, shape: &[usize]) -> Result<usize> {
        let nonzero: Vec<usize> = shape.iter().map(|&extent| extent.max(1)).collect();
        let what = format!("an array of {}", dimensions(shape));
        let Some(bytes) = dtype.bytes_in(&nonzero) else {
            return Err(Fault::too_large(format!("{what} is larger than any memory")));
        };
        self.check_size(&format!("{what} ({})", ByteCount(bytes)), bytes)?;
        Ok(if shape.contains(&0) { 0 } else { bytes })
    }

    /// As [`Self::check_array`], and refuses a huge matrix that a few entries claim to describe.
    pub fn check_sparse(self, dtype: Dtype, shape: [usize; 2], entries: usize) -> Result<usize> {
        let bytes = self.check_array(dtype, &shape)?;
        let mostly_empty_rows = entries < shape[0].max(shape[1]) / 2;
        if self.size_is_default && bytes > DECLARED_ALLOWANCE && mostly_empty_rows {
            return Err(Fault::too_large(format!(
                "a matrix of {} with only {} would take {}; set --max-size if that is meant",
                dimensions(&shape),
                counted(entries, "entry"),
                ByteCount(bytes)
            )));
        }
        Ok(bytes)
    }

    /// Checks a stream that has made `expanded` bytes out of `compressed` so far.
    pub fn check_stream(self, compressed: usize, expanded: usize) -> Result<()> {
        self.check_expansion(compressed, expanded, STREAM_ALLOWANCE)
    }

    /// Checks a member of an archive that says how large it will be.
    pub fn check_declared(self, compressed: usize, expanded: usize) -> Result<()> {
        self.check_expansion(compressed, expanded, DECLARED_ALLOWANCE)
    }

    fn check_expansion(self, compressed: usize, expanded: usize, allowance: usize) -> Result<()> {
        self.check_size("the expanded data", expanded)?;
        if expanded <= allowance.max(compressed.saturating_mul(self.expansion)) {
            return Ok(());
        }
        Err(Fault::too_large(format!(
            "the data expands past {} and over the limit of {} times its size; \
             --max-expansion 2000 allows any file",
            ByteCount(allowance),
            self.expansion
        )))
    }
}

/// The machine's memory, or the container's share of it.
fn usable_memory() -> usize {
    let first_number = |path: &str| -> Option<usize> {
        fs::read_to_string(path).ok()?.split_whitespace().find_map(|word| word.parse().ok())
    };
    let machine = first_number("/proc/meminfo").unwrap_or(16 << 20).saturating_mul(1024);
    machine.min(first_number("/sys/fs/cgroup/memory.max").unwrap_or(usize::MAX))
}

/// Displays as `1.5 GiB`.
pub(super) struct ByteCount(pub usize);

impl fmt::Display for ByteCount {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let power = self.0.max(1).ilog(1024) as usize;
        if power == 0 {
            return write!(out, "{} bytes", self.0);
        }
        let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power - 1];
        write!(out, "{:.1} {unit}", self.0 as f64 / 1024f64.powi(power as i32))
    }
}
