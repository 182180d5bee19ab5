//! XYZ and extended XYZ files, as a row of x, y, z and any velocity for each particle of the last
//! frame. A `Lattice` becomes the setting `box`.

use super::lines::{Text, lines};
use super::number::count;
use super::words::{numbers, words};
use crate::error::{Fault, Result, counted, quoted};
use crate::reading::Reading;
use rowband_core::internal::array::Array;

/// Whether the text starts with a count. Clouds of points are called .xyz too, and are tables.
pub(super) fn has_frames(text: Text) -> bool {
    text.content().next().is_some_and(|line| count(line.trim_ascii()).is_some())
}

pub(super) fn read(text: Text, reading: &mut Reading) -> Result<Array> {
    let start = text.content().next().map_or(text, |line| text.starting_at(line));
    let mut rest = lines(start.rest);
    let mut rows = Vec::new();
    let mut comment = &[][..];
    let mut frames = 0;
    let is_filled = |line: &&[u8]| !line.trim_ascii().is_empty();
    while let Some(line) = rest.find(is_filled) {
        let refuse = |why: String| Fault::invalid(why).at(text.place(line));
        let promised = count(line.trim_ascii()).filter(|&count| count > 0);
        let promised = promised.ok_or_else(|| {
            refuse(format!("{} is not a frame's count of particles", quoted(line)))
        })?;
        comment = rest.next().unwrap_or(line);
        rows = rest.by_ref().filter(is_filled).take(promised).collect();
        if rows.len() < promised {
            let promised = counted(promised, "particle");
            return Err(refuse(format!(
                "expected a comment line and {promised}, but the file ends after {}",
                rows.len()
            )));
        }
        frames += 1;
    }
    if frames > 1 {
        reading.notes.push(format!("read the last of {frames} frames"));
    }
    let in_comment = |fault: Fault| fault.at(text.place(comment));
    if let Some(lattice) = value_of(comment, "lattice") {
        reading.settings.push(("box", sides(lattice).map_err(in_comment)?));
    }
    if value_of(comment, "pbc").is_some_and(|flags| flags.iter().any(|flag| b"Ff".contains(flag))) {
        reading.notes.push("ignored pbc: the box is periodic along every axis".into());
    }
    let is_named = words(rows[0]).count() != 3;
    let columns = match value_of(comment, "properties") {
        Some(properties) => columns(properties).map_err(in_comment)?,
        None => vec![is_named.into()],
    };
    if columns[0] > 0 && rows.iter().any(|row| words(row).next() != words(rows[0]).next()) {
        reading.notes.push("all species count as one kind of particle".into());
    }
    let mut values = Vec::new();
    for (row, &first) in rows.iter().flat_map(|row| columns.iter().map(move |first| (row, first))) {
        let vector = numbers::<3>(words(row).skip(first), "more columns");
        values.extend(vector.map_err(|fault| fault.at(text.place(row)))?);
    }
    Ok(Array::new(&[rows.len(), 3 * columns.len()], values))
}

/// The value in `key=value` or `key="some values"`.
fn value_of<'a>(comment: &'a [u8], key: &str) -> Option<&'a [u8]> {
    let value = memchr::memchr_iter(b'=', comment).find_map(|at| {
        let is_key = words(&comment[..at]).next_back()?.eq_ignore_ascii_case(key.as_bytes());
        is_key.then(|| comment[at + 1..].trim_ascii_start())
    })?;
    match value {
        [quote @ (b'"' | b'\''), rest @ ..] => rest.split(|byte| byte == quote).next(),
        _ => words(value).next(),
    }
}

fn sides(lattice: &[u8]) -> Result<String> {
    let [x, xy, xz, yx, y, yz, zx, zy, z] = numbers(words(lattice), "nine numbers in Lattice")?;
    if [xy, xz, yx, yz, zx, zy].iter().any(|lean| lean.abs() > 1e-9 * x.abs()) {
        return Err(Fault::unsupported("the sides of the Lattice must lie along x, y and z"));
    }
    Ok(format!("{x},{y},{z}"))
}

/// The first column of the position and of any velocity, from `name:type:width:name:...`.
fn columns(properties: &[u8]) -> Result<Vec<usize>> {
    let refuse =
        || Fault::invalid(format!("{} is no list of properties with pos:R:3", quoted(properties)));
    let lower = properties.to_ascii_lowercase();
    let mut column: usize = 0;
    let mut position = None;
    let mut velocity = None;
    for property in lower.split(|&byte| byte == b':').collect::<Vec<_>>().chunks(3) {
        let &[name, _, width] = property else { return Err(refuse()) };
        let width = count(width).ok_or_else(refuse)?;
        match (name, width) {
            (b"pos", 3) => position = Some(column),
            (b"velo" | b"vel" | b"velocity" | b"velocities", 3) => velocity = Some(column),
            _ => {}
        }
        column = column.saturating_add(width);
    }
    Ok([position.ok_or_else(refuse)?].into_iter().chain(velocity).collect())
}
