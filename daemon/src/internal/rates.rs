//! Keeps each device's calibration in the cache folder, so that it is measured once.
//!
//! A file's name stands for all that its figures depend on. A new driver or release therefore finds
//! none, and a damaged file counts as missing.

use super::config::DeviceConfig;
use super::machine::{Machine, cache_folder};
use rowband_scheduler::calibration::{Calibration, calibrate};
use rowband_scheduler::report::Error;
use rowband_vulkan::Cache;
use std::hash::{DefaultHasher, Hash, Hasher};

/// Where one device's calibration is kept.
pub struct Shelf<'a> {
    machine: &'a Machine,
    /// With no injected fault or delay.
    device: DeviceConfig,
    id: String,
    file: String,
}

impl<'a> Shelf<'a> {
    /// Finds the device, without opening it.
    pub fn new(machine: &'a Machine, device: &DeviceConfig) -> Result<Self, Error> {
        let info = machine.info(device)?;
        let adapter = (info.id != "cpu").then(|| machine.find(&device.select)).transpose()?;
        let mut hasher = DefaultHasher::new();
        (env!("CARGO_PKG_VERSION"), &info.name, info.has_f64, info.tensor_tile, device.memory_mib)
            .hash(&mut hasher);
        adapter.map(|adapter| (&adapter.uuid, &adapter.driver)).hash(&mut hasher);
        // The host's threads do the CPU's work, a software driver's, and every staging copy.
        (rayon::current_num_threads(), std::env::var_os("LP_NUM_THREADS")).hash(&mut hasher);
        let device = DeviceConfig { experimental: Default::default(), ..device.clone() };
        Ok(Self { machine, device, id: info.id, file: format!("rates-{:016x}", hasher.finish()) })
    }

    /// The calibration that was kept, if it is whole.
    pub fn load(&self) -> Option<Calibration> {
        let bytes = Cache::new(cache_folder().as_deref()).load(&self.file)?;
        let mut calibration = serde_json::from_slice(&bytes).ok().filter(Calibration::is_sound)?;
        calibration.info.id.clone_from(&self.id);
        Some(calibration)
    }

    /// Measures the device afresh, and keeps the result if it can.
    pub fn measure(&self) -> Result<Calibration, Error> {
        let calibration = calibrate(self.machine.open(&self.device)?)
            .map_err(|error| error.context(format!("cannot calibrate {}", self.id)))?;
        let bytes = serde_json::to_vec(&calibration).expect("it is plain data");
        Cache::new(cache_folder().as_deref()).store(&self.file, &bytes);
        Ok(calibration)
    }

    /// The one that was kept, or else a new one.
    pub fn fetch(&self) -> Result<Calibration, Error> {
        self.load().map_or_else(|| self.measure(), Ok)
    }
}

/// Whether a calibration made now would be there next time.
pub fn can_keep() -> bool {
    cache_folder().is_some_and(|folder| {
        std::fs::create_dir_all(&folder).is_ok() && tempfile::tempfile_in(folder).is_ok()
    })
}
