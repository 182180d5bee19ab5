//! GLSL to SPIR-V to a pipeline, with both steps cached on disk. Any thread may compile.

use crate::cache::Cache;
use crate::capabilities;
use crate::error::{fault, raw_fault};
use ash::vk;
use glslang::{
    CompilerOptions, ShaderInput, ShaderSource, ShaderStage, SpirvVersion, Target, VulkanVersion,
};
use parking_lot::Mutex;
use rowband_core::internal::device::{DeviceError, SinceCompiling};
use rowband_core::internal::kernel::{Arguments, Gpu};
use std::sync::Arc;
use std::time::{Duration, Instant};
use vulkano::VulkanObject;
use vulkano::device::Device;
use vulkano::pipeline::cache::{PipelineCache, PipelineCacheCreateInfo};
use vulkano::pipeline::compute::ComputePipelineCreateInfo;
use vulkano::pipeline::layout::{PipelineLayoutCreateInfo, PushConstantRange};
use vulkano::pipeline::{ComputePipeline, PipelineLayout, PipelineShaderStageCreateInfo};
use vulkano::shader::{ShaderModule, ShaderModuleCreateInfo, ShaderStages};
use xxhash_rust::xxh3::xxh3_128;

/// One device's compiler.
pub struct Compiler {
    /// What its shaders are to be written for.
    pub gpu: Gpu,
    /// Every kernel's layout: push constants, and no descriptors.
    pub(crate) layout: Arc<PipelineLayout>,
    device: Arc<Device>,
    disk: Cache,
    driver_cache: Arc<PipelineCache>,
    driver_file: String,
    /// The size of the driver's cache when it was last read or written.
    saved_size: Mutex<usize>,
    /// How many shaders are being compiled, and when the last one ended.
    activity: Arc<Mutex<(usize, Instant)>>,
}

impl Compiler {
    pub(crate) fn new(device: Arc<Device>, disk: Cache) -> Result<Self, DeviceError> {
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
        let saved_size = initial_data.len().into();
        let create_info = PipelineCacheCreateInfo { initial_data, ..Default::default() };
        Ok(Self {
            layout: PipelineLayout::new(device.clone(), layout).map_err(fault)?,
            gpu: capabilities::gpu(physical),
            // SAFETY: the data is empty or, by its name and checksum, what this driver gave out.
            driver_cache: unsafe { PipelineCache::new(device.clone(), create_info) }
                .map_err(fault)?,
            device,
            disk,
            driver_file,
            saved_size,
            activity: Arc::new(Mutex::new((0, Instant::now()))),
        })
    }

    pub(crate) fn build(
        &self,
        name: &str,
        glsl: String,
    ) -> Result<Arc<ComputePipeline>, DeviceError> {
        self.activity.lock().0 += 1;
        let words = self.spirv(name, glsl);
        let pipeline = words.and_then(|words| self.pipeline(&words, Default::default()));
        let mut activity = self.activity.lock();
        *activity = (activity.0 - 1, Instant::now());
        pipeline
    }

    pub(crate) fn since_compiling(&self) -> SinceCompiling {
        let activity = self.activity.clone();
        Box::new(move || match *activity.lock() {
            (0, ended) => ended.elapsed(),
            _ => Duration::ZERO,
        })
    }

    /// Writes the driver's cache to disk, if it has grown.
    pub(crate) fn save(&self) {
        if let Ok(data) = self.driver_cache.get_data()
            && std::mem::replace(&mut *self.saved_size.lock(), data.len()) != data.len()
        {
            self.disk.store(&self.driver_file, &data);
        }
    }

    /// Compiles a shader, and gives the driver's time for that and its own figures, such as spills.
    pub fn examine(
        &self,
        name: &str,
        glsl: String,
    ) -> Result<(Duration, Vec<(String, u64)>), DeviceError> {
        if !self.device.enabled_features().pipeline_executable_info {
            return Err(DeviceError::Refused("its driver gives no figures on shaders".into()));
        }
        let words = self.spirv(name, glsl)?;
        let started = Instant::now();
        let pipeline = self.pipeline(&words, vk::PipelineCreateFlags::CAPTURE_STATISTICS_KHR)?;
        Ok((started.elapsed(), self.statistics(&pipeline)?))
    }

