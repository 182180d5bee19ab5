//! What keeps Rowband right on cards that it has never run on.

use crate::common::{ENGINE, Hooked, report_of, rowband, teams, vulkan};
use crate::compilers::{compile, only_compiles};
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::{Device, DeviceInfo, DeviceKind, Rates};
use rowband_core::internal::kernel::Arithmetic;
use rowband_core::internal::list::{Command, List};
use rowband_lab::doctor;
use rowband_scheduler::devices::Cpu;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::host::phantom;
use rowband_scheduler::job::{Job, Options, Precision};
use rowband_scheduler::runtime::Model;
use rowband_setup::config::DeviceConfig;
use rowband_setup::machine::Machine;
use rowband_setup::self_test::{Part, SelfTest};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// What planners know of a GPU with every feature.
fn card() -> DeviceInfo {
    let kind = DeviceKind::Gpu;
    let rates = Rates::typical(kind);
    let (id, memory) = ("vk0".into(), 24 << 30);
    DeviceInfo {
        id,
        kind,
        memory,
        rates,
        tensor_tile: Some(16),
        integer_depth: Some(32),
        ..Cpu::default().info
    }
}

#[test]
fn the_self_test_passes_and_hides_only_what_is_broken() {
    if vulkan().is_some() {
        let found = Machine::default().self_test(&DeviceConfig::plain("vk0")).unwrap();
        assert_eq!(found.faults, []);
    }
    for (skipped, parts, left) in [
        ("nothing", &[][..], Some((true, true, true))),
        ("map", &[Part::Division], Some((false, true, true))),
        ("pack", &[Part::Split], Some((true, false, true))),
        ("sliced_product", &[Part::Sliced], Some((true, true, false))),
        ("product", &[Part::F32, Part::F64], None),
    ] {
        let skip = move |list: &mut List| list.commands.retain(|it| it.name() != skipped);
        let open = || Ok(Box::new(Hooked::cpu(card(), skip)) as Box<dyn Device>);
        let found = SelfTest::run(&card(), open);
        assert_eq!(Vec::from_iter(found.faults.iter().map(|fault| fault.0)), parts);
        let mut info = card();
        let notes = found.amend(&mut info).ok();
        let features = (info.has_f64, info.tensor_tile.is_some(), info.integer_depth.is_some());
        assert_eq!(notes.map(|notes| (notes.len(), features)), left.map(|it| (parts.len(), it)));
    }
}

#[test]
fn a_slow_device_is_not_planned_for_as_a_typical_one() {
    let amended = |single, double| {
        let mut info = card();
        SelfTest { single: Some(single), double: Some(double), ..SelfTest::default() }
            .amend(&mut info)
            .unwrap();
        info.rates
    };
    assert_eq!(amended(1e13, 1e13), card().rates);
    assert_eq!(amended(3e13, 4e11), Rates { single: 3e13, double: 4e11, ..card().rates });
    let integrated = amended(4e11, 2e10);
    assert!(integrated.plain < 1e11 && integrated.memory < 1e11 && integrated.double == 2e10);
}

/// A simulated device that shows each list to a function.
struct Watched(DeviceInfo, Box<dyn Fn(&List) + Send>);

impl From<DeviceInfo> for Watched {
    fn from(info: DeviceInfo) -> Self {
        Self(info, Box::new(|_| ()))
    }
}

impl Model for Watched {
    fn info(&self) -> &DeviceInfo {
        &self.0
    }

    fn seconds(&self, list: &List) -> f64 {
        self.1(list);
        list.commands.iter().map(|command| self.0.rates.seconds_for(command)).sum()
    }
}

/// Plans a solve, whose arrays take no memory.
fn simulate(engine: &Engine, dtype: Dtype, shapes: [&[usize]; 2], precision: Precision) {
    let [a, b] = shapes.map(|shape| {
        Array::from_bytes(dtype, shape, phantom(dtype.bytes_in(shape).unwrap()).unwrap())
    });
    let job = Job::solve(a, b, Options { precision, ..Options::default() });
    engine.run(&job, &Arc::default()).unwrap();
}

