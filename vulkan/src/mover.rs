//! Copies between buffers by a shader. A copy command takes an H100 2 µs for each run of bytes, and
//! a matrix's diagonal has thousands.

use crate::compiler::Compiler;
use crate::memory::Block;
use ash::vk;
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::kernel::{Arguments, Launch};
use std::sync::Arc;
use vulkano::VulkanObject;
use vulkano::pipeline::{ComputePipeline, Pipeline};

/// The words that one invocation has on their way at once.
const WORDS: usize = 8;

pub struct Mover(Arc<ComputePipeline>);

/// Runs of one size, which are evenly spaced in their source and end to end in their target.
#[derive(Debug, PartialEq)]
struct Series {
    source: u64,
    target: u64,
    size: u64,
    stride: u64,
    count: u64,
}

impl Mover {
    pub fn new(compiler: &Compiler) -> Result<Self, DeviceError> {
        let launch = Launch::new(&[include_str!("mover.comp")], 0).define("WORDS", WORDS);
        compiler.build("mover", launch.to_string()).map(Self)
    }

    /// Records some copies, none of them empty. It may bind a pipeline.
    ///
    /// # Safety
    ///
    /// `commands` is being recorded for a compute queue. The copies lie within the blocks, which
    /// are under 4 GiB, and those and this outlive the submission.
    pub unsafe fn record(
        &self,
        ash: &ash::Device,
        commands: vk::CommandBuffer,
        [from, to]: [&Block; 2],
        copies: &[vk::BufferCopy],
    ) {
        if copies.iter().any(|it| !(it.src_offset | it.dst_offset | it.size).is_multiple_of(4)) {
            // SAFETY: as the caller promises.
            return unsafe {
                ash.cmd_copy_buffer(commands, from.buffer.handle(), to.buffer.handle(), copies)
            };
        }
        let layout = self.0.layout().handle();
        // SAFETY: as the caller promises.
        unsafe { ash.cmd_bind_pipeline(commands, vk::PipelineBindPoint::COMPUTE, self.0.handle()) };
        for Series { source, target, size, stride, count } in series(copies) {
            let [all, width, stride] = [count * size, size, stride].map(|bytes| bytes as usize / 4);
            let addresses =
                Arguments::default().value(from.address + source).value(to.address + target);
            let arguments = addresses.count(all).count(width).count(stride).bytes;
            let groups = all.div_ceil(256 * WORDS) as u32;
            let down = groups.div_ceil(65_535);
            // SAFETY: as the caller promises. The shader touches only the series.
            unsafe {
                ash.cmd_push_constants(
                    commands,
                    layout,
                    vk::ShaderStageFlags::COMPUTE,
                    0,
                    &arguments,
                );
                ash.cmd_dispatch(commands, groups.div_ceil(down), down, 1);
            }
        }
    }
}

fn series(copies: &[vk::BufferCopy]) -> Vec<Series> {
    let mut all = Vec::<Series>::new();
    for &vk::BufferCopy { src_offset: source, dst_offset: target, size } in copies {
        match all.last_mut() {
            Some(last)
                if (size, target) == (last.size, last.target + last.count * size)
                    && source >= last.source
                    && (last.count == 1 || source == last.source + last.count * last.stride) =>
            {
                last.stride = (source - last.source) / last.count;
                last.count += 1;
            }
            _ => all.push(Series { source, target, size, stride: 0, count: 1 }),
        }
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evenly_spaced_runs_make_one_series() {
        let copies = [(8, 0, 4), (28, 4, 4), (48, 8, 4), (72, 12, 4), (0, 16, 4), (4, 20, 8)];
        let copy = |(src_offset, dst_offset, size)| vk::BufferCopy { src_offset, dst_offset, size };
        let found = series(&copies.map(copy));
        assert_eq!(found[0], Series { source: 8, target: 0, size: 4, stride: 20, count: 3 });
        assert_eq!(Vec::from_iter(found.iter().map(|it| it.count)), [3, 1, 1, 1]);
    }
}
