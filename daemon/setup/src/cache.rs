//! Keeps each device's calibration and self-test in the cache folder, so that they are done once.
//!
//! A file's name stands for all that its figures depend on. A new driver or release therefore finds
//! none, and a damaged file counts as missing.

use crate::self_test::SelfTest;
use rowband_core::internal::device::DeviceInfo;
use rowband_scheduler::calibration::Calibration;
use rowband_vulkan::{Adapter, Cache};
use serde::{Serialize, de::DeserializeOwned};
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

/// Where one device's calibration and self-test are kept.
pub(crate) struct Entry {
    pub id: String,
    key: u64,
}

impl Entry {
    pub fn new(info: DeviceInfo, adapter: Option<&Adapter>, memory_mib: Option<usize>) -> Self {
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), &info.name, info.has_f64, info.tensor_tile, memory_mib)
            .hash(&mut hasher);
        adapter.map(|adapter| (&adapter.uuid, &adapter.driver)).hash(&mut hasher);
        // The host's threads do the CPU's work, a software driver's, and every staging copy.
        (rayon::current_num_threads(), std::env::var_os("LP_NUM_THREADS")).hash(&mut hasher);
        Self { id: info.id, key: hasher.finish() }
    }

    /// The calibration that was kept, if it is whole.
    pub fn load(&self) -> Option<Calibration> {
        let mut calibration = self.read("rates").filter(Calibration::is_sound)?;
        calibration.info.id.clone_from(&self.id);
        Some(calibration)
    }

    pub fn store(&self, calibration: &Calibration) {
        self.write("rates", calibration);
    }

    pub fn load_self_test(&self) -> Option<SelfTest> {
        self.read("self-test")
    }

    pub fn store_self_test(&self, found: &SelfTest) {
        self.write("self-test", found);
    }

    fn read<T: DeserializeOwned>(&self, kind: &str) -> Option<T> {
        let bytes = Cache::new(folder().as_deref()).load(&format!("{kind}-{:016x}", self.key))?;
        serde_json::from_slice(&bytes).ok()
    }

    fn write(&self, kind: &str, value: &impl Serialize) {
        let bytes = serde_json::to_vec(value).expect("it is plain data");
        Cache::new(folder().as_deref()).store(&format!("{kind}-{:016x}", self.key), &bytes);
    }
}
