//! Timing work, and waiting for it.

use std::{
    thread::ScopedJoinHandle,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

/// The output of `work`, and the seconds that it took.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed().as_secs_f64()))
}

/// Waits for `thread`, and returns its result. A panic is an error too.
pub fn joined<T>(thread: ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    thread.join().map_err(|_| anyhow!("a thread of the benchmark panicked"))?
}

/// The seconds that all of this process's threads have run, in the kernel too.
pub fn process_cpu() -> f64 {
    cpu(ClockId::ProcessCPUTime)
}

/// The seconds that this thread has run, in the kernel too.
pub fn thread_cpu() -> f64 {
    cpu(ClockId::ThreadCPUTime)
}

fn cpu(clock: ClockId) -> f64 {
    Duration::try_from(clock_gettime(clock)).expect("no CPU time is negative").as_secs_f64()
}

/// Runs `work` five times, or fewer once ten seconds have gone. Returns the last output, and the
/// seconds of the fastest run.
pub fn fastest<T>(mut work: impl FnMut() -> Result<T>) -> Result<(T, f64)> {
    const RUNS: usize = 5;
    const TIMEOUT: Duration = Duration::from_secs(10);
    let started = Instant::now();
    let mut best = timed(&mut work)?;
    for _ in (1..RUNS).take_while(|_| started.elapsed() < TIMEOUT) {
        let (output, seconds) = timed(&mut work)?;
        best = (output, seconds.min(best.1));
    }
    Ok(best)
}

/// Percentiles of a latency, in seconds, by nearest rank.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

impl Percentiles {
    /// The percentiles of `samples`, or zeros if there is no sample.
    pub fn of(samples: impl IntoIterator<Item = Duration>) -> Self {
        let mut samples: Vec<_> = samples.into_iter().collect();
        samples.sort_unstable();
        let [p50, p90, p99, max] = [50, 90, 99, 100].map(|percent| {
            let rank = (samples.len() * percent).div_ceil(100);
            rank.checked_sub(1).map_or(0.0, |index| samples[index].as_secs_f64())
        });
        Self { p50, p90, p99, max }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_the_sample_at_its_rank() {
        let of = |count: u64| Percentiles::of((1..=count).rev().map(Duration::from_secs));
        assert_eq!(of(200), Percentiles { p50: 100.0, p90: 180.0, p99: 198.0, max: 200.0 });
        assert_eq!(of(3), Percentiles { p50: 2.0, p90: 3.0, p99: 3.0, max: 3.0 });
        assert_eq!(of(0).max, 0.0);
    }
}
