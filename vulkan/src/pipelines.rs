//! Turns a kernel's GLSL into a pipeline, once.

use crate::compiler::Compiler;
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::kernel::Kernel;
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use vulkano::pipeline::ComputePipeline;
use xxhash_rust::xxh3::Xxh3Default;

pub struct Pipelines {
    pub compiler: Compiler,
    built: HashMap<u128, Arc<ComputePipeline>>,
}

impl Pipelines {
    pub fn new(compiler: Compiler) -> Self {
        Self { compiler, built: HashMap::new() }
    }

    /// The pipeline for a kernel, and its number of workgroups.
    pub fn get(&mut self, kernel: &dyn Kernel) -> Result<(&ComputePipeline, usize), DeviceError> {
        let launch = self.compiler.gpu.launch(kernel);
        let mut hasher = Xxh3Default::new();
        (kernel.name(), launch.sources.as_ptr(), &launch.defines).hash(&mut hasher);
        let key = hasher.digest128();
        if !self.built.contains_key(&key) {
            log::debug!("building {} with {:?}", kernel.name(), launch.defines);
            let pipeline = self.compiler.build(kernel.name(), launch.to_string())?;
            self.built.insert(key, pipeline);
        }
        Ok((&self.built[&key], launch.groups))
    }
}
