//! Devices to test on, a way to run the binary, and a check of answers that shares no code with
//! the solver's own.

use crate::compilers;
use rowband_core::internal::array::{Array, Dtype};
use rowband_core::internal::device::{Device, DeviceError, DeviceInfo, SinceCompiling, Timing};
use rowband_core::internal::list::{
    Command::{Allocate, Free},
    List,
};
use rowband_scheduler::devices::Cpu;
use rowband_scheduler::engine::Engine;
use rowband_scheduler::job::{Job, Options, Precision, Strategy};
use rowband_scheduler::report::{Error, Outcome, Status};
use rowband_scheduler::runtime::Timeouts;
use rowband_setup::config::DeviceConfig;
use rowband_setup::machine::Machine;
use std::io::Write;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

pub const PRECISIONS: [Precision; 4] =
    [Precision::Auto, Precision::Mixed, Precision::F32, Precision::F64];

/// Says, past the test harness's capture, that something is not tested. If the variable `unless` is
/// set, that is a failure instead.
pub fn skip(what: &str, unless: &str) {
    assert!(std::env::var_os(unless).is_none(), "{unless} is set, but there is {what}");
    writeln!(std::io::stderr(), "SKIPPED some tests: there is {what}").ok();
}

static VULKAN: LazyLock<Option<DeviceInfo>> = LazyLock::new(|| {
    let first = Machine::default().adapters().first().map(|adapter| adapter.info.clone());
    match &first {
        None => skip("no Vulkan driver", "ROWBAND_TEST_VULKAN"),
        Some(info) if info.tensor_tile.is_none() => {
            skip("no driver with cooperative matrices", "ROWBAND_TEST_TENSOR")
        }
        Some(_) => {}
    }
    first
});

/// What `vk0` is, if there is one.
pub fn vulkan() -> Option<&'static DeviceInfo> {
    VULKAN.as_ref()
}

pub fn open(devices: &[DeviceConfig]) -> Engine {
    Machine::default().engine(devices, Timeouts::default()).unwrap().0
}

/// A device whose lists first pass through a function.
pub struct Hooked<F>(Cpu, F);

impl<F: FnMut(&mut List)> Hooked<F> {
    /// The CPU, which planners take for the device of `info`.
    pub fn cpu(info: DeviceInfo, hook: F) -> Self {
        let mut cpu = Cpu::default();
        cpu.info = info;
        Self(cpu, hook)
    }
}

impl<F: FnMut(&mut List) + Send> Device for Hooked<F> {
    fn info(&self) -> DeviceInfo {
        self.0.info()
    }

    fn submit(&mut self, mut list: List) -> Result<(), DeviceError> {
        self.1(&mut list);
        self.0.submit(list)
    }

    fn wait(&mut self) -> Result<Timing, DeviceError> {
        self.0.wait()
    }

    fn since_compiling(&self) -> SinceCompiling {
        // As far as the watchdog knows, a hook is a compiler at work.
        Box::new(|| Duration::ZERO)
    }
}

/// One engine for most tests, so that shaders are compiled once: the CPU, and `vk0` four times.
pub static ENGINE: LazyLock<Engine> = LazyLock::new(|| {
    if compilers::FOLDER.is_some() {
        let idle = |info: DeviceInfo| {
            let is_card = info.id != "cpu";
            let compile = move |list: &mut List| {
                is_card.then(|| compilers::compile(list));
                list.commands.retain(|command| matches!(command, Allocate { .. } | Free(_)));
            };
            Box::new(Hooked::cpu(info, compile)) as Box<dyn Device>
        };
        let cards = std::iter::repeat_n(vulkan().unwrap().clone(), 4);
        let devices = [Cpu::default().info].into_iter().chain(cards).map(idle);
        return Engine::new(devices.collect(), Timeouts::default());
    }
    let ids = ["cpu", "vk0", "vk0", "vk0", "vk0"];
    let f64 = std::env::var_os("ROWBAND_TEST_NO_F64").is_none();
    let devices = ids.map(|id| DeviceConfig { f64, ..DeviceConfig::plain(id) });
    open(&devices[..if vulkan().is_some() { 5 } else { 1 }])
});

/// Options for those of the `teams`, such as `vk0,cpu`, that this machine has.
pub fn teams(teams: &[&str]) -> Vec<Options> {
    let options = |team: &&str| Options {
        devices: team.split(',').map(String::from).collect(),
        strategy: if team.contains(',') { Strategy::Sfr } else { Strategy::Auto },
        ..Options::default()
    };
    teams.iter().filter(|team| vulkan().is_some() || !team.contains("vk")).map(options).collect()
}

/// Each of those teams with each precision.
pub fn in_every_precision(teams: Vec<Options>) -> Vec<Options> {
    teams
        .iter()
        .flat_map(|team| PRECISIONS.map(|precision| Options { precision, ..team.clone() }))
        .collect()
}

