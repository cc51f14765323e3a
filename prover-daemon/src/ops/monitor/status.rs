//! How a daemon stands, as `/status` shows it. It says nothing of any request's contents.

use serde::{Deserialize, Serialize};
use sumac_groth16::Prover;
use sumac_protocol::encoding::Element;

/// A daemon.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// Its version.
    pub version: String,
    /// How long it has run.
    pub uptime_seconds: f64,
    /// Its services.
    pub services: Vec<ServiceStatus>,
    /// What proves for them.
    #[serde(flatten)]
    pub fleet: Fleet,
}

/// A service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServiceStatus {
    /// Its name.
    pub name: String,
    /// The path that its `/v1` is under.
    pub base: String,
    /// Its id.
    pub service: Element,
    /// Its app.
    pub app: String,
    /// How far it has come.
    #[serde(flatten)]
    pub now: Sample,
    /// The number of epochs that are sealed.
    pub epochs_sealed: u64,
    /// The number of them that are closed.
    pub epochs_closed: u64,
    /// Why it has stopped taking requests, if it has.
    pub halted: Option<String>,
    /// That its store cannot be written just now, if so.
    pub storage_failure: Option<String>,
    /// How far the latest scrub of its store has come.
    pub scrub: crate::Scrubbed,
    /// Every request up to this one is in its archive, and no longer in its store.
    #[serde(default)]
    pub pruned: u64,
    /// Whether its latest attempt to prune has failed. The log says why.
    #[serde(default)]
    pub pruning_fails: bool,
    /// How often, since the daemon started, its archive could not show a pruned request.
    #[serde(default)]
    pub archive_misses: u64,
    /// Whether proving is paused.
    pub paused: bool,
    /// The room on its folder's disk.
    pub disk_free_bytes: Option<u64>,
    /// The size of that disk.
    pub disk_bytes: Option<u64>,
    /// Its settler, if it is a token with a bridge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub settler: Option<SettlerStatus>,
    /// One sample a second, from the last five minutes, if they were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Sample>,
}

/// A token service's settler.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SettlerStatus {
    /// Whether its last round failed, or it has no node. The cause may name the node, so it goes to
    /// the log alone.
    pub failing: bool,
    /// What it last read from the chain, if anything.
    pub chain: Option<Settlement>,
}

/// How far a token service and its bridge are apart, in the newest block that the settler has read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settlement {
    /// That block's time, in seconds since 1970.
    pub block_timestamp: u64,
    /// The epochs that are closed and not settled.
    pub unsettled_epochs: u64,
    /// The deposits and exits that are queued, finalised or not, and have not run.
    pub waiting_entries: u64,
    /// The share of the bridge's timeout that has passed. Above 1, anyone may settle.
    pub timeout_used: f64,
    /// What the settler's key has to pay for gas.
    pub balance_ether: f64,
}

/// A service at one moment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// The daemon's uptime, in seconds.
    pub at: f64,
    /// Every request up to this one is durable.
    pub executed: u64,
    /// Every request up to this one is proven.
    pub proven: u64,
    /// Every request up to this one is final.
    #[serde(rename = "final")]
    pub finalised: u64,
    /// The age of the oldest receipt that has no proof, or 0.
    pub unproved_age_seconds: f64,
    /// The age of the oldest receipt that is not final, or 0.
    pub unfinal_age_seconds: f64,
}

/// A daemon's own devices, or its farm.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fleet {
    /// Whether it is a farm.
    pub farm: bool,
    /// Whether a farm's broker works.
    pub broker_connected: Option<bool>,
    /// The jobs that wait for a device or a worker.
    pub queued: u64,
    /// The proofs that did not hold.
    pub rejected: u64,
    /// The jobs that had to be done again, because a device failed or a worker fell silent.
    pub lost: u64,
    /// Each device, or each worker.
    pub workers: Vec<WorkerStatus>,
}

/// One of a daemon's own devices, or a worker with all of its.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WorkerStatus {
    /// Its name.
    pub name: String,
    /// What it is doing.
    pub state: WorkerState,
    /// What it says of its devices.
    #[serde(flatten)]
    pub usage: Usage,
    /// What the daemon has seen of it.
    #[serde(flatten)]
    pub tally: Tally,
}

/// What a worker is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerState {
    /// It has no job.
    Idle,
    /// It has one or more.
    Proving,
    /// It sent a wrong proof or failed on a job, and gets no job for a while.
    Benched,
    /// It has not been heard from for a lease's time.
    Silent,
}

/// A worker's devices.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    /// What they are.
    pub device: String,
    /// How many they are.
    pub devices: u32,
    /// How long they have computed, added up.
    pub busy_seconds: f64,
    /// The most memory that any card of them has had in use.
    pub memory_bytes: Option<u64>,
    /// Which MSM a card uses and why, if another failed calibration.
    #[serde(default)]
    pub fallback: Option<String>,
}

impl Usage {
    pub(crate) fn of<'a>(provers: impl IntoIterator<Item = &'a Prover>) -> Self {
        let provers: Vec<_> = provers.into_iter().collect();
        let names: Vec<_> = provers.iter().map(|prover| prover.device().to_string()).collect();
        Self {
            device: names.join(", "),
            devices: provers.len() as u32,
            busy_seconds: provers.iter().map(|prover| prover.busy().as_secs_f64()).sum(),
            memory_bytes: provers.iter().filter_map(|prover| prover.memory_bytes()).max(),
            fallback: provers.iter().find_map(|prover| {
                prover.fallback().map(|fallback| format!("on {} {fallback}", prover.device()))
            }),
        }
    }
}

/// A worker's jobs, since the daemon started.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Those that it holds now.
    pub jobs: u64,
    /// Those that it has proved.
    pub proofs: u64,
    /// The requests in them.
    pub operations: u64,
    /// Those for which it made a wrong proof.
    pub rejected: u64,
    /// Those that it failed on, or fell silent about.
    pub lost: u64,
}

impl Tally {
    pub(crate) fn prove(&mut self, operations: u64) {
        self.proofs += 1;
        self.operations += operations;
    }
}
