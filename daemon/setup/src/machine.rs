//! The devices of this machine: which there are, which `auto` takes, and opening them.

use crate::cache;
use crate::config::{DeviceConfig, Handicap};
use crate::self_test::SelfTest;
use crate::visibility::{Card, withheld};
use procfs::{CpuInfo, Current};
use rowband_core::internal::device::{Device, DeviceInfo, DeviceKind, Rates};
use rowband_scheduler::calibration::{Calibration, calibrate};
use rowband_scheduler::devices::{Cpu, Faulty};
use rowband_scheduler::engine::Engine;
use rowband_scheduler::report::{Code, Error};
use rowband_scheduler::runtime::Timeouts;
use rowband_vulkan::{Adapter, LoadError, adapters};
use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::time::{Duration, Instant};

/// This machine. Vulkan is loaded only when something asks for it, since that takes a while.
pub struct Machine {
    vulkan: LazyCell<Result<Vec<Adapter>, LoadError>>,
    is_hurried: bool,
}

impl Default for Machine {
    fn default() -> Self {
        Self { vulkan: LazyCell::new(adapters), is_hurried: false }
    }
}

impl Machine {
    /// For a caller whose job is waiting. A lone GPU then goes by its self-test, and is not calibrated.
    pub fn hurried() -> Self {
        Self { is_hurried: true, ..Self::default() }
    }

    /// The Vulkan devices, usable or not.
    pub fn adapters(&self) -> &[Adapter] {
        self.vulkan.as_deref().unwrap_or_default()
    }

    /// Why there is no Vulkan, if there is none.
    pub fn load_error(&self) -> Option<&LoadError> {
        self.vulkan.as_ref().err()
    }

    /// Why `auto` leaves a device out, if it does.
    pub fn passed_over(&self, adapter: &Adapter) -> Option<String> {
        if adapter.info.kind == DeviceKind::Software && adapter.problem.is_none() {
            return Some("it is a software driver".into());
        }
        let cards = Vec::from_iter(self.adapters().iter().map(Card::from));
        let variable = |name: &str| Some(std::env::var_os(name)?.to_string_lossy().into());
        adapter.problem.clone().or_else(|| withheld(&adapter.into(), &cards, variable))
    }

    /// What `auto` stands for: every GPU that is not passed over, and the CPU.
    pub fn automatic(&self) -> Vec<DeviceConfig> {
        let gpus = self.adapters().iter().filter(|adapter| self.passed_over(adapter).is_none());
        gpus.map(|adapter| &*adapter.info.id).chain(["cpu"]).map(DeviceConfig::plain).collect()
    }

    /// `devices`, or the automatic ones if there are none.
    pub fn or_automatic(&self, devices: &[DeviceConfig]) -> Vec<DeviceConfig> {
        if devices.is_empty() { self.automatic() } else { devices.to_vec() }
    }

    /// Opens `devices`, or the automatic ones if there are none. Also says what a user should know.
    pub fn engine(
        &self,
        devices: &[DeviceConfig],
        timeouts: Timeouts,
    ) -> Result<(Engine, Vec<String>), Error> {
        let is_automatic = devices.is_empty();
        let devices = self.or_automatic(devices);
        let infos =
            devices.iter().map(|config| self.info(config)).collect::<Result<Vec<_>, _>>()?;
        // Rates matter once there is a GPU, and are worth measuring once it has a rival.
        let has_gpu = infos.iter().any(|info| info.kind == DeviceKind::Gpu);
        let rivals = infos.iter().filter(|info| !self.is_hurried || info.kind != DeviceKind::Cpu);
        let has_rival = BTreeSet::from_iter(rivals.map(|info| &info.id)).len() > 1;
        let mut opened = Vec::new();
        let mut notes = Vec::new();
        for config in &devices {
            let rates = has_gpu.then(|| self.rates(config, has_rival, &mut notes)).flatten();
            match self.open_noting(config, rates, &mut notes) {
                Ok(device) => opened.push(device),
                Err(error) if is_automatic => notes.push(error.message),
                Err(error) => return Err(error),
            }
        }
        if is_automatic && opened.len() == 1 {
            let why = self.load_error().map_or("no usable GPU".into(), LoadError::to_string);
            notes.push(format!("{why}, so work runs on the CPU; see `rowband devices`"));
        }
        Ok((Engine::new(opened, timeouts), notes))
    }

