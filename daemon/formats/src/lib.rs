//! Arrays in files. A file is read as its author meant it, or refused with the place and the cause.
//!
//! The content decides how a file is read, and the extension how it is written. Every parser works
//! on bytes in memory, and checks a declared size against the limits before it allocates.

mod atomic;
mod binary;
mod buffer;
mod error;
mod input;
mod limits;
mod options;
mod order;
mod output;
mod picture;
mod reading;
mod source;
mod sparse;
mod system;
mod text;
mod trajectory;

pub use atomic::{is_standard_output, write_atomically};
pub use error::{Cause, Error, Place};
pub use input::{read, read_bytes, read_text};
pub use options::{BatchAxis, Decimal, Delimiter, Expected, Layout, ReadOptions};
pub use output::{Format, write, write_pages, write_sized, write_text};
pub use reading::Loaded;
pub use system::{System, read_system};
pub use trajectory::Trajectory;
