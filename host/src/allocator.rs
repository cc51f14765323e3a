//! Keeping the memory that a process holds close to the memory that it uses.

/// Makes the C library return each freed block of 1 MiB or more to the system.
///
/// By default glibc raises that threshold to the largest block that was ever freed, and keeps smaller
/// free blocks in the heap of the thread that allocated them. RocksDB replaces its large write buffers
/// at every seal, from whichever thread writes. So in time each of up to eight heaps a core would keep
/// a full set of them.
#[allow(unsafe_code)]
pub fn return_large_blocks() {
    #[cfg(target_env = "gnu")]
    for parameter in [libc::M_MMAP_THRESHOLD, libc::M_TRIM_THRESHOLD] {
        // SAFETY: `mallopt` takes two integers, and changes only the allocator's tuning, under its lock.
        unsafe { libc::mallopt(parameter, 1 << 20) };
    }
}
