//! Wavefront OBJ meshes, as triangles x 3 corners x a position and a normal, which is zero if the
//! file gives none. A polygon becomes a fan of triangles.

use super::lines::{Text, lines};
use super::words::{numbers, words};
use crate::error::{Fault, Result, counted, quoted};
use crate::reading::Reading;
use rowband_core::internal::array::{Array, Dtype};

/// Statements that change nothing in a picture without textures.
const HARMLESS: &str = "vt vp g o s mg usemtl mtllib usemap maplib lod bevel c_interp d_interp \
    shadow_obj trace_obj ctech stech cstype deg bmat step parm trim hole scrv sp end con";

/// Statements that draw something other than faces.
const NOT_FACES: &str = "p l curv curv2 surf";

/// The indices of a vertex and of its normal, and the line that names them.
type Corner<'a> = (usize, Option<usize>, &'a [u8]);

#[derive(Default)]
struct Mesh<'a> {
    vertices: Vec<[f64; 3]>,
    normals: Vec<[f64; 3]>,
    corners: Vec<Corner<'a>>,
    skipped: usize,
}

pub(super) fn read(text: Text, reading: &mut Reading) -> Result<Array> {
    let mut mesh = Mesh::default();
    let mut statement = Vec::new();
    for line in lines(text.rest) {
        let code = line.split(|&byte| byte == b'#').next().unwrap_or(line).trim_ascii_end();
        let continued = code.strip_suffix(b"\\");
        statement.extend(words(continued.unwrap_or(code)));
        // A group's name may end in a backslash too.
        if continued.is_none() || statement.first().is_some_and(|word| is_among(HARMLESS, word)) {
            mesh.add(&statement, line).map_err(|fault| fault.at(text.place(line)))?;
            statement.clear();
        }
    }
    if !statement.is_empty() {
        return Err(Fault::invalid("the file ends within a continued line"));
    }
    if mesh.corners.is_empty() {
        return Err(Fault::invalid("the mesh has no faces"));
    }
    if mesh.skipped > 0 {
        reading
            .notes
            .push(format!("skipped {} of points, lines or curves", counted(mesh.skipped, "line")));
    }
    let shape = [mesh.corners.len() / 3, 3, 6];
    reading.limits.check_array(Dtype::F64, &shape)?;
    let mut values = Vec::with_capacity(6 * mesh.corners.len());
    for &(vertex, normal, line) in &mesh.corners {
        let look_up = |all: &[[f64; 3]], index: usize, what| {
            let why =
                || format!("a face names {what} {}, but the last is {}", index + 1, all.len());
            all.get(index).copied().ok_or_else(|| Fault::invalid(why()).at(text.place(line)))
        };
        values.extend(look_up(&mesh.vertices, vertex, "vertex")?);
        values
            .extend(normal.map_or(Ok([0.0; 3]), |index| look_up(&mesh.normals, index, "normal"))?);
    }
    Ok(Array::new(&shape, values))
}

fn is_among(keywords: &str, word: &[u8]) -> bool {
    keywords.split(' ').any(|keyword| word.eq_ignore_ascii_case(keyword.as_bytes()))
}

impl<'a> Mesh<'a> {
    fn add(&mut self, statement: &[&[u8]], line: &'a [u8]) -> Result<()> {
        let [keyword, rest @ ..] = statement else { return Ok(()) };
        match *keyword {
            b"v" | b"V" => self.vertices.push(numbers(rest.iter().copied(), "x, y and z")?),
            b"vn" | b"VN" => self.normals.push(numbers(rest.iter().copied(), "x, y and z")?),
            b"f" | b"F" if rest.len() < 3 => {
                return Err(Fault::invalid("a face needs three corners"));
            }
            b"f" | b"F" => {
                let corners: Vec<_> =
                    rest.iter().map(|word| self.corner(word, line)).collect::<Result<_>>()?;
                self.corners.extend(
                    corners[1..].windows(2).flat_map(|edge| [corners[0], edge[0], edge[1]]),
                );
            }
            word if is_among(NOT_FACES, word) => self.skipped += 1,
            word if is_among(HARMLESS, word) => {}
            word => return Err(Fault::invalid(format!("{} is no OBJ statement", quoted(word)))),
        }
        Ok(())
    }

    /// Reads `vertex[/[texture][/normal]]`. Indices count from one, or back from the latest.
    fn corner(&self, word: &[u8], line: &'a [u8]) -> Result<Corner<'a>> {
        let index = |part: &[u8], count: usize| {
            let index = match str::from_utf8(part).ok().and_then(|part| part.parse::<isize>().ok())
            {
                Some(index @ 0..) => (index as usize).checked_sub(1),
                Some(back @ ..=-1) => count.checked_add_signed(back),
                _ => None,
            };
            let why = "is no corner: indices count from 1, or back from -1";
            index.ok_or_else(|| Fault::invalid(format!("{} {why}", quoted(word))))
        };
        let mut parts = word.splitn(3, |&byte| byte == b'/');
        let vertex = index(parts.next().unwrap_or(word), self.vertices.len())?;
        let normal = parts.nth(1).filter(|part| !part.is_empty());
        Ok((vertex, normal.map(|part| index(part, self.normals.len())).transpose()?, line))
    }
}
