//! How much memory this process may use.

use procfs::process::{MountInfo, Process};
use procfs::{ProcessCGroup, ProcessCGroups};
use std::path::Path;
use std::sync::LazyLock;

/// The machine's memory, or the share of it that a container or a service is held to.
pub fn usable_memory() -> usize {
    static MEMORY: LazyLock<usize> = LazyLock::new(|| {
        let machine = rustix::system::sysinfo();
        let limit = Process::myself().ok().and_then(|process| {
            let groups = process.cgroups().ok()?;
            process.mountinfo().ok()?.iter().filter_map(|mount| cgroup_limit(mount, &groups)).min()
        });
        (machine.totalram as usize * machine.mem_unit as usize).min(limit.unwrap_or(usize::MAX))
    });
    *MEMORY
}

/// The least limit on our cgroup and those above it, if `mount` shows any.
fn cgroup_limit(mount: &MountInfo, groups: &ProcessCGroups) -> Option<usize> {
    let (file, is_ours): (_, fn(&&ProcessCGroup) -> bool) = match &*mount.fs_type {
        "cgroup2" => ("memory.max", |group| group.hierarchy == 0),
        "cgroup" => ("memory.limit_in_bytes", |group| group.controllers.contains(&"memory".into())),
        _ => return None,
    };
    let group = Path::new(&groups.0.iter().find(is_ours)?.pathname);
    let read = |group: &Path| {
        std::fs::read_to_string(mount.mount_point.join(group).join(file)).ok()?.trim().parse().ok()
    };
    group.strip_prefix(&mount.root).ok()?.ancestors().filter_map(read).min()
}

#[cfg(test)]
mod tests {
    use super::*;
    use procfs::FromBufRead;

    #[test]
    fn the_least_limit_from_a_service_up_to_the_root_counts() {
        let groups = b"4:cpu,memory:/box/slice/service\n0::/slice/service\n";
        let groups = ProcessCGroups::from_buf_read(&groups[..]).unwrap();
        for (kind, root, file) in
            [("cgroup2", "/", "memory.max"), ("cgroup", "/box", "memory.limit_in_bytes")]
        {
            let folder = tempfile::tempdir().unwrap();
            std::fs::create_dir_all(folder.path().join("slice/service")).unwrap();
            let line = format!("1 0 0:1 {root} {} rw - {kind} none rw", folder.path().display());
            let mount = MountInfo::from_line(&line).unwrap();
            for (group, limit, least) in [
                ("slice", "max\n", None),
                ("", "900\n", Some(900)),
                ("slice/service", "700\n", Some(700)),
                ("slice", "500\n", Some(500)),
            ] {
                std::fs::write(folder.path().join(group).join(file), limit).unwrap();
                assert_eq!(cgroup_limit(&mount, &groups), least, "{kind}: {group}");
            }
        }
    }
}
