//! Which GPUs the environment leaves to this process. A batch system hands out cards through the
//! variables of each maker's own runtime, which Vulkan drivers do not read.

use rowband_vulkan::{AMD, Adapter, INTEL, NVIDIA};

/// What a maker's runtime knows a card by.
#[derive(Clone, PartialEq)]
pub(crate) struct Card {
    vendor: u32,
    is_integrated: bool,
    bus: Option<(u32, u32)>,
    /// The name that may follow `GPU-` in a list.
    serial: String,
}

impl From<&Adapter> for Card {
    fn from(adapter: &Adapter) -> Self {
        let Adapter { vendor, is_integrated, bus, .. } = *adapter;
        let serial = match (vendor, bus) {
            (AMD, Some((domain, bus))) => {
                let file = format!("/sys/bus/pci/devices/{domain:04x}:{bus:02x}:00.0/unique_id");
                std::fs::read_to_string(file).unwrap_or_default().trim().into()
            }
            _ => adapter.uuid.clone(),
        };
        Self { vendor, is_integrated, bus, serial }
    }
}

/// Why `card`, one of `all`, is not for this process, if it is not.
pub(crate) fn withheld(
    card: &Card,
    all: &[Card],
    variable: impl Fn(&str) -> Option<String>,
) -> Option<String> {
    // Each stage narrows and renumbers what the one before left, by the first of its variables that is set.
    let stages: &[&[&str]] = match card.vendor {
        NVIDIA => &[&["CUDA_VISIBLE_DEVICES"]],
        AMD => &[
            &["ROCR_VISIBLE_DEVICES"],
            &["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL"],
        ],
        INTEL => &[&["ZE_AFFINITY_MASK"]],
        _ => &[],
    };
    let first_set =
        |names: &&[&'static str]| names.iter().find_map(|&it| Some((it, variable(it)?)));
    let settings = Vec::from_iter(stages.iter().filter_map(first_set));
    if settings.is_empty() {
        let [job, job_gpus, step_gpus] =
            ["SLURM_JOB_ID", "SLURM_JOB_GPUS", "SLURM_STEP_GPUS"].map(|it| variable(it).is_some());
        return (job && !job_gpus && !step_gpus).then(|| "Slurm gave this job no GPU".into());
    }

    let mut left = Vec::from_iter(all.iter().filter(|other| other.vendor == card.vendor));
    // Level Zero counts integrated GPUs last. A card that two drivers offer counts once.
    left.sort_by_key(|it| (it.vendor == INTEL && it.is_integrated, it.bus));
    left.dedup_by(|a, b| a.is_same(b));
    settings.into_iter().find_map(|(name, list)| {
        left = if card.vendor == INTEL { masked(&list, &left) } else { listed(&list, &left) };
        left.iter().all(|other| !other.is_same(card)).then(|| format!("{name} withholds it"))
    })
}

impl Card {
    fn is_same(&self, other: &Self) -> bool {
        self == other || self.bus.is_some() && self.bus == other.bus
    }
}

/// The cards of a list such as `2,0` or `GPU-1f3a`, in its order. It ends at the first entry that does
/// not name exactly one, such as -1 or a part of a GPU, which Vulkan cannot keep to.
fn listed<'a>(list: &str, cards: &[&'a Card]) -> Vec<&'a Card> {
    let named = |entry: &str| match entry.trim().to_lowercase().strip_prefix("gpu-") {
        Some(start) => {
            let mut matches = cards.iter().filter(|card| card.serial.starts_with(start));
            matches.next().filter(|_| !start.is_empty() && matches.next().is_none())
        }
        None => cards.get(entry.trim().parse::<usize>().ok()?),
    };
    list.split(',').map_while(named).copied().collect()
}

/// Those of a mask such as `0,1.0`, where a dot leads to a tile of a card. An empty one hides none.
fn masked<'a>(mask: &str, cards: &[&'a Card]) -> Vec<&'a Card> {
    if mask.is_empty() {
        return cards.to_vec();
    }
    let named = |entry: &str| cards.get(entry.split('.').next()?.trim().parse::<usize>().ok()?);
    mask.split(',').filter_map(named).copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_makers_variables_are_read_as_its_runtime_reads_them() {
        // The first card is integrated, and two drivers offer the second.
        let cards = [(0, "1f3a"), (5, "1f4b"), (5, "1f4b"), (9, "77")];
        for (vendor, environment, buses) in [
            (NVIDIA, "", "059"),
            (NVIDIA, "CUDA_VISIBLE_DEVICES=2,0", "09"),
            (NVIDIA, "CUDA_VISIBLE_DEVICES=", ""),
            (NVIDIA, "CUDA_VISIBLE_DEVICES=0,-1,1", "0"),
            (NVIDIA, "CUDA_VISIBLE_DEVICES=0,3,1", "0"),
            (NVIDIA, "CUDA_VISIBLE_DEVICES=GPU-1F4,GPU-7", "59"),
            (NVIDIA, "CUDA_VISIBLE_DEVICES=GPU-1f,2", ""),
            (NVIDIA, "CUDA_VISIBLE_DEVICES=MIG-1f3a", ""),
            (NVIDIA, "HIP_VISIBLE_DEVICES=1", "059"),
            (AMD, "ROCR_VISIBLE_DEVICES=GPU-77,0", "09"),
            (AMD, "ROCR_VISIBLE_DEVICES=2,1 HIP_VISIBLE_DEVICES=0", "9"),
            (AMD, "CUDA_VISIBLE_DEVICES=1", "5"),
            (AMD, "CUDA_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=2", "9"),
            (AMD, "GPU_DEVICE_ORDINAL=0", "0"),
            (INTEL, "ZE_AFFINITY_MASK=0", "5"),
            (INTEL, "ZE_AFFINITY_MASK=7,1.0,2", "09"),
            (INTEL, "ZE_AFFINITY_MASK=", "059"),
            (INTEL, "SLURM_JOB_ID=1 CUDA_VISIBLE_DEVICES=0", ""),
            (NVIDIA, "SLURM_JOB_ID=1 SLURM_STEP_GPUS=0", "059"),
        ] {
            let all = cards.map(|(bus, serial)| Card {
                vendor,
                is_integrated: bus == 0,
                bus: Some((0, bus)),
                serial: serial.into(),
            });
            let variable = |name: &str| {
                let mut settings = environment.split(' ').filter_map(|it| it.split_once('='));
                settings.find(|setting| setting.0 == name).map(|setting| setting.1.into())
            };
            let visible =
                [0, 2, 3].into_iter().filter(|&at| withheld(&all[at], &all, variable).is_none());
            let found: String = visible.map(|at| cards[at].0.to_string()).collect();
            assert_eq!(found, buses, "{environment}");
        }
    }
}