#[test]
fn no_f64_kernel_is_the_largest_share_of_a_solve_where_f64_is_slow() {
    // The published peaks of a GeForce RTX 3080, with a third of its tensor cores' for a split product.
    let rates =
        Rates { single: 3e13, double: 3e13 / 64.0, split: 2e13, memory: 7.6e11, ..card().rates };
    for order in [2048, 16_384] {
        let shares = Arc::new(Mutex::new(BTreeMap::<_, f64>::new()));
        let noted = shares.clone();
        let note = move |list: &List| {
            for command in &list.commands {
                let Command::Dispatch(kernel) = command else { continue };
                let key = (kernel.cost().arithmetic == Arithmetic::Double, kernel.name());
                *noted.lock().unwrap().entry(key).or_default() += rates.seconds(kernel.cost());
            }
        };
        let device = Watched(DeviceInfo { rates, ..card() }, Box::new(note));
        let engine = Engine::simulate(vec![device], f64::INFINITY);
        simulate(&engine, Dtype::F64, [&[order, order], &[order]], Precision::Auto);
        let shares = shares.lock().unwrap();
        println!("seconds at order {order}, by whether a kernel is in f64: {shares:?}");
        let (is_double, name) = *shares.iter().max_by(|a, b| a.1.total_cmp(b.1)).unwrap().0;
        assert!(!is_double, "{name} at order {order}");
    }
}

#[test]
#[ignore = "it gives .ci/compilers the shaders of jobs, some of them too large to run"]
fn shaders_of_jobs() {
    for (_, job) in doctor::checks(vulkan().unwrap()).unwrap() {
        let options = Options { precision: job.options.precision, ..teams(&["vk0"]).remove(0) };
        only_compiles(|| ENGINE.run(&Job { options, ..job }, &Arc::default()));
    }
    let info = DeviceInfo { memory: 1 << 40, ..vulkan().unwrap().clone() };
    let device = Watched(info, Box::new(compile));
    let engine = Engine::simulate(vec![device], f64::INFINITY);
    for (dtype, order) in [(Dtype::F64, 1500), (Dtype::F64, 40_000), (Dtype::Complex128, 9000)] {
        for (sides, precision) in
            [(1, Precision::Mixed), (300, Precision::F32), (3, Precision::F64)]
        {
            simulate(&engine, dtype, [&[order, order], &[order, sides]], precision);
        }
    }
}

#[test]
fn the_doctor_reports_sound_and_broken_devices_with_no_personal_details() {
    if vulkan().is_none() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let broken = r#"(select: "cpu", experimental: (faults: [(0, fail)]))"#;
    let config = format!(r#"(devices: [(select: "vk0"), {broken}])"#);
    std::fs::write(folder.path().join("two.ron"), config).unwrap();
    let (code, report) = report_of(rowband(folder.path()).args(["doctor", "--config", "two.ron"]));
    let failures = |device: usize| report["findings"][device]["failed"].as_array().unwrap().len();
    assert_eq!((code, failures(0), failures(1)), (1, 0, 1), "{report:#}");

    let file = std::fs::read_to_string(folder.path().join("rowband-doctor.json")).unwrap();
    assert_eq!(serde_json::from_str::<serde_json::Value>(&file).unwrap(), report);
    let uuid = Machine::default().adapters()[0].uuid.clone();
    for private in [uuid, folder.path().display().to_string(), std::env::var("HOME").unwrap() + "/"]
    {
        assert!(!file.contains(&private), "{private}");
    }
}

#[test]
fn the_doctor_explains_a_missing_driver() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = rowband(folder.path());
    command.env("VK_DRIVER_FILES", "none.json").env("VK_ICD_FILENAMES", "none.json");
    let (code, report) = report_of(command.env_remove("ROWBAND_VALIDATE").arg("doctor"));
    assert!(code == 0 && report["advice"][0].as_str().unwrap().contains("install"), "{report:#}");
}
