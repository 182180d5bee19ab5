//! Makes binary files from their specifications, with none of the code under test.

use flate2::Compression;
use flate2::write::{GzEncoder, ZlibEncoder};
use std::io::{Cursor, Write};
use zip::{ZipWriter, write::SimpleFileOptions};

pub fn gzip(content: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(content).unwrap();
    encoder.finish().unwrap()
}

pub fn npy(descriptor: &str, fortran_order: bool, shape: &[usize], data: &[u8]) -> Vec<u8> {
    let order = if fortran_order { "True" } else { "False" };
    let shape: String = shape.iter().map(|extent| format!("{extent}, ")).collect();
    let header =
        format!("{{'descr': '{descriptor}', 'fortran_order': {order}, 'shape': ({shape}), }}\n");
    let length = (header.len() as u16).to_le_bytes();
    [b"\x93NUMPY\x01\x00", &length[..], header.as_bytes(), data].concat()
}

pub fn doubles(values: &[f64]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn integers(values: &[i32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

pub fn npz(members: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        zip.start_file(format!("{name}.npy"), SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// What `scipy.sparse.save_npz` writes.
pub fn scipy(
    format: &str,
    shape: [i32; 2],
    data_shape: &[usize],
    data: &[f64],
    indices: &[(&str, &[i32])],
) -> Vec<u8> {
    let vector = |values: &[i32]| npy("<i4", false, &[values.len()], &integers(values));
    let mut members = vec![
        ("format", npy("|S3", false, &[], format.as_bytes())),
        ("shape", vector(&shape)),
        ("data", npy("<f8", false, data_shape, &doubles(data))),
    ];
    members.extend(indices.iter().map(|&(name, values)| (name, vector(values))));
    npz(&members)
}

pub fn mat(variables: &[Vec<u8>]) -> Vec<u8> {
    [format!("{:<124}\0\x01IM", "MATLAB 5.0 MAT-file").into_bytes(), variables.concat()].concat()
}

fn element(kind: i32, data: &[u8]) -> Vec<u8> {
    let padding = vec![0; data.len().next_multiple_of(8) - data.len()];
    [&integers(&[kind, data.len() as i32]), data, &padding].concat()
}

fn variable(class: i32, name: &str, shape: &[i32], content: &[Vec<u8>]) -> Vec<u8> {
    let description = [
        element(6, &integers(&[class, 0])),
        element(5, &integers(shape)),
        element(1, name.as_bytes()),
    ];
    element(14, &[description.concat(), content.concat()].concat())
}

pub fn mat_dense(name: &str, shape: &[i32], by_column: &[f64]) -> Vec<u8> {
    variable(6, name, shape, &[element(9, &doubles(by_column))])
}

pub fn mat_sparse(name: &str, shape: &[i32], indices: [&[i32]; 2], values: &[f64]) -> Vec<u8> {
    let [rows, starts] = indices.map(|indices| element(5, &integers(indices)));
    variable(5, name, shape, &[rows, starts, element(9, &doubles(values))])
}

pub fn mat_text(name: &str, text: &str) -> Vec<u8> {
    variable(4, name, &[1, text.len() as i32], &[element(16, text.as_bytes())])
}

pub fn mat_struct(name: &str, fields: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let names: String = fields.iter().map(|(name, _)| format!("{name:\0<8}")).collect();
    let mut content = vec![element(5, &integers(&[8])), element(1, names.as_bytes())];
    content.extend(fields.iter().map(|(_, field)| field.clone()));
    variable(2, name, &[1, 1], &content)
}

pub fn mat_compressed(variable: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(variable).unwrap();
    let stream = encoder.finish().unwrap();
    [integers(&[15, stream.len() as i32]), stream].concat()
}
