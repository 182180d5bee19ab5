//! Brightness, and a threshold on it.

use super::frames::{Filter, INPUTS, ImageBand, noise};
use crate::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use crate::internal::layout::{Memory, Region};
use crate::internal::operation::{Operation, Parameter, Parameters};
use alloc::{boxed::Box, vec, vec::Vec};
use core::ops::Range;

pub static GREY: Operation = Operation {
    name: "grey",
    summary: "Turn an image grey",
    inputs: INPUTS,
    parameters: &[],
    prepare: |_, images| Grey { level: None }.over(images),
    example: |size, seed| (Parameters::default(), vec![noise(size, seed)]),
    tolerance: 0.0,
};

pub static THRESHOLD: Operation = Operation {
    name: "threshold",
    summary: "Turn an image black and white",
    inputs: INPUTS,
    parameters: &[Parameter::value("level", "The least grey that turns white, from 0 to 255")],
    prepare: |parameters, images| {
        Grey { level: Some(parameters.bounded("level", 0..=255, None)? as u8) }.over(images)
    },
    example: |size, seed| (Parameters::default().with("level", 128), vec![noise(size, seed)]),
    tolerance: 0.0,
};

struct Grey {
    level: Option<u8>,
}

impl Filter for Grey {
    const IS_GREY: bool = true;

    fn operations(&self) -> usize {
        3
    }

    fn kernel(&self, band: ImageBand, _: &[Region]) -> Box<dyn Kernel> {
        Box::new(GreyBand { band, level: self.level })
    }
}

/// The grey level of a colour.
pub fn grey(pixel: &[u8; 3]) -> u8 {
    let [red, green, blue] = pixel.map(u32::from);
    ((299 * red + 587 * green + 114 * blue + 500) / 1000) as u8
}

struct GreyBand {
    band: ImageBand,
    level: Option<u8>,
}

impl Kernel for GreyBand {
    fn name(&self) -> &'static str {
        "grey"
    }

    fn arguments(&self) -> Arguments {
        let ImageBand { source, target, .. } = self.band;
        Arguments::default()
            .address(source, false)
            .address(target, true)
            .count(source.bytes().div_ceil(16))
            .count(self.level.unwrap_or(0).into())
    }

    fn cost(&self) -> Cost {
        self.band.cost
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        Launch::new(&[include_str!("grey.comp")], self.band.target.bytes().div_ceil(256 * 16))
            .define("CHANNELS", self.band.channels)
            .define("HAS_LEVEL", self.level.is_some())
    }

    fn parts(&self) -> usize {
        self.band.target.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        for row in rows {
            let mut values: Vec<_> = self.band.row(memory, row, 0).collect();
            if self.band.channels == 3 {
                values = values.as_chunks().0.iter().map(grey).collect();
            }
            if let Some(level) = self.level {
                values.iter_mut().for_each(|value| *value = if *value >= level { 255 } else { 0 });
            }
            memory.view(self.band.target).set_row(row, values.into_iter());
        }
    }
}
