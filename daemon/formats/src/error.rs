//! Why a file could not be read or written, and where in it.

pub(crate) use rowband_core::internal::text::{dimensions, size_text};
use std::{fmt, io};

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

/// A failure that names the file, the place and the cause.
#[derive(Debug, thiserror::Error)]
#[error("{file}{place}: {cause}")]
pub struct Error {
    /// The file as the user named it.
    pub file: String,
    /// Where in it.
    pub place: Place,
    /// What is wrong.
    pub cause: Cause,
}

impl Error {
    /// Whether the user's file or usage is at fault, and not the machine.
    pub fn is_bad_input(&self) -> bool {
        use io::ErrorKind::{BrokenPipe, OutOfMemory, QuotaExceeded, StorageFull};
        match &self.cause {
            Cause::Io(error) => {
                !matches!(error.kind(), BrokenPipe | OutOfMemory | QuotaExceeded | StorageFull)
            }
            _ => true,
        }
    }
}

/// A position in a file. Lines and columns count from one, and a column is a cell.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Place {
    WholeFile,
    Line(usize),
    Cell { line: usize, column: usize },
    Member(String),
}

impl fmt::Display for Place {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::WholeFile => Ok(()),
            Self::Line(line) => write!(out, ", line {line}"),
            Self::Cell { line, column } => write!(out, ", line {line}, column {column}"),
            Self::Member(name) => write!(out, ", array {}", quoted(name.as_bytes())),
        }
    }
}

/// The kinds of failure.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The system refused a read or a write.
    #[error("{0}")]
    Io(io::Error),
    /// The content breaks the rules of its format.
    #[error("{0}")]
    Invalid(String),
    /// The content is sound, but not an array that we read or that the format can hold.
    #[error("{0}")]
    Unsupported(String),
    /// The content has two readings; the text says what settles it.
    #[error("{0}")]
    Ambiguous(String),
    /// The content is over a limit; the text says what raises it.
    #[error("{0}")]
    TooLarge(String),
}

/// An [`Error`] that does not know its file yet.
#[derive(Debug)]
pub(crate) struct Fault {
    place: Place,
    cause: Cause,
}

impl Fault {
    pub fn invalid(why: impl Into<String>) -> Self {
        Cause::Invalid(why.into()).into()
    }

    pub fn unsupported(why: impl Into<String>) -> Self {
        Cause::Unsupported(why.into()).into()
    }

    pub fn ambiguous(why: impl Into<String>) -> Self {
        Cause::Ambiguous(why.into()).into()
    }

    pub fn too_large(why: impl Into<String>) -> Self {
        Cause::TooLarge(why.into()).into()
    }

    /// For an error from a decompressor or an archive reader.
    pub fn damaged(error: impl fmt::Display) -> Self {
        // A decoder's message may hold line ends, or bytes of the file.
        let error = error.to_string().trim().replace(char::is_control, " ");
        Self::invalid(format!("the data is damaged or cut short ({error})"))
    }

    pub fn no_members() -> Self {
        Self::invalid("only .npz and .mat files hold named arrays")
    }

    /// For a file of several arrays, of which the user named none or one that is not there.
    pub fn pick_among(names: &[impl AsRef<str>], named: Option<&str>) -> Self {
        let names = listed(names);
        match named.map(|name| quoted(name.as_bytes())) {
            Some(name) => Self::invalid(format!("nothing is named {name}; there are {names}")),
            None => Self::ambiguous(format!("the file holds {names}; pick one with FILE:NAME")),
        }
    }

    pub fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    pub fn in_member(self, name: &str) -> Self {
        self.at(Place::Member(name.into()))
    }

    pub fn in_file(self, file: impl fmt::Display) -> Error {
        Error { file: file.to_string(), place: self.place, cause: self.cause }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self { place: Place::WholeFile, cause }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Cause::Io(error).into()
    }
}

/// A piece of a file, made short and safe to print on a terminal.
pub(crate) fn quoted(text: &[u8]) -> String {
    const LONGEST: usize = 60;
    let start = String::from_utf8_lossy(&text[..text.len().min(LONGEST)]);
    let printable = start.replace(char::is_control, " ");
    format!("`{printable}{}`", if text.len() > LONGEST { "..." } else { "" })
}

/// The first few of `names`, quoted.
pub(crate) fn listed(names: &[impl AsRef<str>]) -> String {
    const MOST: usize = 12;
    let first: Vec<_> = names.iter().take(MOST).map(|n| quoted(n.as_ref().as_bytes())).collect();
    match names.len() {
        0 => "nothing".into(),
        1..=MOST => first.join(", "),
        all => format!("{} and {} more", first.join(", "), all - MOST),
    }
}

/// `1 row` or `2 rows`.
pub(crate) fn counted(count: usize, noun: &str) -> String {
    match (count, noun) {
        (1, _) => format!("1 {noun}"),
        (_, "entry") => format!("{count} entries"),
        _ => format!("{count} {noun}s"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_decoder_gets_one_line() {
        let error = super::Fault::damaged("no\nmarker\x07\n").in_file("a.jpg");
        assert_eq!(error.to_string(), "a.jpg: the data is damaged or cut short (no marker )");
    }
}
