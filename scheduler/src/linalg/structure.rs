//! What the user says of A, beyond its entries.

use rowband_core::internal::form::{Form, Half};
use rowband_core::internal::operation::{BadInput, Parameters};
use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};
use std::str::FromStr;

/// What A may be taken to be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Assume {
    /// Anything, and Cholesky's method is tried if it looks positive definite.
    #[default]
    Auto,
    /// Anything.
    General,
    /// Hermitian and positive definite. Its lower triangle is read.
    Positive,
    /// The same, from its upper triangle.
    PositiveUpper,
    /// Lower triangular. Only that triangle is read.
    Lower,
    /// Upper triangular. Only that triangle is read.
    Upper,
}

impl FromStr for Assume {
    type Err = value::Error;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        Self::deserialize(word.into_deserializer())
    }
}

impl Display for Assume {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// How to read A.
#[derive(Clone, Copy, Debug, Default)]
pub struct Structure {
    /// What it may be taken to be.
    pub assume: Assume,
    /// Whether its entries come column by column, as in Fortran.
    pub is_column_major: bool,
    /// Whether the system's matrix is its transpose.
    pub is_transposed: bool,
}

impl Structure {
    /// The parameters that say all this.
    pub const PARAMETERS: [&str; 3] = ["assume", "column-major", "transposed"];

    /// What a job's parameters say.
    pub fn read(parameters: &Parameters) -> Result<Self, BadInput> {
        let [assume, column_major, transposed] = Self::PARAMETERS;
        Ok(Self {
            assume: parameters.get(assume)?.unwrap_or_default(),
            is_column_major: parameters.get(column_major)?.unwrap_or_default(),
            is_transposed: parameters.get(transposed)?.unwrap_or_default(),
        })
    }

    pub(super) fn form(self, is_complex: bool) -> Form {
        let half = match self.assume {
            Assume::Auto | Assume::General => None,
            Assume::Positive | Assume::Lower => Some(Half::Lower),
            Assume::PositiveUpper | Assume::Upper => Some(Half::Upper),
        };
        Form {
            is_complex,
            half: half.map(|half| half.transposed_if(self.is_column_major)),
            is_hermitian: matches!(self.assume, Assume::Positive | Assume::PositiveUpper),
            is_transposed: self.is_column_major != self.is_transposed,
        }
    }
}