    /// A device's calibrated rates. None are measured that could not be kept, or every job would pay.
    fn rates(
        &self,
        config: &DeviceConfig,
        may_measure: bool,
        notes: &mut Vec<String>,
    ) -> Option<Rates> {
        let measure = || {
            let measured = self.measure(config, |device| calibrate(device, 1));
            let calibration = measured.map_err(|error| notes.push(error.message)).ok()?;
            notes.push(format!("calibrated {}, which is done once", calibration.info.id));
            Some(calibration)
        };
        let kept = self.cache_entry(config).ok()?.load();
        Some(kept.or_else(|| (may_measure && cache::is_writable()).then(measure)?)?.info.rates)
    }

    /// Those of the calibration that was kept, or else of the self-test, if there is either.
    pub fn kept_rates(&self, config: &DeviceConfig) -> Option<Rates> {
        self.rates(config, false, &mut Vec::new()).or_else(|| {
            let mut info = self.info(config).ok()?;
            self.cache_entry(config).ok()?.load_self_test()?.amend(&mut info).ok()?;
            Some(info.rates)
        })
    }

    /// A device's calibration for the simulator: the one that was kept, or else a new one.
    pub fn calibration(&self, config: &DeviceConfig) -> Result<Calibration, Error> {
        let kept = self.cache_entry(config)?.load().filter(|it| !it.lacks_rehearsal());
        kept.map_or_else(|| self.calibrate(config, 1), Ok)
    }

    /// Makes a new one in so many `rounds`.
    pub fn calibrate(&self, config: &DeviceConfig, rounds: usize) -> Result<Calibration, Error> {
        self.measure(config, |device| {
            let mut calibration = calibrate(device, rounds)?;
            if calibration.lacks_rehearsal() {
                calibration.rehearse(rounds, |memory| self.open_any_gpu(memory))?;
            }
            Ok(calibration)
        })
    }

    /// The first automatic one that opens, held to so many bytes of `memory`.
    fn open_any_gpu(&self, memory: usize) -> Option<Box<dyn Device>> {
        self.automatic().into_iter().filter(|config| config.select != "cpu").find_map(|config| {
            let rates = self.kept_rates(&config);
            self.open_at(&DeviceConfig { memory_mib: Some(memory >> 20), ..config }, rates).ok()
        })
    }

    /// Has `method` measure a device with no injected fault or delay, and keeps the result if it can.
    fn measure(
        &self,
        config: &DeviceConfig,
        method: impl FnOnce(Box<dyn Device>) -> Result<Calibration, Error>,
    ) -> Result<Calibration, Error> {
        let entry = self.cache_entry(config)?;
        let sound = DeviceConfig { experimental: Handicap::default(), ..config.clone() };
        let calibration = method(self.open(&sound)?)
            .map_err(|error| error.context(format!("cannot calibrate {}", entry.id)))?;
        entry.store(&calibration);
        Ok(calibration)
    }

    /// Tries a Vulkan device afresh. Only a pass is kept, since a failure may be a passing want of memory.
    pub fn self_test(&self, config: &DeviceConfig) -> Result<SelfTest, Error> {
        let adapter = self.find(&config.select)?;
        let info = self.info(config)?;
        let found = SelfTest::run(&info, || open(adapter, &info));
        if found.faults.is_empty() {
            self.cache_entry(config)?.store_self_test(&found);
        }
        Ok(found)
    }

    fn cache_entry(&self, config: &DeviceConfig) -> Result<cache::Entry, Error> {
        let info = self.info(config)?;
        let adapter = (info.id != "cpu").then(|| self.find(&config.select)).transpose()?;
        Ok(cache::Entry::new(info, adapter, config.memory_mib))
    }

