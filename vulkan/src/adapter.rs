//! Finds the Vulkan devices of this machine, and opens them.

use crate::cache::Cache;
use crate::capabilities::{
    self, TENSOR_FEATURES, compute_family, integer_depth, lack, main_heap, tensor_tile,
    transfer_family,
};
use crate::compiler::Compiler;
use crate::device::VulkanDevice;
use crate::error::fault;
use rowband_core::internal::device::{Device, DeviceError, DeviceInfo, DeviceKind, Rates};
use rowband_core::internal::kernel::Gpu;
use std::path::Path;
use std::sync::Arc;
use vulkano::device::physical::{PhysicalDevice, PhysicalDeviceType};
use vulkano::device::{DeviceCreateInfo, DeviceExtensions, DeviceFeatures, Queue, QueueCreateInfo};
use vulkano::instance::debug::{
    DebugUtilsMessageSeverity, DebugUtilsMessageType, DebugUtilsMessenger,
    DebugUtilsMessengerCallback, DebugUtilsMessengerCreateInfo,
};
use vulkano::instance::{Instance, InstanceCreateFlags, InstanceCreateInfo, InstanceExtensions};
use vulkano::{Version, VulkanLibrary};

/// Why there is no Vulkan at all.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(missing_docs)]
pub enum LoadError {
    #[error("no Vulkan loader ({0})")]
    NoLoader(String),
    #[error("no Vulkan driver ({0})")]
    NoDriver(String),
}

/// A Vulkan device that has not been opened.
#[derive(Clone)]
pub struct Adapter {
    /// What it would offer.
    pub info: DeviceInfo,
    /// The driver's lasting name for the hardware.
    pub uuid: String,
    /// The maker's PCI id.
    pub vendor: u32,
    /// Whether it is part of the processor.
    pub is_integrated: bool,
    /// Its PCI domain and bus, if the driver tells.
    pub bus: Option<(u32, u32)>,
    /// The driver's name and version.
    pub driver: String,
    /// What it lacks, if Rowband cannot use it.
    pub problem: Option<String>,
    physical: Arc<PhysicalDevice>,
    messenger: Option<Arc<DebugUtilsMessenger>>,
}

/// Lists the devices, with hardware that two drivers offer listed once.
///
/// If `ROWBAND_VALIDATE` is 1, the Khronos validation layer is required, and its first complaint
/// aborts the process.
pub fn adapters() -> Result<Vec<Adapter>, LoadError> {
    let no_driver = |error: DeviceError| match error {
        DeviceError::Refused(why) => LoadError::NoDriver(why),
        other => LoadError::NoDriver(other.to_string()),
    };
    let library = VulkanLibrary::new().map_err(|error| LoadError::NoLoader(error.to_string()))?;
    let validates = std::env::var_os("ROWBAND_VALIDATE").is_some_and(|value| value == "1");
    let create_info = InstanceCreateInfo {
        flags: InstanceCreateFlags::ENUMERATE_PORTABILITY,
        enabled_layers: validates
            .then(|| "VK_LAYER_KHRONOS_validation".into())
            .into_iter()
            .collect(),
        enabled_extensions: InstanceExtensions { ext_debug_utils: validates, ..Default::default() },
        ..Default::default()
    };
    let instance = Instance::new(library, create_info).map_err(fault).map_err(no_driver)?;
    let messenger = validates.then(|| abort_on_errors(&instance)).transpose().map_err(no_driver)?;

    let mut adapters: Vec<Adapter> = Vec::new();
    for physical in instance.enumerate_physical_devices().map_err(fault).map_err(no_driver)? {
        let adapter = describe(physical, adapters.len(), messenger.clone());
        let is_twin = |other: &Adapter| other.problem.is_none() && other.uuid == adapter.uuid;
        if adapter.info.kind == DeviceKind::Software || !adapters.iter().any(is_twin) {
            adapters.push(adapter);
        }
    }
    Ok(adapters)
}

fn abort_on_errors(instance: &Arc<Instance>) -> Result<Arc<DebugUtilsMessenger>, DeviceError> {
    // SAFETY: the callback makes no Vulkan call.
    let callback = unsafe {
        DebugUtilsMessengerCallback::new(|_, _, data| {
            eprintln!("Vulkan validation failed: {}", data.message);
            std::process::abort();
        })
    };
    let create_info = DebugUtilsMessengerCreateInfo {
        message_severity: DebugUtilsMessageSeverity::ERROR,
        message_type: DebugUtilsMessageType::VALIDATION,
        ..DebugUtilsMessengerCreateInfo::user_callback(callback)
    };
    DebugUtilsMessenger::new(instance.clone(), create_info).map(Arc::new).map_err(fault)
}

