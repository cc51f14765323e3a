//! Measuring the stages of a write that only one thread at a time can be in.

use std::{
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use rustix::time::{ClockId, clock_gettime};

/// The CPU time that requests have spent in each serial stage. No number of cores gets them through
/// faster than the longest stage allows.
#[derive(Clone, Copy, Debug)]
pub struct SerialTimes {
    /// The time under the ordering lock.
    pub ordering: Duration,
    /// The time spent hashing frames into the journal's chain.
    pub chaining: Duration,
    /// The time in the writer, with the kernel's work for it but without its wait for the disk.
    pub writing: Duration,
}

/// Adds up CPU time. Reading that clock is a system call, so it is read only between
/// [`Self::start`] and [`Self::stop`].
#[derive(Default)]
pub(crate) struct Stopwatch {
    running: AtomicBool,
    nanoseconds: AtomicU64,
}

impl Stopwatch {
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let started = self.running.load(Relaxed).then(thread_nanoseconds);
        let output = work();
        if let Some(started) = started {
            self.nanoseconds.fetch_add(thread_nanoseconds() - started, Relaxed);
        }
        output
    }

    pub fn start(&self) {
        self.nanoseconds.store(0, Relaxed);
        self.running.store(true, Relaxed);
    }

    pub fn stop(&self) -> Duration {
        self.running.store(false, Relaxed);
        Duration::from_nanos(self.nanoseconds.load(Relaxed))
    }
}

fn thread_nanoseconds() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
