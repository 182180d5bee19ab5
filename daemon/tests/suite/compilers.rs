//! For `.ci/compilers`, where `vk0` can compile but runs nothing. Each shader that a test would have
//! run is compiled, and filed with the driver's figures.

use rowband_core::internal::kernel::Define;
use rowband_core::internal::list::{Command, List};
use rowband_setup::machine::Machine;
use rowband_vulkan::Compiler;
use serde_json::json;
use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};

/// Where the shaders are filed, if that is what this run is for.
pub static FOLDER: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::env::var_os("ROWBAND_TEST_SHADERS").map(PathBuf::from));

static HAS_F64: LazyLock<bool> = LazyLock::new(|| Machine::default().adapters()[0].info.has_f64);

static COMPILER: LazyLock<Compiler> = LazyLock::new(|| {
    let adapter = Machine::default().adapters()[0].clone();
    let info = &adapter.info;
    let features = json!({
        "f64": info.has_f64,
        "tiles": info.tensor_tile.is_some(),
        "integer_tiles": info.integer_depth.is_some(),
    });
    std::fs::write(FOLDER.as_ref().unwrap().join("features"), features.to_string()).unwrap();
    adapter.compiler(rowband_setup::cache::folder().as_deref()).unwrap()
});

/// If that is what this run is for, does `work` for its shaders alone, and says so.
pub fn only_compiles<T>(work: impl FnOnce() -> T) -> bool {
    FOLDER.as_ref().inspect(|_| drop(catch_unwind(AssertUnwindSafe(work)))).is_some()
}

pub fn compile(list: &List) {
    static SEEN: LazyLock<Mutex<HashSet<String>>> = LazyLock::new(Mutex::default);
    for command in &list.commands {
        let Command::Dispatch(kernel) = command else { continue };
        let launch = COMPILER.gpu.launch(&**kernel);
        let needs_f64 = launch.defines.iter().any(|it| matches!(it, ("DOUBLE", Define::Number(1))));
        if needs_f64 && !*HAS_F64 {
            continue;
        }
        let variant = format!("{} {:?}", kernel.name(), launch.defines);
        let mut seen = SEEN.lock().unwrap();
        if !seen.insert(variant) {
            continue;
        }
        let file = FOLDER.as_ref().unwrap().join(format!("{}-{}", kernel.name(), seen.len()));
        drop(seen);
        std::fs::write(file.with_extension("comp"), launch.to_string()).unwrap();
        let result = COMPILER.examine(kernel.name(), launch.to_string());
        let record = result.map_or_else(
            |error| json!({"error": error.to_string()}),
            |(time, figures)| {
                let figures = BTreeMap::from_iter(figures);
                let shared_memory = COMPILER.gpu.shared_memory;
                json!({"seconds": time.as_secs_f64(), "figures": figures, "shared_memory": shared_memory})
            },
        );
        std::fs::write(file.with_extension("json"), record.to_string()).unwrap();
    }
}
