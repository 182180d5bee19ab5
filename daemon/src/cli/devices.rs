//! `rowband devices`.

use super::output::Console;
use rowband_core::internal::device::DeviceInfo;
use rowband_core::internal::text::size_text;
use rowband_scheduler::report::{Error, Status};
use rowband_setup::machine::{self, Machine};
use rowband_vulkan::{LoadError, NVIDIA};
use serde_json::{Value, json};

pub fn run(console: &Console) -> Result<Status, Error> {
    let Survey { entries, advice, text } = Survey::of(&Machine::default(), true);
    console.print(&json!({"status": Status::Ok, "devices": entries, "advice": advice}), text)
}

/// The devices, and what to do about missing ones.
pub struct Survey {
    pub entries: Vec<Value>,
    pub advice: Vec<String>,
    /// Both, for people.
    pub text: String,
}

impl Survey {
    /// A UUID tells one card from all others, so a report that will be shared leaves it out.
    pub fn of(machine: &Machine, has_uuids: bool) -> Self {
        let mut entries = Vec::new();
        let mut text = String::new();
        for adapter in machine.adapters() {
            let passed_over = machine.passed_over(adapter);
            let mut entry = describe(&adapter.info, &mut text);
            text += &format!("     {}", adapter.driver);
            if has_uuids {
                text += &format!(", UUID {}", adapter.uuid);
                entry["uuid"] = json!(adapter.uuid);
            }
            text += "\n";
            match (&adapter.problem, &passed_over) {
                (Some(problem), _) => {
                    text += &format!("     unusable: {problem}; a newer driver may help\n")
                }
                (None, Some(why)) => text += &format!("     used only if named, since {why}\n"),
                (None, None) => {}
            }
            if !adapter.info.has_f64 {
                text += "     no f64 here: it makes f32 factors, and the CPU does the f64 work\n";
            }
            entry["subgroup"] = json!(adapter.gpu().subgroup);
            entry["shared_memory_bytes"] = json!(adapter.gpu().shared_memory);
            entry["driver"] = json!(adapter.driver);
            entry["usable"] = json!(adapter.problem.is_none());
            entry["auto"] = json!(passed_over.is_none());
            entry["reason"] = json!(passed_over);
            entries.push(entry);
        }
        entries.push(describe(&machine::cpu().info, &mut text));
        let advice = advice(machine);
        text.extend(advice.iter().map(|line| format!("{line}\n")));
        Self { entries, advice, text }
    }
}

fn describe(info: &DeviceInfo, text: &mut String) -> Value {
    let features =
        [(info.has_f64, ", f64"), (info.tensor_tile.is_some(), ", cooperative matrices")];
    let features: String =
        features.iter().filter(|feature| feature.0).map(|feature| feature.1).collect();
    *text += &format!("{:<4} {}: {}{features}\n", info.id, info.name, size_text(info.memory));
    json!({
        "id": info.id, "name": info.name, "kind": info.kind, "memory_bytes": info.memory,
        "f64": info.has_f64, "tensor": info.tensor_tile.is_some(), "usable": true, "auto": true,
    })
}

/// The usual reasons why a GPU does not show, each with its fix.
fn advice(machine: &Machine) -> Vec<String> {
    let mut advice: Vec<_> = machine
        .load_error()
        .into_iter()
        .map(|error| match error {
            LoadError::NoLoader(_) => format!(
                "{error}: install it (libvulkan1 on Debian and Ubuntu, vulkan-loader on Fedora)"
            ),
            LoadError::NoDriver(_) => {
                format!("{error}: install your GPU's (mesa-vulkan-drivers for AMD and Intel)")
            }
        })
        .collect();
    let has_nvidia = machine.adapters().iter().any(|adapter| adapter.vendor == NVIDIA);
    if std::fs::exists("/dev/nvidiactl").unwrap_or(false) && !has_nvidia {
        advice.push(
            "an NVIDIA GPU is present, but Vulkan does not list it: in a container, set \
             NVIDIA_DRIVER_CAPABILITIES=all, or point VK_DRIVER_FILES at nvidia_icd.json"
                .into(),
        );
    }
    let nodes =
        std::fs::read_dir("/dev/dri").into_iter().flatten().flatten().map(|entry| entry.path());
    for node in nodes
        .filter(|node| node.to_string_lossy().contains("renderD"))
        .chain(["/dev/nvidiactl".into()])
    {
        if rustix::fs::access(&node, rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK)
            == Err(rustix::io::Errno::ACCESS)
        {
            advice.push(format!(
                "no permission on {}: join its group (usually render or video), and log in again",
                node.display()
            ));
        }
    }
    advice
}
