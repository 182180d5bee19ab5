//! What the image operations share: their input as one run of rows, and the [`Filter`] that makes
//! an image from an image. A unit is a row of a single image, or a whole frame of a sequence.

use crate::internal::array::{Array, Dtype, bytes_of};
use crate::internal::device::{DeviceInfo, DeviceKind};
use crate::internal::image::ImageShape;
use crate::internal::kernel::{Arguments, Arithmetic, Cost, Kernel};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{BadInput, Output, Recorder, Task, TaskShape};
use crate::internal::random::Random;
use alloc::{boxed::Box, format, vec, vec::Vec};
use bytes::Bytes;
use core::ops::Range;

/// What an image operation says of its inputs.
pub const INPUTS: &str = "An image, or frames: several images or a folder of them";

/// Images of one size.
pub struct Frames {
    pub shape: ImageShape,
    /// The pixels of each input, and its rows among all the rows.
    inputs: Vec<(Bytes, Range<usize>)>,
}

impl Frames {
    pub fn new(images: &[Array]) -> Result<Self, BadInput> {
        let first = ImageShape::of(images.first().ok_or(BadInput("no image is given".into()))?)?;
        let mut inputs = Vec::new();
        let mut rows = 0;
        for (number, image) in (1..).zip(images) {
            let shape = ImageShape::of(image)?;
            if shape.frame() != first.frame() {
                return Err(BadInput(format!(
                    "image {number} is {shape}, but the first is {first}"
                )));
            }
            let end = rows + image.len() / shape.row_bytes();
            inputs.push((image.bytes().clone(), rows..end));
            rows = end;
        }
        let frames = if images.len() > 1 { Some(rows / first.height) } else { first.frames };
        Ok(Self { shape: ImageShape { frames, ..first }, inputs })
    }

    pub fn count(&self) -> usize {
        self.shape.frames.unwrap_or(1)
    }

    /// Whether a device can hold `rows` rows in a buffer, and number their bytes with an `int`.
    pub fn fit(&self, device: &DeviceInfo, rows: usize) -> bool {
        let most = device.largest_buffer.min(i32::MAX as usize);
        device.kind == DeviceKind::Cpu || rows * self.shape.row_bytes() <= most
    }

    /// Puts some rows on the device. They are numbered on from frame to frame.
    pub fn upload(&self, recorder: &mut dyn Recorder, rows: Range<usize>) -> Region {
        let row_bytes = self.shape.row_bytes();
        let region = recorder.allocate(Dtype::U8, rows.len(), row_bytes);
        let first = self.inputs.partition_point(|(_, own)| own.end <= rows.start);
        for (pixels, own) in self.inputs[first..].iter().take_while(|(_, own)| own.start < rows.end)
        {
            let start = own.start.max(rows.start);
            let end = own.end.min(rows.end);
            let from = pixels.slice((start - own.start) * row_bytes..(end - own.start) * row_bytes);
            recorder.upload(from, region.rows(start - rows.start..end - rows.start));
        }
        region
    }
}

/// Colour noise that is `width` wide, at 16 to 9.
pub fn noise(width: usize, seed: u64) -> Array {
    let shape = [(width * 9).div_ceil(16), width, 3];
    let mut random = Random::new(seed);
    let length: usize = shape.iter().product();
    let words = (0..length.div_ceil(8)).map(|_| random.bits().to_le()).collect();
    Array::from_bytes(Dtype::U8, &shape, bytes_of::<u64>(words).slice(..length))
}

/// Makes each pixel from those around it.
pub trait Filter: Send + Sync + 'static {
    /// Whether its result has one channel, and not those of its input.
    const IS_GREY: bool = false;

    /// The rows that it reads above a pixel, and below.
    fn halo(&self) -> usize {
        0
    }

    /// The arithmetic for a byte of input.
    fn operations(&self) -> usize;

    /// As [`Task::suits`].
    fn suits(&self, _device: &DeviceInfo) -> bool {
        true
    }

    /// As [`Task::share`].
    fn share(&self, _recorder: &mut dyn Recorder) -> Vec<Region> {
        Vec::new()
    }

    /// The kernel that fills `band.target`.
    fn kernel(&self, band: ImageBand, shared: &[Region]) -> Box<dyn Kernel>;

    /// The task of applying it to `images`.
    fn over(self, images: &[Array]) -> Result<Box<dyn Task>, BadInput>
    where
        Self: Sized,
    {
        let frames = Frames::new(images)?;
        let channels = if Self::IS_GREY { 1 } else { frames.shape.channels };
        let result = ImageShape { channels, ..frames.shape };
        Ok(Box::new(Filtering { filter: self, by_frames: frames.count() > 1, frames, result }))
    }
}

