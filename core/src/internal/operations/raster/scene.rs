//! A mesh in fixed point, and a parallel projection that keeps all of it in the picture at any turn.

use super::project::{Camera, UNIT_BITS};
use super::sampling::SUBPIXELS;
use crate::internal::array::Array;
use crate::internal::operation::BadInput;
use crate::internal::operations::points::finite_values;
use alloc::{format, vec::Vec};
use core::array::from_fn;
use core::f64::consts::TAU;

/// The longest side of a picture at which an area times a depth fits 63 bits.
pub const LONGEST_SIDE: usize = 8192;

/// The farthest that a vertex lies from the mesh's centre along an axis.
const REACH: f64 = (1 << 24) as f64;

/// The part of the picture that the mesh may span.
const FILL: f64 = 0.96;

/// The way to the light, and the way half-way between that and the viewer's, as the camera sees them.
const LIGHT: Vector = [-0.36, 0.48, 0.8];
const HALF_WAY: Vector = [-0.19, 0.253, 0.9486];

type Vector = [f64; 3];

#[derive(Clone)]
pub struct Scene {
    /// For each corner of each triangle, a position and a unit normal.
    pub mesh: Array,
    pub width: usize,
    pub height: usize,
    turn: f64,
    tilt: f64,
    /// Subpixels to a unit of the mesh.
    scale: f64,
    /// How far above the mesh's centre the middle of the picture is.
    middle: f64,
}

impl Scene {
    /// Takes triangles x 3 x 3 positions, or triangles x 3 x 6 with a normal after each.
    pub fn new(
        mesh: &Array,
        width: usize,
        height: usize,
        turn: f64,
        tilt: f64,
    ) -> Result<Self, BadInput> {
        let &[count @ (1..), 3, columns @ (3 | 6)] = mesh.shape() else {
            let wanted = "MESH must be an OBJ file, or an array of triangles x 3 x 3 or 6";
            return Err(BadInput(format!("{wanted}, not of shape {:?}", mesh.shape())));
        };
        let values = finite_values(mesh, "MESH", 3 * columns)?;
        let bounds: [_; 3] =
            from_fn(|axis| span(values[axis..].iter().step_by(columns).map(|x| x / 2.0)));
        let half = bounds.iter().map(|(low, high)| high - low).fold(0.0, f64::max);
        if half == 0.0 {
            return Err(BadInput("the mesh has no size: all its vertices lie at one point".into()));
        }
        let fit =
            |axis: usize, value: f64| (value - (bounds[axis].0 + bounds[axis].1)) / half * REACH;
        let fix = |triangle: &[f64]| -> [[i32; 6]; 3] {
            let places: [Vector; 3] =
                from_fn(|corner| from_fn(|axis| fit(axis, triangle[corner * columns + axis])));
            let flat = face_normal(places);
            from_fn(|corner| {
                let given = triangle[corner * columns..][3..columns].try_into().ok();
                let normal = given.and_then(unit).or(flat).unwrap_or_default();
                let [x, y, z] = places[corner].map(|at| at as i32);
                let [u, v, w] = normal.map(fixed);
                [x, y, z, u, v, w]
            })
        };
        let mut triangles: Vec<_> = values.chunks(3 * columns).map(fix).collect();
        // Neighbours in the list become neighbours in space, which keeps the boxes of clusters small.
        triangles.sort_by_cached_key(|triangle| morton(&triangle[0][..3]));

        // A turn takes each vertex round a circle about the y axis.
        let circles = || {
            let places = triangles.as_flattened().iter().map(|corner| corner.map(f64::from));
            places.map(|[x, y, z, ..]| (y, libm::sqrt(x * x + z * z)))
        };
        let (sine, cosine) = libm::sincos(tilt);
        let (low, high) = span(
            circles().flat_map(|(y, radius)| [-sine, sine].map(|sine| y * cosine + radius * sine)),
        );
        let breadth = 2.0 * span(circles().map(|circle| circle.1)).1;
        // A line seen from its end has no extent.
        let pixels = (width as f64 / breadth).min(height as f64 / (high - low)).min(1.0 / 512.0);
        let mesh = Array::new(&[count, 18], triangles.into_flattened().into_flattened());
        let scale = FILL * f64::from(SUBPIXELS) * pixels;
        Ok(Self { mesh, width, height, turn, tilt, scale, middle: (low + high) / 2.0 })
    }

    pub fn triangles(&self) -> usize {
        self.mesh.shape()[0]
    }

    /// The camera after a further fraction of a full turn.
    pub fn camera(&self, fraction: f64) -> Camera {
        let (sine, cosine) = libm::sincos(self.turn + TAU * fraction);
        let (rise, run) = libm::sincos(self.tilt);
        let right = [cosine, 0.0, sine];
        let up = [rise * sine, run, -rise * cosine];
        let near = [-run * sine, rise, run * cosine];
        let row = |axis: Vector, scale: f64, offset: f64| {
            let [x, y, z] = axis.map(|part| libm::round(part * scale * f64::from(1 << 30)) as i32);
            [x, y, z, offset as i32]
        };
        let [across, down] =
            [self.width, self.height].map(|side| (side * SUBPIXELS as usize / 2) as f64);
        let in_mesh = |[x, y, z]: Vector| {
            from_fn(|axis| fixed(x * right[axis] + y * up[axis] + z * near[axis]))
        };
        // No vertex is farther than sqrt 3 REACH from the centre, so nearness lies in 1..2^19.
        let half_depth = f64::from(1 << 18);
        Camera {
            rows: [
                row(right, self.scale, across),
                row(up, -self.scale, down + self.middle * self.scale),
                row(near, half_depth / 1.75 / REACH, half_depth),
            ],
            lights: [LIGHT, HALF_WAY].map(in_mesh),
        }
    }
}

fn fixed(value: f64) -> i32 {
    (value * f64::from(1 << UNIT_BITS)) as i32
}

fn span(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)))
}

fn unit(vector: Vector) -> Option<Vector> {
    let length = libm::sqrt(vector.iter().map(|part| part * part).sum());
    length.is_normal().then(|| vector.map(|part| part / length))
}

fn face_normal([a, b, c]: [Vector; 3]) -> Option<Vector> {
    let [u, v]: [Vector; 2] = [b, c].map(|corner| from_fn(|axis| corner[axis] - a[axis]));
    unit([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]])
}

/// The leading bits of the coordinates, interleaved.
fn morton(place: &[i32]) -> u32 {
    let bits =
        (16..26).rev().flat_map(|bit| place.iter().map(move |at| (at + REACH as i32) >> bit & 1));
    bits.fold(0, |key, bit| key << 1 | bit as u32)
}
