//! The potential of point charges on a grid: the sum of q / r. A unit is a row of the grid along x,
//! and every device holds all the atoms.
//!
//! Lengths are measured in spacings, so that grid points are whole numbers, and all devices agree
//! on whether an atom lies on one. Such an atom is left out of that point's sum.

use super::numbers::{computes_in, exactly, precision};
use super::points::{count_rows, read_rows, slices};
use crate::internal::array::Array;
use crate::internal::device::DeviceInfo;
use crate::internal::element::Real;
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{
    BadInput, Operation, Output, Parameter, Parameters, Recorder, Task, TaskShape,
};
use crate::internal::random::Random;
use crate::internal::with_real;
use alloc::{boxed::Box, format, string::String, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

pub static OPERATION: Operation = Operation {
    name: "coulomb",
    summary: "Sum the potential of point charges on a grid",
    inputs: "ATOMS",
    parameters: &[
        Parameter::value("grid", "The counts of points, as NX,NY,NZ"),
        Parameter::value("spacing", "The distance between points"),
        Parameter::value("origin", "The first point, as X,Y,Z [default: 0,0,0]"),
    ],
    prepare,
    example,
    tolerance: 1e-5,
};

/// What an atom and a point cost, with the root counted by its time.
const PAIR_OPERATIONS: usize = 16;

/// Points in a row that one invocation sums for. They share each atom's distance from that row.
const POINTS_EACH: usize = 8;

/// The most points along an axis. Rows can then be numbered in 32 bits.
const LONGEST_SIDE: usize = 65_535;

struct Coulomb {
    /// Rows of x, y, z and q, each divided by the spacing.
    atoms: Array,
    /// Points along x, y and z.
    grid: [usize; 3],
    warnings: Vec<String>,
}

fn prepare(parameters: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let [atoms] = exactly("coulomb", inputs)?;
    let count = count_rows(atoms, "ATOMS", &["x", "y", "z", "q"])?;
    let grid: [usize; 3] =
        parameters.triple("grid")?.ok_or_else(|| BadInput("--grid is required".into()))?;
    if grid.iter().any(|side| !(1..=LONGEST_SIDE).contains(side)) {
        return Err(BadInput(format!("each count in --grid must be from 1 to {LONGEST_SIDE}")));
    }
    let spacing = parameters.bounded("spacing", 1e-30..=1e30, None)?;
    let origin: [f64; 3] = parameters.triple("origin")?.unwrap_or_default();
    let dtype = precision(inputs);

    let mut atoms = atoms.to_f64();
    let mut on_points = Vec::new();
    for (row, atom) in atoms.chunks_mut(4).enumerate() {
        atom[3] /= spacing;
        let is_on_plane = [0, 1, 2].map(|axis| {
            let slack = 4.0 * dtype.roundoff() * (atom[axis].abs() + origin[axis].abs()) / spacing;
            atom[axis] = (atom[axis] - origin[axis]) / spacing;
            let plane = libm::round(atom[axis]);
            (atom[axis] - plane).abs() <= slack && (0.0..grid[axis] as f64).contains(&plane)
        });
        if is_on_plane == [true; 3] {
            atom[..3].iter_mut().for_each(|place| *place = libm::round(*place));
            on_points.push(row + 1);
        }
        if !atom[..3].iter().all(|place| place.abs() < 1e18) {
            return Err(BadInput(format!(
                "atom {} is not within 1e18 spacings of the origin",
                row + 1
            )));
        }
    }
    let warning = on_points.first().map(|first| {
        let count = on_points.len();
        format!("an atom on a grid point is left out of that point's sum: {count} in all, first atom {first}")
    });
    let atoms = Array::new(&[count, 4], atoms).with_precision(dtype);
    Ok(Box::new(Coulomb { atoms, grid, warnings: warning.into_iter().collect() }))
}

/// `size` atoms in a cube of about `size`^2 / 8 points.
fn example(size: usize, seed: u64) -> (Parameters, Vec<Array>) {
    let mut random = Random::new(seed);
    let side = libm::cbrt((size * size / 8) as f64).max(1.0);
    let atom = |_| {
        let [x, y, z] = [(); 3].map(|()| (random.centred() + 0.5) * side / 2.0);
        [x, y, z, random.centred()].map(|value| value as f32)
    };
    let atoms = Array::new(&[size, 4], (0..size).flat_map(atom).collect());
    (Parameters::default().with("grid", libm::round(side)).with("spacing", 0.5), vec![atoms])
}

impl Task for Coulomb {
    fn shape(&self) -> TaskShape {
        let [width, height, depth] = self.grid;
        let dtype = self.atoms.dtype();
        let pairs = width * self.atoms.shape()[0];
        TaskShape {
            units: height * depth,
            granule: (128 * POINTS_EACH).div_ceil(width),
            has_frames: false,
            unit_cost: Cost::new(dtype, PAIR_OPERATIONS * pairs, width * dtype.size()),
            unit_input: 0,
            unit_scratch: 0,
            unit_results: vec![width * dtype.size()],
            shared_input: self.atoms.bytes().len(),
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        self.atoms.bytes().len() <= device.largest_buffer && computes_in(device, self.atoms.dtype())
    }

    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        vec![recorder.upload_rows(&self.atoms, 0..self.atoms.shape()[0], 4)]
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        rows: Range<usize>,
    ) -> Vec<Region> {
        let sums = recorder.allocate(self.atoms.dtype(), rows.len(), self.grid[0]);
        for atoms in slices(shared[0]) {
            recorder.run(AddAtoms { sums, atoms, first_row: rows.start, plane_rows: self.grid[1] });
        }
        vec![sums]
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        let [width, height, depth] = self.grid;
        let sums =
            Array::from_bytes(self.atoms.dtype(), &[depth, height, width], results.remove(0));
        Output { warnings: self.warnings.clone(), ..sums.into() }
    }
}

/// Adds the potential of some atoms to some rows of the grid.
struct AddAtoms {
    sums: Region,
    atoms: Region,
    first_row: usize,
    plane_rows: usize,
}

impl Kernel for AddAtoms {
    fn name(&self) -> &'static str {
        "coulomb"
    }

    fn arguments(&self) -> Arguments {
        let regions = Arguments::default().writes(self.sums).reads(self.atoms);
        regions.count(self.first_row).count(self.plane_rows)
    }

    fn cost(&self) -> Cost {
        let pairs = self.sums.height * self.sums.width * self.atoms.height;
        Cost::new(self.sums.dtype, PAIR_OPERATIONS * pairs, 2 * self.sums.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        const SOURCES: &[&str] = &[include_str!("points.glsl"), include_str!("coulomb.comp")];
        let invocations = self.sums.height * self.sums.width.div_ceil(POINTS_EACH);
        let launch = Launch::new(SOURCES, invocations.div_ceil(128));
        launch.real(self.sums.dtype).define("POINTS_EACH", POINTS_EACH)
    }

    fn parts(&self) -> usize {
        self.sums.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        let atoms = read_rows(memory, self.atoms);
        for (row, x) in rows.flat_map(|row| (0..self.sums.width).map(move |x| (row, x))) {
            let in_grid = self.first_row + row;
            let point =
                [x, in_grid % self.plane_rows, in_grid / self.plane_rows].map(|at| at as f64);
            let term = |&[x, y, z, charge]: &[f64; 4]| {
                let [dx, dy, dz] = [x - point[0], y - point[1], z - point[2]];
                let square = dx * dx + dy * dy + dz * dz;
                if square > 1e-36 { charge / libm::sqrt(square) } else { 0.0 }
            };
            let sum = atoms.iter().map(term).sum();
            with_real!(self.sums.dtype, T => {
                let sums = memory.view::<T>(self.sums);
                sums.set(row, x, sums.get(row, x) + T::of(sum));
            })
        }
    }
}