/// Some rows of an image with their halo, or some whole frames. Both regions are whole buffers.
#[derive(Clone, Copy)]
pub struct ImageBand {
    pub source: Region,
    pub target: Region,
    pub frames: usize,
    /// The rows of the halo above.
    pub top: usize,
    /// Those of the source.
    pub channels: usize,
    pub cost: Cost,
}

impl ImageBand {
    /// The rows of the target in each frame.
    pub fn height(self) -> usize {
        self.target.height / self.frames
    }

    /// The `ImageBand` of `band.glsl`.
    pub fn arguments(self) -> Arguments {
        let counts = [self.source.width, self.source.height / self.frames, self.height()];
        let arguments = Arguments::default().address(self.source, false).address(self.target, true);
        counts.into_iter().chain([self.frames, self.top]).fold(arguments, Arguments::count).count(0)
    }

    /// The source's row that lies `down` from a row of the target. The edge repeats.
    pub fn row(self, memory: &dyn Memory, row: usize, down: isize) -> impl Iterator<Item = u8> {
        let frame = row / self.height();
        let height = self.source.height / self.frames;
        let within = (row % self.height() + self.top).saturating_add_signed(down).min(height - 1);
        memory.view::<u8>(self.source).row(frame * height + within)
    }

    /// A row with the pixel at each end repeated `reach` times.
    pub fn widened<T: Copy>(self, row: &[T], reach: usize) -> Vec<T> {
        let first = &row[..self.channels];
        let last = &row[row.len() - self.channels..];
        [&first.repeat(reach), row, &last.repeat(reach)].concat()
    }
}

struct Filtering<F> {
    filter: F,
    frames: Frames,
    result: ImageShape,
    /// Whether a unit is a frame, and not a row.
    by_frames: bool,
}

impl<F: Filter> Filtering<F> {
    fn unit_rows(&self) -> usize {
        if self.by_frames { self.result.height } else { 1 }
    }

    fn halo_rows(&self) -> usize {
        if self.by_frames { 0 } else { self.result.height.min(2 * self.filter.halo()) }
    }

    fn cost(&self, rows: usize) -> Cost {
        let input = rows * self.frames.shape.row_bytes();
        let result = rows * self.result.row_bytes();
        Cost::new(Arithmetic::Single, input * self.filter.operations(), input + result)
    }
}

impl<F: Filter> Task for Filtering<F> {
    fn shape(&self) -> TaskShape {
        let rows = self.unit_rows();
        let row_bytes = self.frames.shape.row_bytes();
        TaskShape {
            units: self.frames.count() * self.result.height / rows,
            granule: 1,
            has_frames: self.by_frames,
            unit_cost: self.cost(rows),
            unit_input: rows * row_bytes,
            unit_scratch: 0,
            unit_results: vec![rows * self.result.row_bytes()],
            shared_input: self.halo_rows() * row_bytes,
        }
    }

    fn suits(&self, device: &DeviceInfo) -> bool {
        self.filter.suits(device) && self.frames.fit(device, self.unit_rows() + self.halo_rows())
    }

    fn share(&self, recorder: &mut dyn Recorder) -> Vec<Region> {
        self.filter.share(recorder)
    }

    fn band(
        &self,
        recorder: &mut dyn Recorder,
        shared: &[Region],
        units: Range<usize>,
    ) -> Vec<Region> {
        let height = self.result.height;
        let halo = self.filter.halo();
        let rows = units.start * self.unit_rows()..units.end * self.unit_rows();
        let top = halo.min(rows.start % height);
        let bottom = halo.min(rows.end.next_multiple_of(height) - rows.end);
        let band = ImageBand {
            source: self.frames.upload(recorder, rows.start - top..rows.end + bottom),
            target: recorder.allocate(Dtype::U8, rows.len(), self.result.row_bytes()),
            frames: rows.len().div_ceil(height),
            top,
            channels: self.frames.shape.channels,
            cost: self.cost(rows.len()),
        };
        recorder.dispatch(self.filter.kernel(band, shared));
        vec![band.target]
    }

    fn split_frames(&mut self) -> Option<usize> {
        self.by_frames = false;
        Some(self.result.height)
    }

    fn finish(&self, mut results: Vec<Bytes>) -> Output {
        Array::from_bytes(Dtype::U8, &self.result.dimensions(), results.remove(0)).into()
    }
}
