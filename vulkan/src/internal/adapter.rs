//! Finds the Vulkan devices of this machine, and says what each can do.

use super::device::VulkanDevice;
use super::fault;
use ash::vk;
use rowband_core::internal::device::{Device, DeviceError, DeviceInfo, DeviceKind, Rates};
use rowband_core::internal::kernel::Gpu;
use std::path::Path;
use std::sync::Arc;
use vulkano::device::physical::{PhysicalDevice, PhysicalDeviceType, SubgroupFeatures};
use vulkano::device::{
    DeviceCreateInfo, DeviceExtensions, DeviceFeatures, Queue, QueueCreateInfo, QueueFlags,
};
use vulkano::instance::debug::{
    DebugUtilsMessageSeverity, DebugUtilsMessageType, DebugUtilsMessenger,
    DebugUtilsMessengerCallback, DebugUtilsMessengerCreateInfo,
};
use vulkano::instance::{Instance, InstanceCreateFlags, InstanceCreateInfo, InstanceExtensions};
use vulkano::memory::MemoryHeapFlags;
use vulkano::shader::ShaderStages;
use vulkano::{Version, VulkanLibrary, VulkanObject};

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
    /// Its PCI domain and bus, if the driver tells.
    pub bus: Option<(u32, u32)>,
    /// The driver's name and version.
    pub driver: String,
    /// What it lacks, if Rowband cannot use it.
    pub problem: Option<String>,
    pub(super) physical: Arc<PhysicalDevice>,
    _messenger: Option<Arc<DebugUtilsMessenger>>,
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
        bus: properties.pci_domain.zip(properties.pci_bus),
        driver: driver.join(" "),
        problem: lack(&physical).map(|what| format!("it lacks {what}")),
        physical,
        _messenger: messenger,
    }
}

/// The largest heap of the device's own memory.
pub(super) fn main_heap(physical: &PhysicalDevice) -> usize {
    let heaps = physical.memory_properties().memory_heaps.iter().enumerate();
    let best = heaps
        .max_by_key(|(_, heap)| (heap.flags.intersects(MemoryHeapFlags::DEVICE_LOCAL), heap.size));
    best.map_or(0, |(index, _)| index)
}

fn compute_family(physical: &PhysicalDevice) -> Option<u32> {
    let families = physical.queue_family_properties().iter();
    families
        .zip(0..)
        .find(|(family, _)| family.queue_flags.intersects(QueueFlags::COMPUTE))
        .map(|found| found.1)
}

/// The subgroup size to require of every pipeline, where the driver would otherwise vary it.
pub(super) fn required_subgroup(physical: &PhysicalDevice) -> Option<u32> {
    let properties = physical.properties();
    let (least, most) = properties.min_subgroup_size.zip(properties.max_subgroup_size)?;
    let is_possible = physical.supported_features().subgroup_size_control
        && properties.required_subgroup_size_stages?.intersects(ShaderStages::COMPUTE);
    (is_possible && least < most).then(|| 32.clamp(least, most))
}

pub(super) fn gpu(physical: &PhysicalDevice) -> Gpu {
    let properties = physical.properties();
    Gpu {
        subgroup: required_subgroup(physical).or(properties.subgroup_size).unwrap_or(1) as usize,
        shared_memory: properties.max_compute_shared_memory_size as usize,
    }
}

fn lack(physical: &PhysicalDevice) -> Option<&'static str> {
    let (properties, features, gpu) =
        (physical.properties(), physical.supported_features(), gpu(physical));
    let operations = properties.subgroup_supported_operations.unwrap_or(SubgroupFeatures::empty());
    let needs = [
        (physical.api_version() >= Version::V1_2, "Vulkan 1.2"),
        (compute_family(physical).is_some(), "a compute queue"),
        (features.buffer_device_address, "buffer device addresses"),
        (features.shader_int64, "64-bit integers"),
        (
            operations.contains(SubgroupFeatures::ARITHMETIC | SubgroupFeatures::SHUFFLE),
            "subgroup operations",
        ),
        ((4..=64).contains(&gpu.subgroup), "subgroups of 4 to 64 invocations"),
        (properties.max_compute_work_group_invocations >= 512, "workgroups of 512 invocations"),
        (gpu.shared_memory >= 32 << 10, "32 KiB of shared memory"),
    ];
    needs.into_iter().find(|need| !need.0).map(|need| need.1)
}

