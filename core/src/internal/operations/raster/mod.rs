//! Draws a mesh, with several kinds of anti-aliasing. A unit is a row, or a frame if the mesh turns.
//!
//! Triangles are projected, each sample position finds the nearest one that covers it, and each
//! pixel sums the colours of its samples. All of it is integer arithmetic, so every device and every
//! split gives the same picture, bit for bit.

mod cover;
mod develop;
mod example;
mod project;
mod sampling;
mod scene;
mod shade;

use super::numbers::exactly;
use crate::internal::array::{Array, Dtype};
use crate::internal::device::DeviceInfo;
use crate::internal::kernel::Cost;
use crate::internal::layout::Region;
use crate::internal::operation::{
    BadInput, Operation, Output, Parameter, Parameters, Recorder, Task, TaskShape,
};
use alloc::{boxed::Box, string::String, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;
use cover::{Cover, Strip};
use develop::Develop;
use project::{CLUSTER, Project, Projection};
use sampling::{Mode, Sampling};
use scene::{LONGEST_SIDE, Scene};
use shade::{Shade, Shading};

pub static OPERATION: Operation = Operation {
    name: "raster",
    summary: "Draw a mesh, with a choice of anti-aliasing",
    inputs: "MESH",
    parameters: &[
        Parameter::value("aa", "none, fsaa, adaptive, msaa or csaa [default: msaa]"),
        Parameter::value(
            "samples",
            "1, 2, 4 ... 256; for csaa 8, 8xQ, 16 or 16xQ [default: 4, or 8]",
        ),
        Parameter::value("width", "Pixels across [default: 1920]"),
        Parameter::value("height", "Pixels down [default: 1080]"),
        Parameter::value("frames", "Pictures in one full turn of the mesh [default: 1]"),
        Parameter::value("turn", "Degrees to turn the mesh about its y axis first [default: 30]"),
        Parameter::value("tilt", "Degrees that the camera looks down by [default: 20]"),
    ],
    prepare,
    example: example::example,
    tolerance: 0.0,
};

/// The most bytes for what the samples of a strip of rows see.
const STRIP_BYTES: usize = 64 << 20;

#[derive(Clone)]
struct Raster {
    scene: Scene,
    sampling: Sampling,
    frames: usize,
    /// Whether a unit is a frame, and not a row.
    by_frames: bool,
    /// Under split-samples, how many groups the samples form. Each has every row for its units, and
    /// the results are sums, not pictures.
    groups: Option<usize>,
    warning: Option<String>,
}

fn prepare(parameters: &Parameters, inputs: &[Array]) -> Result<Box<dyn Task>, BadInput> {
    let [mesh] = exactly("raster", inputs)?;
    let (sampling, warning) = Sampling::new(parameters)?;
    let width = parameters.bounded("width", 1..=LONGEST_SIDE, Some(1920))?;
    let height = parameters.bounded("height", 1..=LONGEST_SIDE, Some(1080))?;
    let frames = parameters.bounded("frames", 1..=100_000, Some(1))?;
    let turn = parameters.bounded("turn", -360.0..=360.0, Some(30.0f64))?;
    let tilt = parameters.bounded("tilt", -90.0..=90.0, Some(20.0f64))?;
    let scene = Scene::new(mesh, width, height, turn.to_radians(), tilt.to_radians())?;
    Ok(Box::new(Raster { scene, sampling, frames, by_frames: frames > 1, groups: None, warning }))
}

/// The buffers that drawing needs beside the mesh.
struct Canvas {
    /// The sample positions, of which the first `uncounted` only lend their colours.
    positions: Region,
    uncounted: usize,
    corners: Region,
    seen: Region,
}

impl Raster {
    fn project(&self, recorder: &mut dyn Recorder, mesh: Region, to: Projection, frame: usize) {
        let camera = self.scene.camera(frame as f64 / self.frames as f64);
        recorder.run(Project { mesh, to, camera });
    }

    fn canvas(&self, recorder: &mut dyn Recorder, group: usize, rows: usize) -> Canvas {
        let (positions, uncounted) = self.sampling.positions(group, self.groups.unwrap_or(1));
        let count = positions.len();
        let all = positions.into_iter().chain(sampling::CORNERS).flatten().collect();
        let all = recorder.upload_rows(&Array::new(&[count + 4, 2], all), 0..count + 4, 2);
        let planes = if self.sampling.mode == Mode::Adaptive { count.max(4) } else { count };
        let row_words = 2 * planes * self.scene.width;
        let room = STRIP_BYTES.min(recorder.device().memory / 16) / (4 * row_words);
        let seen = recorder.allocate(Dtype::U32, room.clamp(1, rows), row_words);
        Canvas { positions: all.rows(..count), uncounted, corners: all.rows(count..), seen }
    }

    /// Fills `sums` for the rows of a frame from `top` on.
    fn draw(
        &self,
        recorder: &mut dyn Recorder,
        canvas: &Canvas,
        mesh: Projection,
        sums: Region,
        top: usize,
    ) {
        let Canvas { positions, uncounted, corners, seen } = *canvas;
        for start in (0..sums.height).step_by(seen.height) {
            let sums = sums.rows(start..sums.height.min(start + seen.height));
            let mut pass = |positions, shading| {
                let is_selective = shading == Shading::Marked;
                let strip = Strip { mesh, positions, seen, sums, top: top + start, is_selective };
                Cover::all(strip).for_each(|kernel| recorder.run(kernel));
                recorder.run(Shade { strip, shading, uncounted });
            };
            match self.sampling.mode {
                Mode::Supersample => pass(positions, Shading::EachSample),
                Mode::Multisample => {
                    pass(positions, Shading::EachTriangle { stored: positions.height })
                }
                Mode::Coverage { stored } => pass(positions, Shading::EachTriangle { stored }),
                Mode::Adaptive => {
                    pass(corners, Shading::Probe { weight: positions.height });
                    pass(positions, Shading::Marked);
                }
            }
        }
    }

    /// Fills `sums` for some rows, which are numbered through every frame of every group.
    fn draw_rows(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        rows: Range<usize>,
        sums: Region,
    ) {
        let height = self.scene.height;
        let mesh = Projection { triangles: shared[1], boxes: shared[2] };
        for (group, in_group) in runs(rows.clone(), self.frames * height) {
            let canvas = self.canvas(recorder, group, in_group.len().min(height));
            for (frame, in_frame) in runs(in_group, height) {
                if self.frames > 1 {
                    self.project(recorder, shared[0], mesh, frame);
                }
                let first = (group * self.frames + frame) * height + in_frame.start - rows.start;
                let sums = sums.rows(first..first + in_frame.len());
                self.draw(recorder, &canvas, mesh, sums, in_frame.start);
            }
        }
    }

    fn unit_rows(&self) -> usize {
        if self.by_frames && self.groups.is_none() { self.scene.height } else { 1 }
    }
}

/// Cuts `range` at multiples of `length`, into the number of each run and the part of it.
fn runs(range: Range<usize>, length: usize) -> impl Iterator<Item = (usize, Range<usize>)> {
    (range.start / length..range.end.div_ceil(length)).map(move |run| {
        let start = run * length;
        (run, range.start.saturating_sub(start)..length.min(range.end - start))
    })
}

impl Task for Raster {
    fn shape(&self) -> TaskShape {
        let groups = self.groups.unwrap_or(1);
        let pixels = self.unit_rows() * self.scene.width;
        let samples = pixels * self.sampling.count.div_ceil(groups);
        let triangles = self.scene.triangles() * self.unit_rows() / self.scene.height;
        let operations = samples
            * (shade::OPERATIONS
                + cover::operations(self.scene.triangles(), self.scene.width * self.scene.height));
        TaskShape {
            units: groups * self.frames * self.scene.height / self.unit_rows(),
            granule: if self.frames == 1 && self.groups.is_none() { cover::TILE } else { 1 },
            has_frames: self.unit_rows() > 1,
            unit_cost: Cost::new(Dtype::U32, operations, 24 * samples + 64 * triangles),
            unit_input: 0,
            unit_scratch: 0,
            unit_results: vec![pixels * if self.groups.is_some() { 8 } else { 3 }],
            shared_input: 2 * self.scene.mesh.bytes().len(),
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        self.scene.mesh.bytes().len() <= device.largest_buffer
    }

    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        let count = self.scene.triangles();
        let triangles = recorder.allocate(Dtype::I32, count, 16);
        let boxes = recorder.allocate(Dtype::I32, count.div_ceil(CLUSTER), 4);
        let mesh = recorder.upload_rows(&self.scene.mesh, 0..count, 18);
        if self.frames == 1 {
            self.project(recorder, mesh, Projection { triangles, boxes }, 0);
        }
        vec![mesh, triangles, boxes]
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        units: Range<usize>,
    ) -> Vec<Region> {
        let rows = units.start * self.unit_rows()..units.end * self.unit_rows();
        let sums = recorder.allocate(Dtype::U32, rows.len(), 2 * self.scene.width);
        self.draw_rows(recorder, shared, rows, sums);
        if self.groups.is_some() {
            return vec![sums];
        }
        let picture = recorder.allocate(Dtype::U8, sums.height, 3 * self.scene.width);
        recorder.run(Develop { sums, picture, samples: self.sampling.count });
        vec![picture]
    }

    fn by_samples(&self, groups: usize) -> Option<Box<dyn Task>> {
        Some(Box::new(Self { groups: Some(groups.clamp(1, self.sampling.count)), ..self.clone() }))
    }

    fn split_frames(&mut self) -> Option<usize> {
        self.by_frames = false;
        Some(self.scene.height)
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        let shape = [self.frames, self.scene.height, self.scene.width, 3];
        let shape = &shape[usize::from(self.frames == 1)..];
        let picture = match self.groups {
            None => Array::from_bytes(Dtype::U8, shape, results.remove(0)),
            Some(groups) => {
                Array::new(shape, develop::merge(&results[0], groups, self.sampling.count))
            }
        };
        Output { warnings: self.warning.iter().cloned().collect(), ..picture.into() }
    }
}