fn describe(
    physical: Arc<PhysicalDevice>,
    index: usize,
    messenger: Option<Arc<DebugUtilsMessenger>>,
) -> Adapter {
    let properties = physical.properties();
    let is_software = properties.device_type == PhysicalDeviceType::Cpu;
    let kind = if is_software { DeviceKind::Software } else { DeviceKind::Gpu };
    let info = DeviceInfo {
        id: format!("vk{index}"),
        name: properties.device_name.clone(),
        kind,
        memory: physical.memory_properties().memory_heaps[main_heap(&physical)].size as usize,
        // Shaders index a buffer with 32 bits.
        largest_buffer: properties
            .max_memory_allocation_size
            .unwrap_or(1 << 30)
            .min((4 << 30) - (1 << 20)) as usize,
        has_f64: physical.supported_features().shader_float64,
        tensor_tile: tensor_tile(&physical),
        integer_depth: integer_depth(&physical),
        rates: Rates::typical(kind),
    };
    let hex: String = properties
        .device_uuid
        .unwrap_or_default()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let driver = [&properties.driver_name, &properties.driver_info]
        .map(|part| part.as_deref().unwrap_or("?"));
    Adapter {
        info,
        uuid: [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"),
        vendor: properties.vendor_id,
        is_integrated: properties.device_type == PhysicalDeviceType::IntegratedGpu,
        bus: properties.pci_domain.zip(properties.pci_bus),
        driver: driver.join(" "),
        problem: lack(&physical).map(|what| format!("it lacks {what}")),
        physical,
        messenger,
    }
}

impl Adapter {
    /// Opens the device, as [`Self::info`] now describes it. Compiled shaders are kept in `cache`.
    pub fn open(&self, cache: Option<&Path>) -> Result<Box<dyn Device>, DeviceError> {
        if let Some(problem) = &self.problem {
            return Err(DeviceError::Refused(problem.clone()));
        }
        Ok(Box::new(VulkanDevice::new(
            self.info.clone(),
            self.queues()?,
            self.messenger.clone(),
            cache,
        )?))
    }

    /// What its shaders are written for.
    pub fn gpu(&self) -> Gpu {
        capabilities::gpu(&self.physical)
    }

    /// The device's compiler alone. SPIR-V is kept in `cache`.
    pub fn compiler(&self, cache: Option<&Path>) -> Result<Compiler, DeviceError> {
        Compiler::new(self.queues()?.0.device().clone(), Cache::new(cache))
    }

    /// One that computes, and one that only copies if the device has such.
    fn queues(&self) -> Result<(Arc<Queue>, Option<Arc<Queue>>), DeviceError> {
        let has_tensors = self.info.tensor_tile.is_some();
        let optional = DeviceFeatures {
            shader_float64: self.info.has_f64,
            shader_subgroup_extended_types: true,
            subgroup_size_control: true,
            compute_full_subgroups: true,
            pipeline_executable_info: true,
            maintenance4: self.physical.api_version() >= Version::V1_3,
            buffer_device_address: true,
            shader_int64: true,
            shader_int8: has_tensors,
            ..if has_tensors { TENSOR_FEATURES } else { DeviceFeatures::empty() }
        };
        let extensions = DeviceExtensions {
            khr_cooperative_matrix: has_tensors,
            ext_subgroup_size_control: true,
            khr_pipeline_executable_properties: true,
            ext_memory_budget: true,
            ext_external_memory_host: true,
            khr_external_memory_fd: true,
            ..Default::default()
        };
        let families =
            compute_family(&self.physical).into_iter().chain(transfer_family(&self.physical));
        let queue =
            |queue_family_index| QueueCreateInfo { queue_family_index, ..Default::default() };
        let create_info = DeviceCreateInfo {
            queue_create_infos: families.map(queue).collect(),
            enabled_features: optional.intersection(self.physical.supported_features()),
            enabled_extensions: extensions.intersection(self.physical.supported_extensions()),
            ..Default::default()
        };
        let (_, mut queues) =
            vulkano::device::Device::new(self.physical.clone(), create_info).map_err(fault)?;
        Ok((queues.next().expect("a usable device computes"), queues.next()))
    }
}
