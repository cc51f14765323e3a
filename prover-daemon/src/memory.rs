//! How much memory the process may use, and the shares of it that the defaults give out.
//!
//! The witnesses get a quarter, and so do protocol 2's updates of the tree. The other half is left to
//! the proving keys, the provers and the stores.

use std::{fs, path::Path};

/// The witnesses that the threads hold take at most this fraction of the memory.
pub(crate) const WITNESS_DIVISOR: u64 = 4;

/// The updates of the tree that are being planned take at most this fraction of the memory.
pub(crate) const PLANNING_DIVISOR: u64 = 4;

/// The host's memory, or the lowest limit of this process's control groups if that is less. A container
/// and a systemd unit both set such limits.
pub(crate) fn memory_bytes() -> Option<u64> {
    memory_bytes_under(Path::new("/"))
}

fn memory_bytes_under(root: &Path) -> Option<u64> {
    let read = |file: &Path| fs::read_to_string(root.join(file)).unwrap_or_default();
    let number = |file: &Path, label| {
        read(file).strip_prefix(label)?.split_whitespace().next()?.parse::<u64>().ok()
    };
    let host = number("proc/meminfo".as_ref(), "MemTotal:").map(|kibibytes| kibibytes << 10);
    let (groups, mut limits) = (read("proc/self/cgroup".as_ref()), vec![host]);
    // Version 2 of control groups, and then version 1.
    for (controller, file) in [("", "memory.max"), ("memory", "memory.limit_in_bytes")] {
        let label = format!(":{controller}:/");
        let own = groups.lines().find_map(|line| line.split_once(&label));
        // A container may see only its own group, at the top, and under the host's name for it.
        for group in Path::new(own.map_or("", |(_, path)| path)).ancestors() {
            let folder = Path::new("sys/fs/cgroup").join(controller).join(group);
            limits.push(number(&folder.join(file), ""));
        }
    }
    limits.into_iter().flatten().min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_the_host_and_of_the_groups_above_the_process_applies() {
        let root = tempfile::tempdir().unwrap();
        assert_eq!(memory_bytes_under(root.path()), None);
        // A file that is added, its text, and the memory from then on.
        let steps = [
            ("proc/meminfo", "MemTotal:       9 kB\nMemFree: 1 kB\n", 9216),
            ("sys/fs/cgroup/memory.max", "8000\n", 8000),
            ("sys/fs/cgroup/system.slice/memory.max", "7000\n", 8000),
            ("proc/self/cgroup", "4:memory:/docker/1\n0::/system.slice/sumac.service\n", 7000),
            ("sys/fs/cgroup/system.slice/sumac.service/memory.max", "max\n", 7000),
            ("sys/fs/cgroup/system.slice/other.service/memory.max", "1\n", 7000),
            ("sys/fs/cgroup/memory/memory.limit_in_bytes", "6000\n", 6000),
            ("sys/fs/cgroup/memory/docker/1/memory.limit_in_bytes", "5000\n", 5000),
        ];
        for (file, text, bytes) in steps {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
            assert_eq!(memory_bytes_under(root.path()), Some(bytes), "{file}");
        }
        assert!(memory_bytes().is_some_and(|bytes| bytes > 128 << 20));
    }
}
