//! A kernel that exists only to be measured. None of these does any work for users.

use rowband_core::internal::kernel::{Arguments, Cost, Gpu, Kernel, Launch};
use rowband_core::internal::layout::{Memory, Region};
use std::ops::Range;

/// A shader and its twin. The shader's push constants are `View source, target; uint count;`, and
/// `VARIANT` picks one of its ways to do the same work.
pub struct TestShader {
    pub name: &'static str,
    pub sources: &'static [&'static str],
    /// Does some rows of the target.
    pub reference: fn(&TestKernel, &dyn Memory, Range<usize>),
}

/// One dispatch of a [`TestShader`].
#[derive(Clone, Copy)]
pub struct TestKernel {
    pub shader: &'static TestShader,
    pub variant: usize,
    pub source: Region,
    pub target: Region,
    pub count: usize,
    pub groups: usize,
}

impl TestShader {
    pub fn kernel(&'static self, source: Region, target: Region, groups: usize) -> TestKernel {
        TestKernel { shader: self, variant: 0, source, target, count: 0, groups }
    }
}

impl Kernel for TestKernel {
    fn name(&self) -> &'static str {
        self.shader.name
    }

    fn arguments(&self) -> Arguments {
        Arguments::default().reads(self.source).writes(self.target).count(self.count)
    }

    fn cost(&self) -> Cost {
        Cost::moving(self.source.bytes() + self.target.bytes())
    }

    fn launch(&self, _: &Gpu) -> Launch<'_> {
        let launch = Launch::new(self.shader.sources, self.groups);
        launch.real(self.target.dtype).define("VARIANT", self.variant)
    }

    fn parts(&self) -> usize {
        self.target.height
    }

    fn reference(&self, memory: &dyn Memory, rows: Range<usize>) {
        (self.shader.reference)(self, memory, rows)
    }
}
