//! What every parser is given beside the bytes, and what it gives back.

use crate::error::{Fault, Result};
use crate::limits::Limits;
use crate::options::{Expected, ReadOptions};
use rowband_core::internal::array::Array;

/// An array in C order, and what was skipped or assumed to get it.
#[derive(Clone, Debug)]
pub struct Loaded {
    /// The values.
    pub array: Array,
    /// Sentences for the user, each starting with the file's name.
    pub notes: Vec<String>,
    /// The same for a file that may mean something else. Each names the flag that settles it.
    pub warnings: Vec<String>,
    /// What the file says of an operation's parameters, such as the `box` of an XYZ file.
    pub settings: Vec<(&'static str, String)>,
    pub(crate) is_matlab: bool,
}

pub(crate) struct Reading<'a> {
    pub options: &'a ReadOptions,
    pub limits: Limits,
    pub notes: Vec<String>,
    pub warnings: Vec<String>,
    pub settings: Vec<(&'static str, String)>,
    pub is_matlab: bool,
}

impl<'a> Reading<'a> {
    pub fn new(options: &'a ReadOptions) -> Self {
        Self {
            options,
            limits: Limits::new(options),
            notes: Vec::new(),
            warnings: Vec::new(),
            settings: Vec::new(),
            is_matlab: false,
        }
    }

    /// A table that is read with `shape` may be meant to have the `other` one. That is no matter if
    /// only `shape` will do, and a refusal if only the other will or nothing later would notice.
    pub fn doubt(&mut self, shape: [usize; 2], other: [usize; 2], why: &str) -> Result<()> {
        let expected = self.options.expected;
        match (expected, expected.allows(shape), expected.allows(other)) {
            (Expected::Rectangular, ..) | (_, false, true) => return Err(Fault::ambiguous(why)),
            (_, true, false) => {}
            _ => self.warnings.push(why.into()),
        }
        Ok(())
    }

    pub fn finish(self, file: impl std::fmt::Display, array: Array) -> Loaded {
        let named = |all: Vec<String>| all.iter().map(|one| format!("{file}: {one}")).collect();
        Loaded {
            array,
            notes: named(self.notes),
            warnings: named(self.warnings),
            settings: self.settings,
            is_matlab: self.is_matlab,
        }
    }
}
