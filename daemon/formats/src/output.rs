//! Writes arrays. Text holds the shortest digits that give the same value when read as an f64.

use crate::atomic::{replaceable, write_atomically};
use crate::binary::{mat, npy, npz};
use crate::error::{Error, Fault, dimensions};
use crate::order::{rotated, transposed};
use crate::picture;
use rowband_core::internal::array::{Array, Dtype};
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// MATLAB loads less than 2 GiB in a variable, of which some goes to describing it.
const MAT_LIMIT: usize = (2 << 30) - 1024;

/// A format that Rowband writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// NumPy's format, which holds any array.
    Npy,
    /// NumPy's archive, with one array.
    Npz,
    /// MATLAB's v5 format, with one variable.
    Mat,
    /// A Matrix Market array.
    MatrixMarket,
    /// Values between commas.
    Csv,
    /// Values between tabs.
    Tsv,
    /// Values between spaces.
    Text,
    /// A PNG, BMP or JPEG file, or one for each frame.
    Picture(image::ImageFormat),
    /// A PNG file for each frame, in the folder that a path ending in `/` names.
    Folder,
    /// Extended XYZ, which holds a trajectory and no lone array.
    Xyz,
}

impl Format {
    /// The format that the extension names. `-`, a device or a pipe with none takes text.
    /// Also refuses a path where no file can be, so that a caller can ask before long work.
    pub fn of_path(path: &Path) -> Result<Self, Error> {
        let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
        if path.is_dir() && !names_folder {
            return Err(refusal(path, "this is a folder; name a file, or add / for frames".into()));
        }
        if path.parent().is_some_and(|folder| folder != Path::new("") && !folder.is_dir()) {
            return Err(refusal(path, "there is no such folder".into()));
        }
        if names_folder {
            return Ok(Self::Folder);
        }
        if let Some(format) = picture::format_of_path(path) {
            return Ok(Self::Picture(format));
        }
        let extension = path.extension().map(|found| found.to_string_lossy().to_lowercase());
        match extension.as_deref() {
            Some("npy") => Ok(Self::Npy),
            Some("npz") => Ok(Self::Npz),
            Some("mat") => Ok(Self::Mat),
            Some("mtx") => Ok(Self::MatrixMarket),
            Some("csv") => Ok(Self::Csv),
            Some("tsv") => Ok(Self::Tsv),
            Some("xyz" | "extxyz") => Ok(Self::Xyz),
            Some("txt" | "dat") => Ok(Self::Text),
            None if replaceable(path).is_none() => Ok(Self::Text),
            _ => Err(refusal(
                path,
                "the extension picks the format: use .npy, .npz, .mat, .mtx, .csv, .tsv, .txt or \
                 .dat, for an image .png, .bmp or .jpg, or for a trajectory .xyz"
                    .into(),
            )),
        }
    }

    /// Whether a file in this format can give back an array of this shape. A vector counts as a
    /// column.
    fn holds(self, shape: &[usize]) -> bool {
        match self {
            Self::Npy | Self::Npz => true,
            Self::Mat => shape.iter().all(|&extent| extent <= MAT_LIMIT),
            Self::Xyz => false,
            Self::Picture(_) | Self::Folder => (2..=4).contains(&shape.len()),
            Self::MatrixMarket => shape.len() <= 2,
            Self::Csv | Self::Tsv | Self::Text => shape.len() <= 2 && !shape.contains(&0),
        }
    }
}

fn refusal(path: &Path, why: String) -> Error {
    Fault::unsupported(why).in_file(path.display())
}

/// As [`write()`], but a .mat file has the first axis last, so that a batch's members are pages.
pub fn write_pages(path: &Path, array: &Array) -> Result<(), Error> {
    if Format::of_path(path)? != Format::Mat || array.shape().is_empty() {
        return write(path, array);
    }
    write(path, &rotated(array, 1).map_err(|fault| fault.in_file(path.display()))?)
}

/// Writes `array` atomically, in the format that the extension names.
pub fn write(path: &Path, array: &Array) -> Result<(), Error> {
    let format = Format::of_path(path)?;
    let is_printed = path.extension().is_none();
    if !is_printed && !format.holds(array.shape()) {
        let shape = dimensions(array.shape());
        return Err(refusal(
            path,
            format!("this format cannot hold the shape ({shape}); use .npy"),
        ));
    }
    let rows = |mark| write_atomically(path, |out| write_rows(out, Printer::new(array), mark));
    match format {
        Format::Npy => write_atomically(path, |out| npy::write(out, array)),
        Format::Npz => write_atomically(path, |out| npz::write(out, name_for(path), array)),
        Format::Mat if array.bytes().len() > MAT_LIMIT => {
            Err(refusal(path, "a .mat file holds under 2 GiB; use .npy".into()))
        }
        Format::Mat => {
            let transposed = transposed(array).map_err(|fault| fault.in_file(path.display()))?;
            write_atomically(path, |out| mat::write(out, name_for(path), &transposed))
        }
        Format::MatrixMarket => write_atomically(path, |out| write_market(out, array)),
        Format::Csv => rows(b','),
        Format::Tsv => rows(b'\t'),
        Format::Text | Format::Xyz => rows(b' '),
        Format::Picture(format) => picture::write(path, array, format),
        Format::Folder => picture::write_folder(path, array),
    }
}

