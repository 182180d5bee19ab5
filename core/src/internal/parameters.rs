//! An operation's settings, which stay text until the operation says what each should be.

use alloc::{collections::BTreeMap, format, string::String, vec::Vec};
use core::fmt::{Debug, Display};
use core::{ops::RangeInclusive, str::FromStr};
use serde::{Deserialize, Serialize};

/// What is wrong with a job's arguments.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct BadInput(pub String);

/// Settings by name, as the user typed them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Parameters(pub BTreeMap<String, String>);

impl Parameters {
    /// These settings and one more.
    pub fn with(mut self, name: &str, value: impl Display) -> Self {
        self.0.insert(name.into(), format!("{value}"));
        self
    }

    /// The value of a setting, if it is given.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>, BadInput> {
        let parse = |text: &String| {
            text.parse().map_err(|why| BadInput(format!("--{name} {text:?}: {why}")))
        };
        self.0.get(name).map(parse).transpose()
    }

    /// The value of a setting that must be given.
    pub fn require<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, BadInput> {
        self.get(name)?.ok_or_else(|| BadInput(format!("--{name} is required")))
    }

    /// A setting that must lie in `range`. With no `default` it is required.
    pub fn bounded<T: FromStr<Err: Display> + PartialOrd + Debug>(
        &self,
        name: &str,
        range: RangeInclusive<T>,
        default: Option<T>,
    ) -> Result<T, BadInput> {
        let value = match default {
            Some(default) => self.get(name)?.unwrap_or(default),
            None => self.require(name)?,
        };
        if range.contains(&value) {
            return Ok(value);
        }
        let (least, most) = range.into_inner();
        Err(BadInput(format!("--{name} must be from {least:?} to {most:?}, not {value:?}")))
    }

    /// A setting for each axis, typed as `X,Y,Z` or as one value for all.
    pub fn triple<T: FromStr + Copy>(&self, name: &str) -> Result<Option<[T; 3]>, BadInput> {
        let Some(text) = self.0.get(name) else { return Ok(None) };
        // Python prints a sequence in brackets.
        let parts = text.trim_matches(['(', ')', '[', ']']).split([',', 'x']);
        match parts.map(|part| part.trim().parse().ok()).collect::<Option<Vec<T>>>().as_deref() {
            Some(&[all]) => Ok(Some([all; 3])),
            Some(&[x, y, z]) => Ok(Some([x, y, z])),
            _ => {
                Err(BadInput(format!("--{name} {text:?}: expected three numbers, as in 64,64,32")))
            }
        }
    }
}
