//! How the devices or the workers that make a daemon's proofs stand.

use serde::{Deserialize, Serialize};
use sumac_groth16::Prover;

/// A daemon's own devices, or its farm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fleet {
    /// Whether the proofs are made by a farm.
    pub farm: bool,
    /// Whether a farm's broker works.
    pub broker_connected: Option<bool>,
    /// The jobs that wait for a device or a worker.
    pub queued: u64,
    /// The proofs that did not hold, and the commitments that were wrong.
    pub rejected: u64,
    /// The jobs that had to be done again, because a device failed or a worker fell silent.
    pub lost: u64,
    /// Each device, or each worker.
    pub workers: Vec<WorkerStatus>,
}

/// One of a daemon's own devices, or a worker with all of its.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerStatus {
    /// The name of the device or the worker.
    pub name: String,
    /// What the device or the worker is doing.
    pub state: WorkerState,
    /// What the worker says of its devices.
    #[serde(flatten)]
    pub usage: Usage,
    /// What the daemon has seen of the worker's jobs.
    #[serde(flatten)]
    pub tally: Tally,
}

/// What a worker is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerState {
    /// The worker has no job.
    Idle,
    /// The worker has at least one job.
    Proving,
    /// The worker sent a wrong proof or failed on a job, and gets no job for a while.
    Benched,
    /// The worker has not been heard from for the length of a lease.
    Silent,
}

/// A worker's devices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// The devices' names, with commas between them.
    pub device: String,
    /// The number of devices.
    pub devices: u32,
    /// How long the devices have computed, added up.
    pub busy_seconds: f64,
    /// The most memory that any one card has had in use.
    pub memory_bytes: Option<u64>,
    /// Which MSM a card uses and why, if another failed calibration.
    #[serde(default)]
    pub fallback: Option<String>,
}

impl Usage {
    pub(crate) fn of<'a>(provers: impl IntoIterator<Item = &'a Prover>) -> Self {
        let read = |prover: &Prover| (prover.device().to_string(), prover.usage());
        let (names, usages): (Vec<_>, Vec<_>) = provers.into_iter().map(read).unzip();
        Self {
            device: names.join(", "),
            devices: names.len() as u32,
            busy_seconds: usages.iter().map(|usage| usage.busy.as_secs_f64()).sum(),
            memory_bytes: usages.iter().filter_map(|usage| usage.memory_bytes).max(),
            fallback: names.iter().zip(&usages).find_map(|(name, usage)| {
                usage.fallback.as_ref().map(|fallback| format!("on {name} {fallback}"))
            }),
        }
    }
}

/// A worker's jobs, since the daemon started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// The number of jobs that the worker holds now.
    pub jobs: u64,
    /// The number of jobs that the worker has proved.
    pub proofs: u64,
    /// The number of requests in the proved jobs.
    pub operations: u64,
    /// The number of jobs for which the worker made a wrong proof or a wrong commitment.
    pub rejected: u64,
    /// The number of jobs that the worker failed on, or fell silent about.
    pub lost: u64,
}

impl Tally {
    pub(crate) fn prove(&mut self, operations: u64) {
        self.proofs += 1;
        self.operations += operations;
    }
}
