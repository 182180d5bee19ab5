//! What a physical device can do, and whether that is enough.

use ash::vk::{self, ComponentTypeKHR};
use rowband_core::internal::kernel::{Gpu, LARGEST_WORKGROUP, Pieces};
use vulkano::device::physical::{PhysicalDevice, SubgroupFeatures};
use vulkano::device::{DeviceFeatures, QueueFlags};
use vulkano::memory::MemoryHeapFlags;
use vulkano::shader::ShaderStages;
use vulkano::{Version, VulkanObject};

/// The PCI id of NVIDIA.
pub const NVIDIA: u32 = 0x10de;
/// That of AMD.
pub const AMD: u32 = 0x1002;
/// That of Intel.
pub const INTEL: u32 = 0x8086;

/// The largest heap of the device's own memory.
pub fn main_heap(physical: &PhysicalDevice) -> usize {
    let heaps = physical.memory_properties().memory_heaps.iter().enumerate();
    let best = heaps
        .max_by_key(|(_, heap)| (heap.flags.intersects(MemoryHeapFlags::DEVICE_LOCAL), heap.size));
    best.map_or(0, |(index, _)| index)
}

/// The family to compute on. Work on one that also draws would hold up the desktop.
pub fn compute_family(physical: &PhysicalDevice) -> Option<u32> {
    compute_family_among(physical.queue_family_properties().iter().map(|it| it.queue_flags))
}

fn compute_family_among(families: impl Iterator<Item = QueueFlags>) -> Option<u32> {
    let able = families.zip(0..).filter(|(flags, _)| flags.intersects(QueueFlags::COMPUTE));
    able.min_by_key(|(flags, _)| flags.intersects(QueueFlags::GRAPHICS)).map(|found| found.1)
}

/// A family of queues that only copy, and so have an engine of their own.
pub fn transfer_family(physical: &PhysicalDevice) -> Option<u32> {
    let busy = QueueFlags::COMPUTE
        | QueueFlags::GRAPHICS
        | QueueFlags::VIDEO_DECODE
        | QueueFlags::VIDEO_ENCODE
        | QueueFlags::OPTICAL_FLOW;
    let mut flags = physical.queue_family_properties().iter().map(|family| family.queue_flags);
    let found = flags.position(|it| it.intersects(QueueFlags::TRANSFER) && !it.intersects(busy));
    found.map(|index| index as u32)
}

/// The subgroup size to require of every pipeline, where the driver would otherwise vary it. A
/// subgroup's invocations share a file of registers, so this is the narrowest that still allows the
/// largest workgroup.
pub fn required_subgroup(physical: &PhysicalDevice) -> Option<u32> {
    let properties = physical.properties();
    let (least, most) = properties.min_subgroup_size.zip(properties.max_subgroup_size)?;
    let is_possible = physical.supported_features().subgroup_size_control
        && properties.required_subgroup_size_stages?.intersects(ShaderStages::COMPUTE);
    let narrowest =
        (LARGEST_WORKGROUP as u32).div_ceil(properties.max_compute_workgroup_subgroups?.max(1));
    (is_possible && least < most).then(|| narrowest.next_power_of_two().clamp(least, most))
}

pub fn gpu(physical: &PhysicalDevice) -> Gpu {
    let properties = physical.properties();
    let subgroup = required_subgroup(physical).or(properties.subgroup_size).unwrap_or(1) as usize;
    // Vulkan does not tell. Intel's threads have 128, each as wide as the narrowest subgroup.
    let registers = match properties.min_subgroup_size {
        Some(least) if properties.vendor_id == INTEL => 128 * least as usize / subgroup,
        _ => 256,
    };
    // Nor this. RDNA3 holds each entry of a factor twice, and Intel's compiler copies each sum.
    let held = match properties.vendor_id {
        NVIDIA => [4, 4],
        AMD => [2, 4],
        _ => [2, 1],
    };
    Gpu {
        subgroup,
        shared_memory: properties.max_compute_shared_memory_size as usize,
        registers,
        pieces: half_shape(physical).map(|shape| Pieces { shape, held }),
    }
}

pub fn lack(physical: &PhysicalDevice) -> Option<&'static str> {
    let properties = physical.properties();
    let features = physical.supported_features();
    let gpu = gpu(physical);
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
        (
            properties.max_compute_work_group_invocations >= LARGEST_WORKGROUP as u32,
            "workgroups of 512 invocations",
        ),
        (gpu.shared_memory >= 32 << 10, "32 KiB of shared memory"),
    ];
    needs.into_iter().find(|need| !need.0).map(|need| need.1)
}

pub const TENSOR_FEATURES: DeviceFeatures = DeviceFeatures {
    cooperative_matrix: true,
    shader_float16: true,
    vulkan_memory_model: true,
    vulkan_memory_model_device_scope: true,
    ..DeviceFeatures::empty()
};

/// The largest shape of cooperative matrices that multiply `f16` into `f32`, and divide a tile of 16.
fn half_shape(physical: &PhysicalDevice) -> Option<[usize; 3]> {
    let shapes = tensor_shapes(physical, ComponentTypeKHR::FLOAT16, ComponentTypeKHR::FLOAT32);
    let usable = shapes.into_iter().filter(|shape| shape.iter().all(|side| [8, 16].contains(side)));
    usable.max_by_key(|shape| shape.iter().product::<usize>())
}

/// The side of the least square tile that is made of such matrices.
pub fn tensor_tile(physical: &PhysicalDevice) -> Option<usize> {
    half_shape(physical)?.into_iter().max()
}

/// The depth of cooperative matrices that multiply 8-bit integers into such a square of 32-bit ones.
pub fn integer_depth(physical: &PhysicalDevice) -> Option<usize> {
    let tile = tensor_tile(physical).filter(|_| physical.supported_features().shader_int8)?;
    let shapes = tensor_shapes(physical, ComponentTypeKHR::SINT8, ComponentTypeKHR::SINT32);
    [32, 16, 8].into_iter().find(|&depth| shapes.contains(&[tile, tile, depth]))
}

/// The height, width and depth of each product that a subgroup can make of these types.
fn tensor_shapes(
    physical: &PhysicalDevice,
    factor: ComponentTypeKHR,
    sum: ComponentTypeKHR,
) -> Vec<[usize; 3]> {
    if !physical.supported_features().contains(&TENSOR_FEATURES)
        || !physical.supported_extensions().khr_cooperative_matrix
    {
        return Vec::new();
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
        return Vec::new();
    }
    let offered = shapes[..count as usize].iter().filter(|shape| {
        [shape.a_type, shape.b_type, shape.c_type, shape.result_type] == [factor, factor, sum, sum]
            && shape.scope == vk::ScopeKHR::SUBGROUP
            && shape.saturating_accumulation == vk::FALSE
    });
    offered.map(|it| [it.m_size, it.n_size, it.k_size].map(|size| size as usize)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_family_that_does_not_draw_is_preferred() {
        let [both, compute, transfer] =
            [QueueFlags::GRAPHICS | QueueFlags::COMPUTE, QueueFlags::COMPUTE, QueueFlags::TRANSFER];
        assert_eq!(compute_family_among([both, transfer, compute].into_iter()), Some(2));
        assert_eq!(compute_family_among([transfer, both].into_iter()), Some(1));
        assert_eq!(compute_family_among([transfer].into_iter()), None);
    }
}
