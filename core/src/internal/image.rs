//! Which arrays are images, and which are sequences of frames. No shape has two readings.

use super::array::{Array, Dtype};
use super::operation::BadInput;
use alloc::{format, vec::Vec};
use core::fmt;

/// The extents of one image, or of each frame in a sequence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct ImageShape {
    /// How many frames there are, if it is a sequence.
    pub frames: Option<usize>,
    pub height: usize,
    pub width: usize,
    /// One or three.
    pub channels: usize,
}

/// A last extent up to this is a count of channels, so that RGBA never passes for narrow frames.
const MOST_CHANNELS: usize = 4;

impl ImageShape {
    /// Reads `array` as `[frames x] rows x columns [x channels]`.
    pub fn of(array: &Array) -> Result<Self, BadInput> {
        if array.dtype() != Dtype::U8 {
            let found = format!("{:?}", array.dtype()).to_lowercase();
            return Err(BadInput(format!("an image holds u8 values, not {found}")));
        }
        let (frames, height, width, channels) = match *array.shape() {
            [height, width] => (None, height, width, 1),
            [height, width, channels @ (1 | 3)] => (None, height, width, channels),
            [count, height, width] if width > MOST_CHANNELS => (Some(count), height, width, 1),
            [count, height, width, channels @ (1 | 3)] => (Some(count), height, width, channels),
            ref shape => {
                let wanted = "an image is [frames x] rows x columns [x 3]";
                return Err(BadInput(format!("{wanted}, not {shape:?}")));
            }
        };
        if array.is_empty() {
            return Err(BadInput(format!("an image of {:?} has no pixels", array.shape())));
        }
        Ok(Self { frames, height, width, channels })
    }

    /// The shape of an array that [`Self::of`] reads as this.
    pub fn dimensions(self) -> Vec<usize> {
        let is_narrow = self.frames.is_some() && self.width <= MOST_CHANNELS;
        let channels = (self.channels > 1 || is_narrow).then_some(self.channels);
        self.frames.into_iter().chain([self.height, self.width]).chain(channels).collect()
    }

    /// The shape of one frame.
    pub fn frame(self) -> Self {
        Self { frames: None, ..self }
    }

    /// The bytes in a row.
    pub fn row_bytes(self) -> usize {
        self.width * self.channels
    }

    /// The bytes in a frame.
    pub fn frame_bytes(self) -> usize {
        self.height * self.row_bytes()
    }
}

impl fmt::Display for ImageShape {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.channels == 1 { "grey" } else { "colour" };
        write!(out, "{} x {} {kind}", self.width, self.height)
    }
}
