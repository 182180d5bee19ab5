//! One [`Device`](rowband_core::internal::device::Device) on vulkano.

mod adapter;
mod cache;
mod device;
mod encode;
mod lent;
mod memory;
mod pipelines;

pub use adapter::{Adapter, LoadError, adapters};
pub use cache::Cache;
pub use lent::Loan;

use rowband_core::internal::device::DeviceError;
use vulkano::{Validated, VulkanError};

/// What a failed Vulkan call means for the device.
fn fault(error: impl Into<Validated<VulkanError>>) -> DeviceError {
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
fn raw_fault(result: ash::vk::Result) -> DeviceError {
    fault(VulkanError::from(result))
}
