//! PQR files, as a row of x, y, z and charge for each atom.
//!
//! Writers differ in the fields before the numbers, so a record is read from its end: the residue's
//! number, x, y, z, charge, radius, and perhaps the element.

use super::lines::{Text, lines};
use super::words::{numbers, words};
use crate::error::{Fault, Result};
use crate::reading::Reading;
use rowband_core::internal::array::Array;

pub(super) fn read(text: Text, reading: &mut Reading) -> Result<Array> {
    let mut atoms = Vec::new();
    let mut has_model_ended = false;
    for line in lines(text.rest) {
        let name = line.iter().skip_while(|byte| !byte.is_ascii_graphic() || **byte == b'"');
        let name: Vec<_> = name
            .take_while(|byte| byte.is_ascii_alphabetic())
            .map(u8::to_ascii_uppercase)
            .collect();
        match &name[..] {
            b"ATOM" | b"HETATM" if has_model_ended => {
                reading.notes.push("read only the first model".into());
                break;
            }
            b"ATOM" | b"HETATM" => {
                atoms.push(atom(line).map_err(|fault| fault.at(text.place(line)))?)
            }
            b"ENDMDL" => has_model_ended = true,
            _ => {}
        }
    }
    if atoms.is_empty() {
        return Err(Fault::invalid("there is no ATOM or HETATM record"));
    }
    Ok(Array::new(&[atoms.len(), 4], atoms.into_flattened()))
}

fn atom(line: &[u8]) -> Result<[f64; 4]> {
    const FIELDS: &str = "a residue number, x, y, z, charge and radius at the end of the record";
    // In fixed columns, a wide negative number touches the one before it.
    let is_one_field = |before: &u8, next: &u8| !(before.is_ascii_digit() && *next == b'-');
    let mut fields: Vec<_> = words(line).flat_map(|word| word.chunk_by(is_one_field)).collect();
    fields.pop_if(|last| last.len() <= 2 && last[0].is_ascii_alphabetic());
    let is_residue = |field: &[u8]| field.iter().any(u8::is_ascii_digit) && !field.contains(&b'.');
    match fields[..] {
        [_, _, _, .., residue, x, y, z, charge, radius] if is_residue(residue) => {
            numbers([x, y, z, charge, radius], FIELDS).map(|[x, y, z, charge, _]| [x, y, z, charge])
        }
        _ => Err(Fault::invalid(format!("expected {FIELDS}"))),
    }
}
