//! Vulkan's errors, as those of a device.

use rowband_core::internal::device::DeviceError;
use vulkano::{Validated, VulkanError};

/// What a failed Vulkan call means for the device.
pub fn fault(error: impl Into<Validated<VulkanError>>) -> DeviceError {
    match error.into() {
        Validated::Error(VulkanError::OutOfDeviceMemory | VulkanError::OutOfHostMemory) => {
            DeviceError::OutOfMemory
        }
        Validated::Error(error @ VulkanError::DeviceLost) => DeviceError::Lost(error.to_string()),
        Validated::Error(error) => DeviceError::Refused(error.to_string()),
        Validated::ValidationError(error) => DeviceError::Refused(error.to_string()),
    }
}

/// The same for a call made through ash.
pub fn raw_fault(result: ash::vk::Result) -> DeviceError {
    fault(VulkanError::from(result))
}
