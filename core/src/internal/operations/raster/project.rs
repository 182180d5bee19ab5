//! Takes triangles into the picture, lights their corners, and finds a box around each cluster.

use crate::internal::element::Dtype;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region, View};
use bytemuck::{Pod, Zeroable};
use core::{array::from_fn, ops::Range};

/// Triangles that share a box.
pub const CLUSTER: usize = 64;

/// Bits after the point in a normal or an amount of light.
pub const UNIT_BITS: u32 = 12;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Camera {
    /// For x, y and nearness: three factors, in units of 2^-30, and an offset.
    pub rows: [[i32; 4]; 3],
    /// The directions of the brightest diffuse light and of the brightest gloss.
    pub lights: [[i32; 3]; 2],
}

/// A mesh as one frame shows it.
#[derive(Clone, Copy)]
pub struct Projection {
    /// A [`Triangle`] a row.
    pub triangles: Region,
    /// The [`Triangle::bounds`] of each cluster.
    pub boxes: Region,
}

/// A triangle in the picture, with its corners in the order that makes its area positive.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Triangle {
    pub corners: [[i32; 2]; 3],
    pub nearness: [i32; 3],
    pub diffuse: [i32; 3],
    pub gloss: [i32; 3],
    padding: i32,
}

impl Triangle {
    pub fn load(triangles: &View<i32>, index: usize) -> Self {
        bytemuck::cast::<[i32; 16], _>(from_fn(|word| triangles.get(index, word)))
    }

    /// The least x and y, then the greatest.
    pub fn bounds(&self) -> [i32; 4] {
        self.corners.map(|[x, y]| [x, y, x, y]).into_iter().fold(NO_BOUNDS, unite)
    }

    /// Twice the area between `place` and the edge that faces each corner. None is negative inside.
    pub fn weights_at(&self, place: [i32; 2]) -> [i64; 3] {
        let [a, b, c] = self.corners;
        [area_of(place, b, c), area_of(place, c, a), area_of(place, a, b)]
    }
}

/// The weighted mean of a value at each corner.
pub fn blend(weights: [i64; 3], values: [i32; 3]) -> i32 {
    let sum: i64 =
        weights.iter().zip(values).map(|(weight, value)| weight * i64::from(value)).sum();
    (sum / weights.iter().sum::<i64>()) as i32
}

fn area_of(a: [i32; 2], b: [i32; 2], c: [i32; 2]) -> i64 {
    i64::from(b[0] - a[0]) * i64::from(c[1] - a[1])
        - i64::from(b[1] - a[1]) * i64::from(c[0] - a[0])
}

const NO_BOUNDS: [i32; 4] = [i32::MAX, i32::MAX, i32::MIN, i32::MIN];

fn unite(a: [i32; 4], b: [i32; 4]) -> [i32; 4] {
    [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

pub struct Project {
    pub mesh: Region,
    pub to: Projection,
    pub camera: Camera,
}

impl Camera {
    fn project(&self, vertices: [[i32; 6]; 3]) -> Triangle {
        let dot = |a: &[i32], b: &[i32]| {
            (0..3).map(|at| i64::from(a[at]) * i64::from(b[at])).sum::<i64>()
        };
        // x, y, nearness, diffuse and gloss. Both sides of a triangle are lit alike.
        let mut corners = vertices.map(|vertex| {
            let [x, y, nearness] = self.rows.map(|row| (dot(&row, &vertex) >> 30) as i32 + row[3]);
            let [diffuse, gloss] =
                self.lights.map(|way| (dot(&way, &vertex[3..]).abs() >> UNIT_BITS) as i32);
            ([x, y], nearness, diffuse, gloss)
        });
        if area_of(corners[0].0, corners[1].0, corners[2].0) < 0 {
            corners.swap(1, 2);
        }
        Triangle {
            corners: corners.map(|corner| corner.0),
            nearness: corners.map(|corner| corner.1),
            diffuse: corners.map(|corner| corner.2),
            gloss: corners.map(|corner| corner.3),
            padding: 0,
        }
    }
}

impl Kernel for Project {
    fn name(&self) -> &'static str {
        "raster_project"
    }

    fn arguments(&self) -> Arguments {
        let written =
            Arguments::default().address(self.to.triangles, true).address(self.to.boxes, true);
        written.address(self.mesh, false).count(self.mesh.height).value(self.camera)
    }

    fn cost(&self) -> Cost {
        Cost::new(Dtype::U32, 400 * self.mesh.height, self.mesh.bytes() + self.to.triangles.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        const SOURCES: &[&str] = &[include_str!("raster.glsl"), include_str!("project.comp")];
        Launch::new(SOURCES, self.parts())
    }

    fn parts(&self) -> usize {
        self.to.boxes.height
    }

    fn reference(&self, memory: &dyn Memory, clusters: Range<usize>) {
        let mesh = memory.view::<i32>(self.mesh);
        let triangles = memory.view(self.to.triangles);
        for cluster in clusters {
            let mut bounds = NO_BOUNDS;
            for index in cluster * CLUSTER..self.mesh.height.min((cluster + 1) * CLUSTER) {
                let vertices = from_fn(|corner| from_fn(|at| mesh.get(index, 6 * corner + at)));
                let triangle = self.camera.project(vertices);
                bounds = unite(bounds, triangle.bounds());
                triangles.set_row(index, bytemuck::cast::<_, [i32; 16]>(triangle).into_iter());
            }
            memory.view(self.to.boxes).set_row(cluster, bounds.into_iter());
        }
    }
}
