//! Products on a device's tensor cores, whose factors are first packed in room that is kept for them.

use super::matrix::BandMatrix;
use crate::report::Rung;
use crate::runtime::Plan;
use rowband_core::internal::array::Dtype;
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::kernels::sliced_product::{Slice, Sliced, SlicedProduct, Tile};
use rowband_core::internal::kernels::split_product::{GRANULE, Pack, Packed, SplitProduct};
use rowband_core::internal::layout::Region;
use std::ops::Range;

/// The least depth at which tensor cores save more, within a band, than their packings cost.
const LEAST_DEPTH: usize = 256;

/// What tensor cores take a factor's entries as, and in which tiles.
#[derive(Clone, Copy)]
pub enum Encoding {
    Halves(usize),
    Digits(Tile),
}

impl Encoding {
    /// That of a `rung`, if it has one and the device has such cores.
    pub fn of(rung: Rung, info: &DeviceInfo) -> Option<Self> {
        let height = info.tensor_tile?;
        match rung {
            Rung::SplitF16 => Some(Self::Halves(height)),
            Rung::Sliced => info.integer_depth.map(|depth| Self::Digits(Tile { height, depth })),
            Rung::F32 | Rung::F64 | Rung::Robust => None,
        }
    }

    fn len(self, height: usize, depth: usize) -> usize {
        match self {
            Self::Halves(tile) => Packed::len(height, depth, tile),
            Self::Digits(tile) => Sliced::len(height, depth, tile),
        }
    }

    pub fn pack(self, plan: &mut Plan, source: Region, is_left: bool, room: Region) -> Operand {
        match self {
            Self::Halves(tile) => {
                let packed = Packed::new(room, source.height, source.width, tile);
                plan.run(Pack { source, is_left, packed });
                Operand::Halves(packed)
            }
            Self::Digits(tile) => {
                let sliced = Sliced::new(room, source.height, source.width, tile);
                plan.run(Slice { source, sliced });
                Operand::Digits(sliced)
            }
        }
    }

    /// Makes room to pack `source` in. It is the caller's to free.
    pub fn room_for(self, plan: &mut Plan, source: Region) -> Region {
        plan.allocate(source.buffer.device, Dtype::F32, 1, self.len(source.height, source.width))
    }
}

/// A packed factor, with the depth of the product along its rows.
#[derive(Clone, Copy)]
pub enum Operand {
    Halves(Packed),
    Digits(Sliced),
}

impl Operand {
    pub fn rows(self, rows: Range<usize>) -> Self {
        match self {
            Self::Halves(packed) => Self::Halves(packed.rows(rows)),
            Self::Digits(sliced) => Self::Digits(sliced.rows(rows)),
        }
    }
}

/// `result` -= `left` times the transpose of `right`.
pub fn subtract(plan: &mut Plan, result: Region, left: Operand, right: Operand) {
    match (left, right) {
        (Operand::Halves(left), Operand::Halves(right)) => {
            plan.run(SplitProduct { result, left, right });
        }
        (Operand::Digits(left), Operand::Digits(right)) => {
            plan.run(SlicedProduct { result, left, right });
        }
        _ => unreachable!("a packing has one encoding"),
    }
}

/// Room on one device for a right factor, and for a left one from each of its bands.
pub struct Packing {
    encoding: Encoding,
    right: Region,
    lefts: Vec<Region>,
}

impl Packing {
    /// Room to apply one band of `matrix` to all of those on `device`, if that has the `rung`'s cores.
    pub fn new(plan: &mut Plan, device: usize, matrix: &BandMatrix, rung: Rung) -> Option<Self> {
        let encoding = Encoding::of(rung, &plan.devices()[device])?;
        let depth = matrix.bands[0].rows.len();
        let mut room = |rows| plan.allocate(device, Dtype::F32, 1, encoding.len(rows, depth));
        let right = room(matrix.order());
        let lefts = matrix.bands_on(device).map(|_| room(depth)).collect();
        Some(Self { encoding, right, lefts })
    }

    pub fn free(self, plan: &mut Plan) {
        self.lefts.into_iter().chain([self.right]).for_each(|room| plan.free(room));
    }

    /// Whether it is worth using on a block of this height and depth within a band.
    pub fn pays(&self, height: usize, depth: usize) -> bool {
        depth >= LEAST_DEPTH && height.is_multiple_of(GRANULE)
    }

    pub fn pack_right(&self, plan: &mut Plan, right: Region) -> Operand {
        self.encoding.pack(plan, right.transposed(), false, self.right)
    }

    pub fn pack_lefts(&self, plan: &mut Plan, lefts: impl Iterator<Item = Region>) -> Vec<Operand> {
        lefts
            .zip(&self.lefts)
            .map(|(left, &room)| self.encoding.pack(plan, left, true, room))
            .collect()
    }
}