/// The array's name within an archive: that of the file, if MATLAB would take it.
fn name_for(path: &Path) -> &str {
    let is_name = |stem: &&str| {
        stem.starts_with(|first: char| first.is_ascii_alphabetic())
            && stem.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
            && stem.len() < 64
    };
    path.file_stem().and_then(|stem| stem.to_str()).filter(is_name).unwrap_or("x")
}

/// Writes an augmented matrix atomically, below a line with its counts of columns and rows.
pub fn write_sized(path: &Path, array: &Array) -> Result<(), Error> {
    if path.extension().is_some() && Format::of_path(path).is_ok_and(|is| is != Format::Text) {
        return Err(refusal(path, "the sized form is plain text; use .txt".into()));
    }
    match *array.shape() {
        [rows, columns] if rows > 0 && columns == rows + 1 => write_atomically(path, |out| {
            writeln!(out, "{columns} {rows}")?;
            write_rows(out, Printer { bare_whole_numbers: true, ..Printer::new(array) }, b' ')
        }),
        ref shape => Err(refusal(
            path,
            format!("the sized form holds n x (n + 1) values, not {}", dimensions(shape)),
        )),
    }
}

/// Writes a row a line, a vector as a column, and a blank line between the matrices of a batch.
pub fn write_text(out: &mut dyn Write, array: &Array) -> io::Result<()> {
    let mut out = BufWriter::new(out);
    write_rows(&mut out, Printer::new(array), b' ')?;
    out.flush()
}

/// The rows and columns of each matrix in `array`.
fn matrix_shape(array: &Array) -> [usize; 2] {
    match *array.shape() {
        [] => [1, 1],
        [rows] => [rows, 1],
        [.., rows, columns] => [rows, columns],
    }
}

fn write_rows(out: &mut dyn Write, mut printer: Printer, separator: u8) -> io::Result<()> {
    let [rows, columns] = matrix_shape(printer.array);
    let mut cell = Vec::new();
    for index in 0..printer.array.len() {
        cell.clear();
        if index > 0 && index % (rows * columns) == 0 {
            cell.push(b'\n');
        }
        printer.element(&mut cell, index);
        cell.push(if (index + 1) % columns == 0 { b'\n' } else { separator });
        out.write_all(&cell)?;
    }
    Ok(())
}

fn write_market(out: &mut dyn Write, array: &Array) -> io::Result<()> {
    let [rows, columns] = matrix_shape(array);
    let (field, parts) = match array.dtype() {
        Dtype::U8 | Dtype::U32 | Dtype::I32 => ("integer", 1),
        Dtype::F32 | Dtype::F64 => ("real", 1),
        Dtype::Complex64 | Dtype::Complex128 => ("complex", 2),
    };
    writeln!(out, "%%MatrixMarket matrix array {field} general\n{rows} {columns}")?;
    let mut printer = Printer::new(array);
    for index in (0..array.len()).map(|step| step % rows * columns + step / rows) {
        for part in 0..parts {
            out.write_all(printer.part(index * parts + part).as_bytes())?;
            out.write_all(if part + 1 == parts { b"\n" } else { b" " })?;
        }
    }
    Ok(())
}

struct Printer<'a> {
    array: &'a Array,
    /// `3` for `3.0`. Elsewhere the point stays, so that no row can pass for a header or a size.
    bare_whole_numbers: bool,
    digits: zmij::Buffer,
}

impl<'a> Printer<'a> {
    fn new(array: &'a Array) -> Self {
        let bare_whole_numbers = matches!(array.dtype(), Dtype::U8 | Dtype::U32 | Dtype::I32);
        Self { array, bare_whole_numbers, digits: zmij::Buffer::new() }
    }

    /// A real element, or one part of a complex one.
    fn part(&mut self, index: usize) -> &str {
        let value: f64 = match self.array.dtype() {
            Dtype::U8 => self.array.values::<u8>()[index].into(),
            Dtype::U32 => self.array.values::<u32>()[index].into(),
            Dtype::I32 => self.array.values::<i32>()[index].into(),
            Dtype::F32 | Dtype::Complex64 => self.array.values::<f32>()[index].into(),
            Dtype::F64 | Dtype::Complex128 => self.array.values::<f64>()[index],
        };
        let digits = self.digits.format(value);
        digits.strip_suffix(".0").filter(|_| self.bare_whole_numbers).unwrap_or(digits)
    }

    /// A complex element is `1.0-2.0j`, as NumPy's `loadtxt` and Octave's `dlmread` read it.
    fn element(&mut self, cell: &mut Vec<u8>, index: usize) {
        if !self.array.dtype().is_complex() {
            return cell.extend(self.part(index).as_bytes());
        }
        cell.extend(self.part(2 * index).as_bytes());
        let imaginary = self.part(2 * index + 1);
        if !imaginary.starts_with('-') {
            cell.push(b'+');
        }
        cell.extend(imaginary.as_bytes());
        cell.push(b'j');
    }
}
