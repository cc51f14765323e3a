//! The machine, as Linux describes it.

use std::{
    fmt, fs,
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::Duration,
};

use anyhow::Result;
use serde::{Deserialize, Serialize};

/// The name that the emulator gives its card.
const EMULATOR: &str = "CUDA-on-CPU";

/// What a figure was measured on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hardware {
    /// The processor's model.
    pub cpu: String,
    /// The cores that the process may use.
    pub cores: usize,
    /// Whether the cores have AVX-512 IFMA, and the CPU prover may use it.
    pub ifma: bool,
    /// The size of the host's memory, if Linux reports it.
    pub memory_bytes: Option<u64>,
    /// The name of each CUDA card in use.
    pub gpus: Vec<String>,
    /// Whether the cards are emulated, so that their timings mean nothing.
    pub emulated: bool,
}

impl Hardware {
    pub(crate) fn detect(cuda: bool) -> Self {
        let cards = cuda.then(sumac_gpu_kernels::devices).and_then(Result::ok).unwrap_or_default();
        let gpus: Vec<_> = cards.into_iter().map(|card| card.name).collect();
        let flags = field("/proc/cpuinfo", "flags").unwrap_or_default();
        let portable = std::env::var("SUMAC_CPU_PORTABLE").is_ok_and(|value| value == "1");
        Self {
            cpu: field("/proc/cpuinfo", "model name")
                .unwrap_or_else(|| std::env::consts::ARCH.to_owned()),
            cores: thread::available_parallelism().map_or(1, usize::from),
            ifma: flags.contains("avx512ifma") && !portable,
            memory_bytes: bytes("/proc/meminfo", "MemTotal"),
            emulated: gpus.iter().any(|name| name == EMULATOR),
            gpus,
        }
    }
}

impl fmt::Display for Hardware {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = self.gpus.first() {
            let caveat = if self.emulated { " (emulated: its timings mean nothing)" } else { "" };
            write!(f, "{} × {name}{caveat} and ", self.gpus.len())?;
        }
        write!(f, "{} cores of {}", self.cores, self.cpu)
    }
}

/// Runs `work`, and returns its output with the most memory that the process was seen to hold.
pub(crate) fn peak_memory<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Option<u64>)> {
    const INTERVAL: Duration = Duration::from_millis(20);
    let resident = || bytes("/proc/self/status", "VmRSS");
    let (working, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        let sampler = scope.spawn(move || {
            let mut peak = resident();
            while finished.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                peak = peak.max(resident());
            }
            peak.max(resident())
        });
        let output = work();
        drop(working);
        Ok((output?, sampler.join().ok().flatten()))
    })
}

/// The type of the file system that holds `path`. On `tmpfs` a durable write costs nothing.
pub(crate) fn file_system(path: &Path) -> Option<String> {
    let (path, mounts) = (path.canonicalize().ok()?, fs::read_to_string("/proc/mounts").ok()?);
    let mounts = mounts.lines().filter_map(|line| {
        let mut columns = line.split(' ').skip(1);
        Some((columns.next()?, columns.next()?))
    });
    let around = mounts.filter(|(point, _)| path.starts_with(point));
    around.max_by_key(|(point, _)| point.len()).map(|(_, kind)| kind.to_owned())
}

/// The value of the first line `name: value`.
fn field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(file).ok()?;
    let mut pairs = text.lines().filter_map(|line| line.split_once(':'));
    pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim().to_owned())
}

fn bytes(file: &str, name: &str) -> Option<u64> {
    Some(field(file, name)?.strip_suffix(" kB")?.parse::<u64>().ok()? << 10)
}
