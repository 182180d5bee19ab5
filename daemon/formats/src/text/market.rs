//! Matrix Market: a banner, a line of sizes, then one entry a line.

use super::cells::cells;
use super::lines::{Line, Text, lines};
use super::number::count;
use super::rows::Rows;
use crate::error::{Fault, Result, counted, dimensions, quoted};
use crate::options::Delimiter;
use crate::order::from_fortran;
use crate::reading::Reading;
use crate::sparse::{Scatter, whole};
use num_complex::Complex64;
use rowband_core::internal::array::{Array, Dtype};

#[derive(Clone, Copy)]
struct Banner {
    /// Indices in a position: one for a vector, two for a matrix.
    rank: usize,
    has_coordinates: bool,
    /// Numbers in a value: none for a pattern, two if complex.
    parts: usize,
    symmetry: Symmetry,
}

#[derive(Clone, Copy, PartialEq)]
enum Symmetry {
    General,
    Symmetric,
    Skew,
    Hermitian,
}

impl Symmetry {
    fn mirror(self, value: Complex64) -> Complex64 {
        // Subtracting from zero never gives -0.
        match self {
            Self::General | Self::Symmetric => value,
            Self::Skew => Complex64::ZERO - value,
            Self::Hermitian => Complex64::new(value.re, 0.0 - value.im),
        }
    }
}

fn words(line: &[u8]) -> Vec<String> {
    let line = String::from_utf8_lossy(&line[..line.len().min(256)]).to_lowercase();
    line.trim_start_matches([' ', '\t', '%']).split_whitespace().map(String::from).collect()
}

/// The comment at the top that is meant as a banner, even if it is misspelled.
pub(super) fn find_banner(text: Text<'_>) -> Option<&[u8]> {
    let top = lines(text.rest).take_while(|line| Line::of(line) != Line::Content);
    top.filter(|line| line.trim_ascii_start().starts_with(b"%")).find(|line| {
        let words = words(line);
        let names_format = |pair: &[String]| {
            pair[0] == "matrix" && ["coordinate", "array"].contains(&pair[1].as_str())
        };
        words.first().is_some_and(|word| word.starts_with("matrixmarket"))
            || line.trim_ascii_start().starts_with(b"%%") && words.windows(2).any(names_format)
    })
}

impl Banner {
    fn parse(line: &[u8]) -> Result<Self> {
        use Symmetry::{General, Hermitian, Skew, Symmetric};
        let words = words(line);
        let mut words = words.iter().map(String::as_str);
        pick(words.next(), "first word", &[("matrixmarket", ())])?;
        let rank = pick(words.next(), "object", &[("matrix", 2), ("vector", 1)])?;
        let formats = [("coordinate", true), ("array", false)];
        let has_coordinates = pick(words.next(), "format", &formats)?;
        let fields = [
            ("real", 1),
            ("double", 1),
            ("integer", 1),
            ("unsigned-integer", 1),
            ("complex", 2),
            ("pattern", 0),
        ];
        let parts = pick(words.next(), "field", &fields)?;
        let symmetries = [
            ("general", General),
            ("symmetric", Symmetric),
            ("skew-symmetric", Skew),
            ("hermitian", Hermitian),
        ];
        let symmetry = pick(words.next(), "symmetry", &symmetries)?;
        if parts == 0 && !has_coordinates {
            return Err(Fault::invalid("a pattern needs the coordinate format"));
        }
        Ok(Self { rank, has_coordinates, parts, symmetry })
    }
}

fn pick<T: Copy>(word: Option<&str>, role: &str, choices: &[(&str, T)]) -> Result<T> {
    if let Some(&(_, choice)) = choices.iter().find(|(name, _)| Some(*name) == word) {
        return Ok(choice);
    }
    let found = word.map_or("missing".into(), |word| quoted(word.as_bytes()));
    let names = choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(" or ");
    Err(Fault::invalid(format!("the banner's {role} is {found}; expected {names}")))
}

pub(super) fn read(text: Text, banner: &[u8], reading: &mut Reading) -> Result<Array> {
    let banner = Banner::parse(banner).map_err(|fault| fault.at(text.place(banner)))?;
    read_entries(text, banner, reading)
}

/// Coordinates, whose field shows in the length of the first entry.
pub(super) fn read_without_banner(text: Text, reading: &mut Reading) -> Result<Array> {
    let width = text.content().nth(1).map_or(3, |line| cells(line, Delimiter::Space).count());
    let parts = width.clamp(2, 4) - 2;
    let field = ["pattern", "real", "complex"][parts];
    reading.notes.push(format!("no Matrix Market banner; read as `coordinate {field} general`"));
    let banner = Banner { rank: 2, has_coordinates: true, parts, symmetry: Symmetry::General };
    read_entries(text, banner, reading)
}

fn read_entries(text: Text, banner: Banner, reading: &mut Reading) -> Result<Array> {
    let Some(size_line) = text.content().next() else {
        return Err(Fault::invalid("no line of sizes follows the banner"));
    };
    let at_sizes = |fault: Fault| fault.at(text.place(size_line));
    let (shape, promised) = parse_sizes(size_line, banner, reading).map_err(at_sizes)?;
    let body = text.after(size_line);
    let width = banner.parts + if banner.has_coordinates { banner.rank } else { 0 };
    let rows = Rows::plain(body, width)?;
    if rows.is_complex() {
        return Err(Fault::invalid("a complex value must be two plain numbers, with no i or j"));
    }
    if rows.count() != promised {
        let why = format!("{} promised, {} found", counted(promised, "entry"), rows.count());
        return Err(at_sizes(Fault::invalid(why)));
    }
    if !banner.has_coordinates && banner.symmetry == Symmetry::General {
        let dtype = if banner.parts == 2 { Dtype::Complex128 } else { Dtype::F64 };
        let values = rows.into_array(reading)?.bytes().clone();
        return from_fortran(Array::from_bytes(dtype, &shape, values));
    }
    let mut matrix = Scatter::new(shape, banner.parts == 2, promised, reading).map_err(at_sizes)?;
    let entries = Entries { body, rows, banner, shape };
    match banner.has_coordinates {
        true => entries.add_coordinates(&mut matrix)?,
        false => entries.add_triangle(&mut matrix)?,
    }
    Ok(matrix.finish(reading))
}

