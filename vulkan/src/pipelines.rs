//! Turns a kernel's GLSL into a pipeline, once.

use crate::cache::Cache;
use crate::capabilities;
use crate::error::fault;
use glslang::{
    Compiler, CompilerOptions, ShaderInput, ShaderSource, ShaderStage, SpirvVersion, Target,
    VulkanVersion,
};
use rowband_core::internal::device::DeviceError;
use rowband_core::internal::kernel::{Arguments, Gpu, Kernel};
use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use vulkano::device::Device;
use vulkano::pipeline::cache::{PipelineCache, PipelineCacheCreateInfo};
use vulkano::pipeline::compute::ComputePipelineCreateInfo;
use vulkano::pipeline::layout::{PipelineLayoutCreateInfo, PushConstantRange};
use vulkano::pipeline::{ComputePipeline, PipelineLayout, PipelineShaderStageCreateInfo};
use vulkano::shader::{ShaderModule, ShaderModuleCreateInfo, ShaderStages};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_128};

pub struct Pipelines {
    /// Every kernel's layout: push constants, and no descriptors.
    pub layout: Arc<PipelineLayout>,
    device: Arc<Device>,
    gpu: Gpu,
    built: HashMap<u128, Arc<ComputePipeline>>,
    disk: Cache,
    driver_cache: Arc<PipelineCache>,
    driver_file: String,
    /// The size of the driver's cache when it was last read or written.
    saved_size: usize,
}

impl Pipelines {
    pub fn new(device: Arc<Device>, disk: Cache) -> Result<Self, DeviceError> {
        let range = PushConstantRange {
            stages: ShaderStages::COMPUTE,
            offset: 0,
            size: Arguments::LIMIT as u32,
        };
        let layout =
            PipelineLayoutCreateInfo { push_constant_ranges: vec![range], ..Default::default() };
        let physical = device.physical_device();
        let driver_file = format!(
            "{:032x}.pipelines",
            u128::from_be_bytes(physical.properties().pipeline_cache_uuid)
        );
        let initial_data = disk.load(&driver_file).unwrap_or_default();
        let saved_size = initial_data.len();
        let create_info = PipelineCacheCreateInfo { initial_data, ..Default::default() };
        Ok(Self {
            layout: PipelineLayout::new(device.clone(), layout).map_err(fault)?,
            gpu: capabilities::gpu(physical),
            built: HashMap::new(),
            // SAFETY: the data is empty or, by its name and checksum, what this driver gave out.
            driver_cache: unsafe { PipelineCache::new(device.clone(), create_info) }
                .map_err(fault)?,
            device,
            disk,
            driver_file,
            saved_size,
        })
    }

    /// The pipeline for a kernel, and its number of workgroups.
    pub fn get(&mut self, kernel: &dyn Kernel) -> Result<(&ComputePipeline, usize), DeviceError> {
        let launch = kernel.launch(&self.gpu).define("SUBGROUP", self.gpu.subgroup);
        let mut hasher = Xxh3Default::new();
        (kernel.name(), launch.sources.as_ptr(), &launch.defines).hash(&mut hasher);
        let key = hasher.digest128();
        if !self.built.contains_key(&key) {
            log::debug!("building {} with {:?}", kernel.name(), launch.defines);
            let pipeline = self.build(kernel.name(), launch.to_string())?;
            self.built.insert(key, pipeline);
        }
        Ok((&self.built[&key], launch.groups))
    }

    fn build(&self, name: &str, glsl: String) -> Result<Arc<ComputePipeline>, DeviceError> {
        let file = format!("{name}-{:032x}.spv", xxh3_128(glsl.as_bytes()));
        let words = match self.disk.load(&file) {
            Some(bytes) => bytes.chunks_exact(4).map(bytemuck::pod_read_unaligned).collect(),
            None => {
                let words = compile(glsl)
                    .map_err(|why| DeviceError::Refused(format!("shader {name}: {why}")))?;
                self.disk.store(&file, bytemuck::cast_slice(&words));
                words
            }
        };
        // SAFETY: the words are glslang's output, fresh or checksummed.
        let module =
            unsafe { ShaderModule::new(self.device.clone(), ShaderModuleCreateInfo::new(&words)) };
        let stage = PipelineShaderStageCreateInfo {
            required_subgroup_size: capabilities::required_subgroup(self.device.physical_device()),
            ..PipelineShaderStageCreateInfo::new(
                module.map_err(fault)?.entry_point("main").expect("GLSL has a main"),
            )
        };
        let create_info = ComputePipelineCreateInfo::stage_layout(stage, self.layout.clone());
        ComputePipeline::new(self.device.clone(), Some(self.driver_cache.clone()), create_info)
            .map_err(fault)
    }

    /// Writes the driver's cache to disk, if it has grown.
    pub fn save(&mut self) {
        if let Ok(data) = self.driver_cache.get_data()
            && data.len() != self.saved_size
        {
            self.disk.store(&self.driver_file, &data);
            self.saved_size = data.len();
        }
    }
}

fn compile(glsl: String) -> Result<Vec<u32>, Box<dyn std::error::Error>> {
    let compiler = Compiler::acquire().ok_or("glslang did not start")?;
    let target =
        Target::Vulkan { version: VulkanVersion::Vulkan1_2, spirv_version: SpirvVersion::SPIRV1_5 };
    let source = ShaderSource::from(glsl);
    let options = CompilerOptions { target, ..Default::default() };
    let input = ShaderInput::new(
        &source,
        ShaderStage::Compute,
        &options,
        None::<&[(&str, Option<&str>)]>,
        None,
    )?;
    Ok(compiler.create_shader(input)?.compile()?)
}
