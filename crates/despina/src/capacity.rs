//! How much memory this process may use.

use std::fs;
use std::path::Path;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// The machine's memory or the cgroup's limit, whichever is less. None if neither can be read.
pub(crate) fn memory() -> Option<u64> {
    let system = System::new_with_specifics(
        RefreshKind::nothing().with_memory(MemoryRefreshKind::nothing().with_ram()),
    );
    let machine = Some(system.total_memory()).filter(|&bytes| bytes > 0);
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    machine.into_iter().chain(cgroup_limit(&membership, Path::new("/sys/fs/cgroup"))).min()
}

/// The least limit of the process's own group and those above it. `sysinfo` reads only the top one,
/// which misses a systemd unit's and that of a container in the host's namespace.
fn cgroup_limit(membership: &str, root: &Path) -> Option<u64> {
    let limit_of = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (top, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => {
                (root.join(controllers), "memory.limit_in_bytes")
            }
            _ => return None,
        };
        let read = |group| fs::read_to_string(top.join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(read).min()
    };
    membership.lines().filter_map(limit_of).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_limit_on_the_way_to_the_top_counts() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("pods/memory.max", "700\n"),
            ("pods/a/memory.max", "max\n"),
            ("pods/b/memory.max", "500\n"),
            ("memory/memory.limit_in_bytes", "300\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, limit).unwrap();
        }
        for (membership, limit) in [
            ("0::/pods/a\n", Some(700)),
            ("0::/pods/b\n", Some(500)),
            ("0::/\n", None),
            // Under version 1, a container sees its own group at the top.
            ("5:cpu:/pods/b\n4:memory:/docker/1234\n0::/\n", Some(300)),
        ] {
            assert_eq!(cgroup_limit(membership, root.path()), limit, "{membership}");
        }
    }
}