/// The shape, and how many entries must follow.
fn parse_sizes(line: &[u8], banner: Banner, reading: &Reading) -> Result<([usize; 2], usize)> {
    let sizes: Option<Vec<usize>> = cells(line, Delimiter::Space).take(4).map(count).collect();
    let (shape, entries) = match (sizes.as_deref(), banner.rank, banner.has_coordinates) {
        (Some(&[rows, columns, entries]), 2, true) => ([rows, columns], Some(entries)),
        (Some(&[rows, columns]), 2, false) => ([rows, columns], None),
        (Some(&[rows, entries]), 1, true) => ([rows, 1], Some(entries)),
        (Some(&[rows]), 1, false) => ([rows, 1], None),
        _ => {
            return Err(Fault::invalid(format!(
                "expected the counts of rows{}{} as whole numbers below 2^64, found {}",
                if banner.rank == 2 { " and columns" } else { "" },
                if banner.has_coordinates { " and entries" } else { "" },
                quoted(line.trim_ascii())
            )));
        }
    };
    let [rows, columns] = shape;
    if banner.symmetry != Symmetry::General && rows != columns {
        let shape = dimensions(&shape);
        return Err(Fault::invalid(format!("a matrix with symmetry must be square, not {shape}")));
    }
    let dtype = if banner.parts == 2 { Dtype::Complex128 } else { Dtype::F64 };
    reading.limits.check_array(dtype, &shape)?;
    let packed = match banner.symmetry {
        Symmetry::General => rows * columns,
        Symmetry::Symmetric | Symmetry::Hermitian => (rows * columns + rows) / 2,
        Symmetry::Skew => (rows * columns - rows) / 2,
    };
    Ok((shape, entries.unwrap_or(packed)))
}

fn value(parts: &[f64]) -> Complex64 {
    Complex64::new(parts.first().copied().unwrap_or(1.0), parts.get(1).copied().unwrap_or(0.0))
}

struct Entries<'a> {
    body: Text<'a>,
    rows: Rows,
    banner: Banner,
    shape: [usize; 2],
}

impl Entries<'_> {
    /// The lower triangle, column by column. A skew-symmetric one has no diagonal.
    fn add_triangle(&self, matrix: &mut Scatter) -> Result<()> {
        let order = self.shape[0];
        let symmetry = self.banner.symmetry;
        let gap = usize::from(symmetry == Symmetry::Skew);
        let positions =
            (0..order).flat_map(|column| (column + gap..order).map(move |row| [row, column]));
        for ([row, column], parts) in positions.zip(self.rows.iter()) {
            matrix.add([row, column], value(parts))?;
            if row != column {
                matrix.add([column, row], symmetry.mirror(value(parts)))?;
            }
        }
        Ok(())
    }

    fn add_coordinates(&self, matrix: &mut Scatter) -> Result<()> {
        let symmetry = self.banner.symmetry;
        self.for_each(|position, value| matrix.add(position, value))?;
        if symmetry == Symmetry::General {
            return Ok(());
        }
        // Either triangle may hold an entry. If both do, mirroring would double it.
        self.for_each(|[row, column], value| {
            if value == Complex64::ZERO || matrix.is_zero([column, row])? {
                Ok(())
            } else if row != column {
                Err(Fault::ambiguous(
                    "this entry and its mirror image are both given; if the file lists the \
                     whole matrix, its banner should say `general`",
                ))
            } else if symmetry == Symmetry::Skew {
                Err(Fault::invalid("the diagonal of a skew-symmetric matrix must be zero"))
            } else {
                Ok(())
            }
        })?;
        self.for_each(|[row, column], value| match row == column || value == Complex64::ZERO {
            true => Ok(()),
            false => matrix.add([column, row], symmetry.mirror(value)),
        })
    }

    /// Visits each position, counted from zero, and its value. A fault gets the entry's line.
    fn for_each(&self, mut visit: impl FnMut([usize; 2], Complex64) -> Result<()>) -> Result<()> {
        for (number, row) in self.rows.iter().enumerate() {
            let (indices, parts) = row.split_at(self.banner.rank);
            let visited = self.position(indices).and_then(|position| visit(position, value(parts)));
            visited.map_err(|fault| match self.body.content().nth(number) {
                Some(line) => fault.at(self.body.place(line)),
                None => fault,
            })?;
        }
        Ok(())
    }

    fn position(&self, indices: &[f64]) -> Result<[usize; 2]> {
        let mut position = [0; 2];
        for (axis, &index) in indices.iter().enumerate() {
            let name = ["row", "column"][axis];
            let extent = self.shape[axis];
            let Some(index) = whole(index).filter(|index| (1..=extent).contains(index)) else {
                let why = format!("the {name} {index} is not a whole number from 1 to {extent}");
                return Err(Fault::invalid(why));
            };
            position[axis] = index - 1;
        }
        Ok(position)
    }
}