    fn spirv(&self, name: &str, glsl: String) -> Result<Vec<u32>, DeviceError> {
        let file = format!("{name}-{:032x}.spv", xxh3_128(glsl.as_bytes()));
        if let Some(bytes) = self.disk.load(&file) {
            return Ok(bytes.chunks_exact(4).map(bytemuck::pod_read_unaligned).collect());
        }
        let words =
            translate(glsl).map_err(|why| DeviceError::Refused(format!("shader {name}: {why}")))?;
        self.disk.store(&file, bytemuck::cast_slice(&words));
        Ok(words)
    }

    /// Shaders count on every subgroup having `SUBGROUP` active invocations. Vulkan promises that only
    /// to a stage that requires full subgroups, which vulkano cannot ask for.
    fn pipeline(
        &self,
        words: &[u32],
        flags: vk::PipelineCreateFlags,
    ) -> Result<Arc<ComputePipeline>, DeviceError> {
        let device = &self.device;
        // SAFETY: the words are glslang's output, fresh or checksummed.
        let module =
            unsafe { ShaderModule::new(device.clone(), ShaderModuleCreateInfo::new(words)) }
                .map_err(fault)?;
        let mut stage = vk::PipelineShaderStageCreateInfo::default()
            .stage(vk::ShaderStageFlags::COMPUTE)
            .module(module.handle())
            .name(c"main");
        if device.enabled_features().compute_full_subgroups {
            stage.flags = vk::PipelineShaderStageCreateFlags::REQUIRE_FULL_SUBGROUPS;
        }
        let mut size = vk::PipelineShaderStageRequiredSubgroupSizeCreateInfo::default()
            .required_subgroup_size(self.gpu.subgroup as u32);
        if capabilities::required_subgroup(device.physical_device()).is_some() {
            stage = stage.push_next(&mut size);
        }
        let raw = vk::ComputePipelineCreateInfo::default()
            .flags(flags)
            .stage(stage)
            .layout(self.layout.handle());
        let main = module.entry_point("main").expect("GLSL has a main");
        let described = ComputePipelineCreateInfo::stage_layout(
            PipelineShaderStageCreateInfo::new(main),
            self.layout.clone(),
        );
        let create = device.fns().v1_0.create_compute_pipelines;
        let cache = self.driver_cache.handle();
        let mut handle = vk::Pipeline::null();
        // SAFETY: each handle is this device's and alive, each flag's feature is enabled, and
        // `described` has the module and layout that the pipeline is made of.
        unsafe {
            let result = create(device.handle(), cache, 1, &raw, std::ptr::null(), &mut handle);
            result.result().map_err(raw_fault)?;
            Ok(ComputePipeline::from_handle(device.clone(), handle, described))
        }
    }

    fn statistics(&self, pipeline: &ComputePipeline) -> Result<Vec<(String, u64)>, DeviceError> {
        let functions = &self.device.fns().khr_pipeline_executable_properties;
        let query = functions.get_pipeline_executable_statistics_khr;
        let executable = vk::PipelineExecutableInfoKHR::default().pipeline(pipeline.handle());
        let mut all = vec![vk::PipelineExecutableStatisticKHR::default(); 64];
        let mut count = all.len() as u32;
        // SAFETY: the pipeline captured its statistics, and `all` has room for `count` entries.
        unsafe { query(self.device.handle(), &executable, &mut count, all.as_mut_ptr()) }
            .result()
            .map_err(raw_fault)?;
        let counts = all[..count as usize]
            .iter()
            .filter(|it| it.format == vk::PipelineExecutableStatisticFormatKHR::UINT64);
        let named = counts.filter_map(|statistic| {
            let name = statistic.name_as_c_str().ok()?.to_string_lossy().into();
            // SAFETY: the format says which field of the union is in use.
            Some((name, unsafe { statistic.value.u64 }))
        });
        Ok(named.collect())
    }
}

fn translate(glsl: String) -> Result<Vec<u32>, Box<dyn std::error::Error>> {
    let compiler = glslang::Compiler::acquire().ok_or("glslang did not start")?;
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