const TENSOR_FEATURES: DeviceFeatures = DeviceFeatures {
    cooperative_matrix: true,
    shader_float16: true,
    vulkan_memory_model: true,
    vulkan_memory_model_device_scope: true,
    ..DeviceFeatures::empty()
};

/// The side of square cooperative matrices that multiply `f16` into `f32`.
fn tensor_tile(physical: &PhysicalDevice) -> Option<usize> {
    if !physical.supported_features().contains(&TENSOR_FEATURES)
        || !physical.supported_extensions().khr_cooperative_matrix
    {
        return None;
    }
    let query = physical
        .instance()
        .fns()
        .khr_cooperative_matrix
        .get_physical_device_cooperative_matrix_properties_khr;
    let mut shapes = vec![vk::CooperativeMatrixPropertiesKHR::default(); 256];
    let mut count = shapes.len() as u32;
    // SAFETY: the device has the extension, and `shapes` has room for `count` entries.
    if unsafe { query(physical.handle(), &mut count, shapes.as_mut_ptr()) }.as_raw() < 0 {
        return None;
    }
    let (half, single) = (vk::ComponentTypeKHR::FLOAT16, vk::ComponentTypeKHR::FLOAT32);
    let is_offered = |&tile: &usize| {
        shapes[..count as usize].iter().any(|shape| {
            [shape.m_size, shape.n_size, shape.k_size] == [tile as u32; 3]
                && [shape.a_type, shape.b_type, shape.c_type, shape.result_type]
                    == [half, half, single, single]
                && shape.scope == vk::ScopeKHR::SUBGROUP
        })
    };
    [16, 8].into_iter().find(is_offered)
}

impl Adapter {
    /// Opens the device, as [`Self::info`] now describes it. Compiled shaders are kept in `cache`.
    pub fn open(&self, cache: Option<&Path>) -> Result<Box<dyn Device>, DeviceError> {
        if let Some(problem) = &self.problem {
            return Err(DeviceError::Refused(problem.clone()));
        }
        Ok(Box::new(VulkanDevice::new(self.clone(), self.queue()?, cache)?))
    }

    fn queue(&self) -> Result<Arc<Queue>, DeviceError> {
        let has_tensors = self.info.tensor_tile.is_some();
        let sizes_subgroups = required_subgroup(&self.physical).is_some();
        let optional = DeviceFeatures {
            shader_float64: self.info.has_f64,
            shader_subgroup_extended_types: true,
            subgroup_size_control: sizes_subgroups,
            maintenance4: self.physical.api_version() >= Version::V1_3,
            buffer_device_address: true,
            shader_int64: true,
            ..if has_tensors { TENSOR_FEATURES } else { DeviceFeatures::empty() }
        };
        let extensions = DeviceExtensions {
            khr_cooperative_matrix: has_tensors,
            ext_subgroup_size_control: sizes_subgroups,
            ext_memory_budget: true,
            ext_external_memory_host: true,
            ..Default::default()
        };
        let queue_family_index = compute_family(&self.physical).expect("a usable device has one");
        let create_info = DeviceCreateInfo {
            queue_create_infos: vec![QueueCreateInfo { queue_family_index, ..Default::default() }],
            enabled_features: optional.intersection(self.physical.supported_features()),
            enabled_extensions: extensions.intersection(self.physical.supported_extensions()),
            ..Default::default()
        };
        let (_, mut queues) =
            vulkano::device::Device::new(self.physical.clone(), create_info).map_err(fault)?;
        Ok(queues.next().expect("one queue was asked for"))
    }
}