pub fn solve(a: &Array, b: &Array, options: &Options) -> Result<Outcome, Error> {
    ENGINE.run(&Job::solve(a.clone(), b.clone(), options.clone()), &Arc::default())
}

pub fn status(result: &Result<Outcome, Error>) -> Status {
    result.as_ref().map_or_else(|error| error.status, |outcome| outcome.report.status)
}

pub fn matrix(height: usize, width: usize, mut entry: impl FnMut(usize, usize) -> f64) -> Array {
    Array::new(
        &[height, width],
        (0..height * width).map(|index| entry(index / width, index % width)).collect(),
    )
}

pub fn largest(values: impl IntoIterator<Item = f64>) -> f64 {
    values
        .into_iter()
        .map(f64::abs)
        .fold(0.0, |most, value| if value.is_nan() { f64::INFINITY } else { most.max(value) })
}

/// A real matrix with rows, then columns, divided by their largest entry, and those divisors.
pub fn equilibrated(a: &[f64], order: usize) -> (Vec<f64>, Vec<f64>, Vec<f64>) {
    let rows: Vec<_> = a.chunks(order).map(|row| largest(row.iter().copied())).collect();
    let columns: Vec<_> =
        (0..order).map(|j| largest((0..order).map(|i| a[i * order + j] / rows[i]))).collect();
    ((0..a.len()).map(|at| a[at] / rows[at / order] / columns[at % order]).collect(), rows, columns)
}

/// The backward error of a real system or batch, as a multiple of the bound that `ok` promises.
pub fn error_over_bound(a: &Array, b: &Array, x: &Array) -> f64 {
    assert_eq!(b.shape(), x.shape());
    let order = *a.shape().last().unwrap();
    let roundoff = if x.dtype() == Dtype::F32 { 2f64.powi(-24) } else { 2f64.powi(-53) };
    let (a, b, x) = (a.to_f64(), b.to_f64(), x.to_f64());
    let width = b.len() * order / a.len();
    let members = a.chunks(order * order).zip(b.chunks(order * width).zip(x.chunks(order * width)));
    let errors = members.flat_map(|(a, (b, x))| {
        let (scaled, rows, columns) = equilibrated(a, order);
        let matrix_norm =
            largest(scaled.chunks(order).map(|row| row.iter().map(|entry| entry.abs()).sum()));
        (0..width).map(move |side| {
            let residual = largest((0..order).map(|i| {
                // Each row is scaled by a power of two, so that products neither round nor overflow.
                let unit = 2f64.powi((-rows[i].log2().round() as i32).clamp(-1022, 1023));
                let (mut sum, mut lost) = (b[i * width + side] * unit, 0.0);
                for (entry, x) in
                    (0..order).map(|j| (-a[i * order + j] * unit, x[j * width + side]))
                {
                    let (product, next) = (entry * x, sum + entry * x);
                    lost += entry.mul_add(x, -product)
                        + (sum - (next - (next - sum)))
                        + (product - (next - sum));
                    sum = next;
                }
                (sum + lost) / (rows[i] * unit)
            }));
            let x_norm = largest((0..order).map(|j| x[j * width + side] * columns[j]));
            let b_norm = largest((0..order).map(|i| b[i * width + side] / rows[i]));
            if residual == 0.0 { 0.0 } else { residual / (matrix_norm * x_norm + b_norm) }
        })
    });
    largest(errors) / ((order as f64).sqrt().max(8.0) * roundoff)
}

/// Solves, and requires an `ok` answer that passes the independent check.
pub fn solve_well(a: &Array, b: &Array, options: &Options) -> Outcome {
    let outcome = solve(a, b, options)
        .unwrap_or_else(|error| panic!("{error} with {:?}, {options:?}", a.shape()));
    let ratio = error_over_bound(a, b, &outcome.arrays[0]);
    assert!(
        outcome.report.status == Status::Ok && ratio <= 1.0,
        "{ratio} of the bound: {:?}, {options:?}",
        outcome.report
    );
    outcome
}

/// The binary, to be run in `folder`, out of reach of the user's own daemon and settings.
pub fn rowband(folder: &Path) -> Command {
    let mut command = Command::new(
        std::env::var_os("ROWBAND_TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_rowband").into()),
    );
    command
        .current_dir(folder)
        .env("XDG_RUNTIME_DIR", folder)
        .env("XDG_STATE_HOME", folder)
        .env("ROWBAND_SYSTEM_SOCKET", folder.join("system.sock"))
        .env_remove("ROWBAND_SOCKET")
        .env_remove("ROWBAND_DEVICES");
    command
}

/// Runs a command with `--json`, and gives its exit code and report.
pub fn report_of(command: &mut Command) -> (i32, serde_json::Value) {
    let output = command.arg("--json").output().unwrap();
    let report = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("no report in {output:?}"));
    (output.status.code().unwrap(), report)
}
