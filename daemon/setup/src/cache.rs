//! Keeps each device's calibration in the cache folder, so that it is measured once.
//!
//! A file's name stands for all that its figures depend on. A new driver or release therefore finds
//! none, and a damaged file counts as missing.

use rowband_core::internal::device::DeviceInfo;
use rowband_scheduler::calibration::Calibration;
use rowband_vulkan::{Adapter, Cache};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

/// Where compiled shaders and calibrations are kept: `$XDG_CACHE_HOME/rowband`, or `~/.cache/rowband`.
pub fn folder() -> Option<PathBuf> {
    Some(dirs::cache_dir()?.join("rowband"))
}

/// Whether a calibration made now would be there next time.
pub fn is_writable() -> bool {
    folder().is_some_and(|folder| {
        std::fs::create_dir_all(&folder).is_ok() && tempfile::tempfile_in(folder).is_ok()
    })
}

/// Where one device's calibration is kept.
pub(crate) struct Entry {
    pub id: String,
    file: String,
}

impl Entry {
    pub fn new(info: DeviceInfo, adapter: Option<&Adapter>, memory_mib: Option<usize>) -> Self {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), &info.name, info.has_f64, info.tensor_tile, memory_mib)
            .hash(&mut hasher);
        adapter.map(|adapter| (&adapter.uuid, &adapter.driver)).hash(&mut hasher);
        // The host's threads do the CPU's work, a software driver's, and every staging copy.
        (rayon::current_num_threads(), std::env::var_os("LP_NUM_THREADS")).hash(&mut hasher);
        Self { id: info.id, file: format!("rates-{:016x}", hasher.finish()) }
    }

    /// The calibration that was kept, if it is whole.
    pub fn load(&self) -> Option<Calibration> {
        let bytes = Cache::new(folder().as_deref()).load(&self.file)?;
        let mut calibration = serde_json::from_slice(&bytes).ok().filter(Calibration::is_sound)?;
        calibration.info.id.clone_from(&self.id);
        Some(calibration)
    }

    pub fn store(&self, calibration: &Calibration) {
        let bytes = serde_json::to_vec(calibration).expect("it is plain data");
        Cache::new(folder().as_deref()).store(&self.file, &bytes);
    }
}
