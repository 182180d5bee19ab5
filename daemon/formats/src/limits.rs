//! Bounds on what a file may make us allocate, checked before the memory is touched.

use crate::error::{Fault, Result, counted, dimensions, size_text};
use crate::options::ReadOptions;
use rowband_core::internal::array::Dtype;

/// For a caller that does not say how much the machine has.
const ASSUMED_MEMORY: usize = 16 << 30;
/// Deflate reaches about 1030 to 1, on a run of zeros. Text of real values stays under 20.
const DEFAULT_EXPANSION: usize = 200;
/// A gzip stream may expand to this much at any ratio. It costs this much to refuse one.
const STREAM_ALLOWANCE: usize = 64 << 20;
/// The same where the size is declared, and so refusing is free.
const DECLARED_ALLOWANCE: usize = 1 << 30;

#[derive(Clone, Copy)]
pub(crate) struct Limits {
    pub size: usize,
    size_is_default: bool,
    expansion: usize,
}

impl Limits {
    pub fn new(options: &ReadOptions) -> Self {
        Self {
            size: options.max_size.unwrap_or_else(|| options.memory.unwrap_or(ASSUMED_MEMORY) / 2),
            size_is_default: options.max_size.is_none(),
            expansion: options.max_expansion.unwrap_or(DEFAULT_EXPANSION),
        }
    }

    pub fn check_size(self, what: &str, bytes: usize) -> Result<()> {
        if bytes <= self.size {
            return Ok(());
        }
        let limit = size_text(self.size);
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
        self.check_size(&format!("{what} ({})", size_text(bytes)), bytes)?;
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
                size_text(bytes)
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
            size_text(allowance),
            self.expansion
        )))
    }
}
