//! Octave's text format. Each variable is its values below comments such as `# type: matrix`.

use super::lines::{Line, Text, lines};
use super::number::count;
use super::rows::Rows;
use crate::error::{Fault, Result, quoted};
use crate::reading::Reading;
use rowband_core::internal::array::Array;

/// The value of a comment `# key: value` above the first content.
fn field<'a>(text: Text<'a>, key: &str) -> Option<&'a str> {
    let mut top = lines(text.rest).take_while(|line| Line::of(line) != Line::Content);
    top.find_map(|line| value(line, key))
}

fn value<'a>(line: &'a [u8], key: &str) -> Option<&'a str> {
    let rest = line.strip_prefix(b"# ")?.strip_prefix(key.as_bytes())?.strip_prefix(b": ")?;
    str::from_utf8(rest.trim_ascii()).ok()
}

pub(super) fn is_saved(text: Text) -> bool {
    field(text, "name").is_some() && field(text, "type").is_some()
}

pub(super) fn read(text: Text, member: Option<&str>, reading: &Reading) -> Result<Array> {
    let variables = variables(text);
    let names: Vec<_> = variables.iter().map(|&(name, _)| name).collect();
    let found = match member {
        Some(member) => variables.iter().find(|(name, _)| *name == member),
        None => variables.first().filter(|_| names.len() == 1),
    };
    let &(name, text) = found.ok_or_else(|| Fault::pick_among(&names, member))?;
    let kind = field(text, "type").unwrap_or_default();
    let size = |key| field(text, key).and_then(|size| count(size.as_bytes()));
    let form = ["global ", "float ", "complex ", "bool "]
        .into_iter()
        .fold(kind, |kind, prefix| kind.strip_prefix(prefix).unwrap_or(kind));
    match (form, size("rows"), size("columns")) {
        ("scalar" | "bool", ..) => Rows::read_shape(text, &[1, 1], reading),
        ("matrix", Some(rows), Some(columns)) => Rows::read_shape(text, &[rows, columns], reading),
        _ => Err(Fault::unsupported(format!(
            "Octave's text format is read only for a full matrix of floats in two dimensions, and \
             this {} is none; save it with -v7",
            quoted(kind.as_bytes())
        ))
        .in_member(name)),
    }
}

/// The name and the text of each variable that is not part of another.
fn variables(text: Text<'_>) -> Vec<(&str, Text<'_>)> {
    let mut starts =
        lines(text.rest).filter_map(|line| Some((value(line, "name")?, line))).peekable();
    let mut found = Vec::new();
    let mut fields_to_come: usize = 0;
    while let Some((name, line)) = starts.next() {
        let own = starts.peek().map_or(text, |(_, next)| text.before(next)).after(line);
        match name {
            "<cell-element>" => {}
            _ if fields_to_come > 0 => fields_to_come -= 1,
            _ => found.push((name, own)),
        }
        // The length of anything but a string is the count of the variables within it.
        if field(own, "type").is_some_and(|kind| !kind.ends_with("string")) {
            let length = lines(own.rest).find_map(|line| count(value(line, "length")?.as_bytes()));
            fields_to_come = fields_to_come.saturating_add(length.unwrap_or(0));
        }
    }
    found
}
