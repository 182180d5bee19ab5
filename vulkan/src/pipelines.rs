//! Turns a kernel's GLSL into a pipeline, once.

use crate::compiler::Compiler;
use ash::vk;
use rayon::prelude::*;
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::list::{Command, List};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use vulkano::VulkanObject;
use vulkano::pipeline::ComputePipeline;
use xxhash_rust::xxh3::Xxh3Default;

pub struct Pipelines {
    pub compiler: Compiler,
    built: HashMap<u128, Arc<ComputePipeline>>,
}

/// What recording a dispatch takes. The handles live as long as their [`Pipelines`].
pub struct Prepared {
    pub pipeline: vk::Pipeline,
    pub layout: vk::PipelineLayout,
    pub groups: usize,
}

impl Pipelines {
    pub fn new(compiler: Compiler) -> Self {
        Self { compiler, built: HashMap::new() }
    }

    /// Prepares each dispatch of a list. Pipelines that are new are built side by side.
    pub fn prepare(&mut self, list: &List) -> Result<Vec<Prepared>, DeviceError> {
        let Self { compiler, built } = self;
        let mut dispatches = Vec::new();
        let mut missing = HashMap::new();
        for command in &list.commands {
            let Command::Dispatch(kernel) = command else { continue };
            let launch = compiler.gpu.launch(&**kernel);
            let mut hasher = Xxh3Default::new();
            (kernel.name(), launch.sources.as_ptr(), &launch.defines).hash(&mut hasher);
            let key = hasher.digest128();
            dispatches.push((key, launch.groups));
            if !built.contains_key(&key) {
                missing.insert(key, (kernel.name(), launch));
            }
        }
        let new = missing.into_par_iter().map(|(key, (name, launch))| {
            log::debug!("building {name} with {:?}", launch.defines);
            Ok((key, compiler.build(name, launch.to_string())?))
        });
        built.extend(new.collect::<Result<Vec<_>, DeviceError>>()?);
        let layout = compiler.layout.handle();
        let prepared = |(key, groups)| Prepared { pipeline: built[&key].handle(), layout, groups };
        Ok(dispatches.into_iter().map(prepared).collect())
    }
}
