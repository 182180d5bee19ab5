//! Why a job has no answer. Programs read an error's code and details, and never its message.
//!
//! The serialised names are promised to users, and docs/protocol.md explains them.

use rowband_core::internal::operation::BadInput;
use serde::de::{IntoDeserializer, value};
use serde::{Deserialize, Serialize};
use std::fmt::{self, Display};

/// How a job ended, from the mildest to the gravest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Status {
    #[default]
    Ok,
    IllConditioned,
    Singular,
    Failed,
    BadInput,
}

impl Status {
    /// Its number, for a shell or for C.
    pub fn exit_code(self) -> u8 {
        match self {
            Self::Ok => 0,
            Self::Failed => 1,
            Self::BadInput => 2,
            Self::Singular => 3,
            Self::IllConditioned => 4,
        }
    }
}

/// A job that has no answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// `failed`, `bad_input` or `singular`.
    pub status: Status,
    /// What went wrong.
    pub code: Code,
    /// A sentence for people.
    pub message: String,
    /// Where, and by how much.
    #[serde(flatten)]
    pub details: Box<Details>,
}

/// What went wrong.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Code {
    // A job's arguments and numbers.
    BadInput,
    NotFinite,
    Singular,
    NotPositiveDefinite,
    OutOfRange,
    Inaccurate,
    // The machine that runs it.
    NoMemory,
    NoDevice,
    Cancelled,
    TimeLimit,
    Panic,
    // A connection.
    NoDaemon,
    Untrusted,
    Disconnected,
    Protocol,
    Version,
    TooLarge,
    Stalled,
    Connections,
    Stopping,
    // The daemon's queue and store.
    QueueFull,
    Quota,
    Storage,
    NoSuchJob,
    NotEnded,
    NotAdmin,
    SetAside,
    // A command.
    Io,
    Output,
    Socket,
    System,
    WrongAnswer,
    /// One that a later release's daemon sent or stored.
    #[serde(untagged)]
    Unknown(String),
}

/// The data of an error. Every index counts from 0, though messages count rows and columns from 1.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// The job's arrays that are at fault, by their places among its inputs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<usize>,
    /// The fields of its options that are at fault, the likeliest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub fields: Vec<String>,
    /// The member of a batch.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub member: Option<usize>,
    /// The row in that member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<usize>,
    /// The column in that member.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub column: Option<usize>,
    /// The order of the first leading square of a matrix that is not positive definite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub minor: Option<usize>,
    /// The size that was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<usize>,
    /// The size that it had to stay within.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_bytes: Option<usize>,
}

impl Error {
    /// The job was sound, but could not be done.
    pub fn failed(code: impl Into<Code>, message: impl ToString) -> Self {
        let message = message.to_string();
        Self { status: Status::Failed, code: code.into(), message, details: Box::default() }
    }

    /// The job or request was not sound.
    pub fn invalid(code: Code, message: impl ToString) -> Self {
        Self { status: Status::BadInput, ..Self::failed(code, message) }
    }

    /// The same, in a way that has no code of its own.
    pub fn bad_input(message: impl ToString) -> Self {
        Self::invalid(Code::BadInput, message)
    }

    /// The matrix has no inverse.
    pub fn singular(why: impl Display) -> Self {
        let message = format!("the matrix is singular: {why}");
        Self { status: Status::Singular, ..Self::failed(Code::Singular, message) }
    }

    /// The matrix was said to be positive definite, but its leading square of order `minor` is not.
    pub fn not_positive_definite(minor: usize) -> Self {
        let message = format!(
            "the matrix is not positive definite: its leading minor of order {minor} is not"
        );
        let mut error = Self::failed(Code::NotPositiveDefinite, message);
        error.details.minor = Some(minor);
        Self { status: Status::Singular, ..error }
    }

    /// An `input` of this `name` has a `value` that is infinite or NaN.
    pub fn not_finite(
        input: usize,
        name: &str,
        member: Option<usize>,
        [row, column]: [usize; 2],
        value: f64,
    ) -> Self {
        let which =
            member.map_or(String::new(), |index| format!(" of the member with index {index}"));
        let what = if value.is_nan() { "NaN" } else { "infinite" };
        let message = format!("{name} is {what} at row {}, column {}{which}", row + 1, column + 1);
        Self::invalid(Code::NotFinite, message).in_inputs(&[input]).at(
            member,
            Some(row),
            Some(column),
        )
    }

    /// The job was cancelled.
    pub fn cancelled() -> Self {
        Self::failed(Code::Cancelled, "the job was cancelled")
    }

    /// Names the inputs at fault. A solve's A is 0, and its B is 1.
    pub fn in_inputs(mut self, inputs: &[usize]) -> Self {
        self.details.inputs = inputs.to_vec();
        self
    }

    /// Names the fields at fault.
    pub fn in_fields(mut self, fields: &[&str]) -> Self {
        self.details.fields = fields.iter().map(|&field| field.into()).collect();
        self
    }

    /// Names the place at fault, as far as there is one.
    pub fn at(mut self, member: Option<usize>, row: Option<usize>, column: Option<usize>) -> Self {
        *self.details = Details { member, row, column, ..*self.details };
        self
    }

    /// Names the size that was asked for, and the limit that it passed.
    pub fn over_limit(mut self, bytes: usize, limit: usize) -> Self {
        self.details.bytes = Some(bytes);
        self.details.limit_bytes = Some(limit);
        self
    }

    /// Starts the message with `context`, such as a file's name.
    pub fn context(self, context: impl Display) -> Self {
        Self { message: format!("{context}: {}", self.message), ..self }
    }
}

impl From<BadInput> for Error {
    fn from(error: BadInput) -> Self {
        Self::bad_input(error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::failed(Code::NoMemory, format!("the host has no memory for the job: {error}"))
    }
}

impl Display for Code {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

impl From<&str> for Code {
    fn from(word: &str) -> Self {
        let word: value::StrDeserializer<value::Error> = word.into_deserializer();
        Self::deserialize(word).expect("any word is a code")
    }
}

impl PartialEq<&str> for Code {
    fn eq(&self, word: &&str) -> bool {
        let own = self.to_string();
        own == *word
    }
}
