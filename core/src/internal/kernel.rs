//! What a kernel is: a GLSL shader, a plain Rust twin, the regions that both touch, and a cost.

use super::element::Dtype;
use super::layout::{Memory, Region};
use arrayvec::ArrayVec;
use bytemuck::Pod;
use core::any::Any;
use core::fmt;
use core::ops::Range;

/// One dispatch, as plain data.
pub trait Kernel: Any + Send + Sync {
    /// The name in profiles and caches. No two kernels share one.
    fn name(&self) -> &'static str;

    /// The shader's push constants, in order. Barriers are derived from them, so they must cover
    /// everything that the kernel touches.
    fn arguments(&self) -> Arguments;

    /// The work, for sizing lists and for simulation.
    fn cost(&self) -> Cost;

    /// The shader that suits `gpu`, and how many workgroups run it.
    fn launch(&self, gpu: &Gpu) -> Launch<'_>;

    /// The number of parts that [`Self::reference`] can be cut into. Parts run on several threads,
    /// so none may touch what another writes.
    fn parts(&self) -> usize;

    /// Does some of the parts, in the obvious way.
    fn reference(&self, memory: &dyn Memory, parts: Range<usize>);
}

/// No shader has more invocations in a workgroup.
pub const LARGEST_WORKGROUP: usize = 512;

/// What a shader must know of the hardware.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Gpu {
    /// Invocations in a subgroup, from 4 to 64. A workgroup must be a whole number of subgroups.
    pub subgroup: usize,
    /// Bytes of shared memory in a workgroup: at least 32 KiB.
    pub shared_memory: usize,
    /// The 32-bit registers that an invocation can have.
    pub registers: usize,
    /// Its cooperative matrices of `f16`, if it has any.
    pub pieces: Option<Pieces>,
}

/// How a subgroup multiplies cooperative matrices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pieces {
    /// The height, width and depth of one product.
    pub shape: [usize; 3],
    /// How many of its results fit in registers, down and across.
    pub held: [usize; 2],
}

impl Gpu {
    /// Whether shaders must make do with half the registers that they were tuned with.
    pub fn has_few_registers(&self) -> bool {
        self.registers < 256
    }

    /// A kernel's launch, with all its macros.
    pub fn launch<'a>(&self, kernel: &'a dyn Kernel) -> Launch<'a> {
        kernel.launch(self).define("SUBGROUP", self.subgroup)
    }
}

/// The unit that does a kernel's arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arithmetic {
    /// `f32`, and integers.
    Single,
    /// `f64`.
    Double,
    /// Cooperative matrices, with the three products of a split counted as one.
    Split,
}

impl From<Dtype> for Arithmetic {
    fn from(dtype: Dtype) -> Self {
        if dtype.part() == Dtype::F64 { Self::Double } else { Self::Single }
    }
}

/// An estimate of work.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cost {
    /// Which unit does the operations.
    pub arithmetic: Arithmetic,
    /// Additions and multiplications.
    pub operations: f64,
    /// Device memory read plus written.
    pub bytes: f64,
}

impl Cost {
    /// Work with these totals.
    pub fn new(arithmetic: impl Into<Arithmetic>, operations: usize, bytes: usize) -> Self {
        Self { arithmetic: arithmetic.into(), operations: operations as f64, bytes: bytes as f64 }
    }

    /// This work, `count` times over.
    pub fn times(self, count: f64) -> Self {
        Self { operations: self.operations * count, bytes: self.bytes * count, ..self }
    }

    /// Work that only moves memory.
    pub fn moving(bytes: usize) -> Self {
        Self::new(Arithmetic::Single, 0, bytes)
    }
}

/// A region that a command reads, or reads and writes.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs)]
pub struct Access {
    pub region: Region,
    pub writes: bool,
}

/// Push constants, laid out as GLSL lays out a block with the same members.
#[derive(Clone, Debug, Default)]
pub struct Arguments {
    /// The block, with a gap for the address of each region.
    pub bytes: ArrayVec<u8, { Self::LIMIT }>,
    /// Each region, and the place of its gap.
    pub regions: ArrayVec<(Access, usize), 12>,
}

impl Arguments {
    /// The bytes of push constants that every Vulkan device offers.
    pub const LIMIT: usize = 128;

    /// Adds a `View` that is only read.
    #[inline(always)]
    pub fn reads(self, region: Region) -> Self {
        self.address(region, false).shape(region)
    }

    /// Adds a `View` that is written, and may be read.
    #[inline(always)]
    pub fn writes(self, region: Region) -> Self {
        self.address(region, true).shape(region)
    }

    /// Adds a bare address, which takes 8 bytes to a `View`'s 24.
    #[inline(always)]
    pub fn address(self, region: Region, writes: bool) -> Self {
        let mut this = self.value(0u64);
        this.regions.push((Access { region, writes }, this.bytes.len() - 8));
        this
    }

    /// Adds a `uint`.
    #[inline(always)]
    pub fn count(self, count: usize) -> Self {
        self.value(u32::try_from(count).expect("a count in a shader fits 32 bits"))
    }

    /// Adds a scalar.
    #[inline(always)]
    pub fn value<T: Pod>(mut self, value: T) -> Self {
        while !self.bytes.len().is_multiple_of(align_of::<T>()) {
            self.bytes.push(0);
        }
        self.bytes.try_extend_from_slice(bytemuck::bytes_of(&value)).expect("the arguments fit");
        self
    }

    #[inline(always)]
    fn shape(self, region: Region) -> Self {
        let (down, across) = region.strides();
        self.count(region.height).count(region.width).count(down).count(across)
    }
}

/// The value of a macro in a shader.
#[derive(Clone, Copy, Debug, Hash)]
#[allow(missing_docs)]
pub enum Define<'a> {
    Number(usize),
    /// GLSL that Rowband wrote, never a user's own text.
    Text(&'a str),
}

/// A shader, its macros, and a number of workgroups. Displaying it gives the whole GLSL text.
#[derive(Clone, Debug)]
pub struct Launch<'a> {
    /// Pieces of GLSL that follow `kernels/prelude.glsl`.
    pub sources: &'static [&'static str],
    /// Macros that precede it. The device adds `SUBGROUP`.
    pub defines: ArrayVec<(&'static str, Define<'a>), 16>,
    /// Workgroups. The device may start a few more, so a shader checks `GROUP` against its work.
    pub groups: usize,
}

impl<'a> Launch<'a> {
    /// A launch with no macros yet.
    pub fn new(sources: &'static [&'static str], groups: usize) -> Self {
        Self { sources, defines: ArrayVec::new(), groups }
    }

    /// Adds a macro for a number or a truth value.
    pub fn define(mut self, name: &'static str, value: impl Into<usize>) -> Self {
        self.defines.push((name, Define::Number(value.into())));
        self
    }

    /// Adds a macro for a piece of GLSL.
    pub fn define_text(mut self, name: &'static str, text: &'a str) -> Self {
        self.defines.push((name, Define::Text(text)));
        self
    }

    /// Makes the prelude's `Real` the given type.
    pub fn real(self, dtype: Dtype) -> Self {
        self.define("DOUBLE", dtype == Dtype::F64)
    }
}

impl fmt::Display for Launch<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "#version 460")?;
        for (name, value) in &self.defines {
            match value {
                Define::Number(number) => writeln!(out, "#define {name} {number}")?,
                Define::Text(text) => writeln!(out, "#define {name} {text}")?,
            }
        }
        out.write_str(include_str!("kernels/prelude.glsl"))?;
        self.sources.iter().try_for_each(|source| write!(out, "\n#line 1\n{source}"))
    }
}