    /// What a device would offer under `config`, with guessed rates.
    pub fn info(&self, config: &DeviceConfig) -> Result<DeviceInfo, Error> {
        let is_cpu = config.select.eq_ignore_ascii_case("cpu");
        let mut info = if is_cpu { cpu().info } else { self.find(&config.select)?.info.clone() };
        info.memory = config
            .memory_mib
            .map_or(info.memory, |cap| info.memory.min(cap.saturating_mul(1 << 20)));
        info.has_f64 &= config.f64 || is_cpu;
        info.tensor_tile = info.tensor_tile.filter(|_| config.tensor);
        Ok(info)
    }

    /// Opens one device, with guessed rates.
    pub fn open(&self, config: &DeviceConfig) -> Result<Box<dyn Device>, Error> {
        self.open_at(config, None)
    }

    /// Opens one device, and tells planners that it has these `rates`.
    pub fn open_at(
        &self,
        config: &DeviceConfig,
        rates: Option<Rates>,
    ) -> Result<Box<dyn Device>, Error> {
        self.open_noting(config, rates, &mut Vec::new())
    }

    fn open_noting(
        &self,
        config: &DeviceConfig,
        rates: Option<Rates>,
        notes: &mut Vec<String>,
    ) -> Result<Box<dyn Device>, Error> {
        let mut info = self.info(config)?;
        if info.kind == DeviceKind::Gpu {
            let kept = self.cache_entry(config)?.load_self_test();
            notes.extend(kept.map_or_else(|| self.self_test(config), Ok)?.amend(&mut info)?);
        }
        info.rates = rates.unwrap_or(info.rates);
        let device: Box<dyn Device> = if info.kind == DeviceKind::Cpu {
            let mut cpu = Cpu::default();
            cpu.info = info;
            Box::new(cpu)
        } else {
            open(self.find(&config.select)?, &info)?
        };
        if config.experimental == Handicap::default() {
            return Ok(device);
        }
        let Handicap { slowdown, faults, lifetime_ms } = config.experimental.clone();
        let mut faulty = Faulty::new(device, faults, slowdown);
        faulty.expiry = lifetime_ms.map(|time| Instant::now() + Duration::from_millis(time.into()));
        Ok(Box::new(faulty))
    }

    /// The Vulkan device that `select` names.
    pub fn find(&self, select: &str) -> Result<&Adapter, Error> {
        let found = selected(select, self.adapters(), |it| (&it.info, &it.uuid));
        found.ok_or_else(|| {
            let ids: String =
                self.adapters().iter().map(|adapter| format!("{}, ", adapter.info.id)).collect();
            let why = self.load_error().map_or(String::new(), |error| format!(", and {error}"));
            Error::bad_input(format!(
                "there is no device {select:?}: this machine has {ids}cpu{why}"
            ))
        })
    }
}

/// Opens a Vulkan device, as `info` describes it.
fn open(adapter: &Adapter, info: &DeviceInfo) -> Result<Box<dyn Device>, Error> {
    let mut adapter = adapter.clone();
    adapter.info = info.clone();
    let cannot =
        |error| Error::failed(Code::NoDevice, format!("cannot open {}: it {error}", info.id));
    adapter.open(cache::folder().as_deref()).map_err(cannot)
}

/// The device with the id or UUID `select`, or else the first with that in its name.
pub fn selected<'a, T>(
    select: &str,
    devices: &'a [T],
    describe: fn(&T) -> (&DeviceInfo, &str),
) -> Option<&'a T> {
    let wanted = select.to_lowercase();
    let is_exact = |device: &&T| {
        let (info, uuid) = describe(device);
        info.id == wanted || uuid == wanted.trim_start_matches("gpu-")
    };
    let is_named = |device: &&T| describe(device).0.name.to_lowercase().contains(&wanted);
    let found = devices.iter().find(is_exact).or_else(|| devices.iter().find(is_named));
    found.filter(|_| !wanted.is_empty())
}

/// The CPU device, with this machine's name for it.
pub fn cpu() -> Cpu {
    let mut cpu = Cpu::default();
    if let Some(name) = CpuInfo::current().ok().as_ref().and_then(|info| info.model_name(0)) {
        cpu.info.name = name.into();
    }
    cpu
}
