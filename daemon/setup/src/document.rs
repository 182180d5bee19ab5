//! A RON file that keeps its text, so that an error found later can still name its line.

use ron::extensions::Extensions;
use ron::value::RawValue;
use rowband_scheduler::report::{Code, Error};
use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

/// The text of a file.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Document {
    path: PathBuf,
    text: String,
}

/// A file that could not be read or written, as a command's error.
pub fn file_error(error: rowband_formats::Error) -> Error {
    if error.is_bad_input() { Error::bad_input(error) } else { Error::failed(Code::Io, error) }
}

/// Parses RON in which `Some(...)` may be left out.
pub fn from_ron<'a, T: Deserialize<'a>>(text: &'a str) -> ron::error::SpannedResult<T> {
    ron::Options::default().with_default_extension(Extensions::IMPLICIT_SOME).from_str(text)
}

/// What is wrong with some RON, for people.
pub fn explain(error: &ron::Error) -> String {
    let hint = match error {
        ron::Error::ExpectedIdentifier => "; names such as sfr go without quotes",
        ron::Error::ExpectedString => "; text goes in double quotes",
        ron::Error::ExpectedInteger | ron::Error::IntegerOutOfBounds => {
            "; this takes a whole number, not below 0"
        }
        ron::Error::ExpectedBoolean => "; this takes true or false",
        ron::Error::ExpectedNamedStructLike(_) => "; fields go in parentheses, as in (name: value)",
        _ => "",
    };
    format!("{error}{hint}")
}

impl Document {
    /// Reads it, however it was saved.
    pub fn read(path: &Path) -> Result<Self, Error> {
        // Pasted examples bring no-break spaces.
        let text = rowband_formats::read_text(path).map_err(file_error)?.replace('\u{a0}', " ");
        Ok(Self { path: path.into(), text })
    }

    /// Where the paths in it count from.
    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new("."))
    }

    /// Its value. An error names and shows the line.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        from_ron(&self.text)
            .map_err(|error| Error::bad_input(self.at(error.span.end.line, explain(&error.code))))
    }

    /// Gives an error the line of the first of its fields that lies in one of the `places`. A place
    /// is the fields and indices that lead to it, as in `sets.0`, or is empty for the top.
    pub fn blame(&self, error: Error, places: &[&str]) -> Error {
        let in_places = |field| places.iter().find_map(|place| self.line_of(place, field));
        match error.details.fields.iter().map(String::as_str).find_map(in_places) {
            Some(line) => Error { message: self.at(line, &error.message), ..error },
            None => error,
        }
    }

    fn line_of(&self, place: &str, field: &str) -> Option<usize> {
        let mut value = &*self.text;
        for step in place.split_terminator('.').chain([field]) {
            let Children(children) = from_ron(value).ok()?;
            value = children.into_iter().find(|child| child.0 == step)?.1.trim().get_ron();
        }
        let start = value.as_ptr().addr() - self.text.as_ptr().addr();
        Some(1 + self.text[..start].matches('\n').count())
    }

    fn at(&self, line: usize, why: impl Display) -> String {
        let shown = self.text.lines().nth(line.saturating_sub(1)).unwrap_or_default().trim();
        let shown: String = shown.chars().filter(|letter| !letter.is_control()).take(100).collect();
        format!("{}, line {line}: {why}\n    {shown}", self.path.display()).trim_end().into()
    }
}

/// The parts of a struct, a map or a list, each as its own text, under its name or index.
struct Children<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Deserialize<'a> for Children<'a> {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Children<'a> {
    type Value = Self;

    fn expecting(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("a struct, a map or a list")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((ron::Value::String(name), value)) = map.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'a>>(mut self, mut list: A) -> Result<Self, A::Error> {
        while let Some(value) = list.next_element()? {
            self.0.push((self.0.len().to_string(), value));
        }
        Ok(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_is_found_among_comments_strings_and_namesakes() {
        let text = "#![enable(implicit_some)]\n// tail: 1\nExperiment(\n  title: \"tail: (\",\n  \
                    sets: [(tail: 1), // one\n  Set(\n  /* ) */ tail: (bands: 2),\n)],\n  \
                    sweep: {\"tail\": []},\n)";
        let document = Document { path: "e.ron".into(), text: text.into() };
        let lines =
            ["", "sets.0", "sets.1", "sets.2", "sweep"].map(|it| document.line_of(it, "tail"));
        assert_eq!(lines, [None, Some(5), Some(7), None, Some(9)]);
    }
}
