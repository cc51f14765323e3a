//! How a daemon stands, as `/status` shows it. It says nothing of any request's contents.

use serde::{Deserialize, Serialize};
use sumac_protocol::{encoding::Element, keys::Protocol};

use crate::provers::status::Fleet;

/// The status of a daemon.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Status {
    /// The daemon's version.
    pub version: String,
    /// How long the daemon has run.
    pub uptime_seconds: f64,
    /// The status of each of the daemon's services.
    pub services: Vec<ServiceStatus>,
    /// The devices or workers that make the services' proofs.
    #[serde(flatten)]
    pub fleet: Fleet,
}

/// The status of one service.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServiceStatus {
    /// The service's name.
    pub name: String,
    /// The path that the service's `/v1` is under.
    pub base: String,
    /// The service's id.
    pub service: Element,
    /// The name of the service's app.
    pub app: String,
    /// The service's protocol, 1 or 2.
    #[serde(default)]
    pub protocol: Protocol,
    /// How far the service has come.
    #[serde(flatten)]
    pub now: Sample,
    /// Under protocol 2, every request up to this one is in a batch that has had a commitment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub committed: Option<u64>,
    /// How many commitments have turned out to be wrong since the daemon started. Each voids an attempt.
    #[serde(default)]
    pub wrong_commitments: u64,
    /// The latest epoch that has had a wrong commitment, until that epoch is closed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub proving_again: Option<u64>,
    /// The number of epochs that are sealed.
    pub epochs_sealed: u64,
    /// The number of epochs that are closed.
    pub epochs_closed: u64,
    /// Why the service has stopped taking requests, if it has.
    pub halted: Option<String>,
    /// A message that is present while the store cannot be written.
    pub storage_failure: Option<String>,
    /// How far the latest scrub of its store has come.
    pub scrub: sumac_storage::Scrubbed,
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
    /// The free room on the disk of the service's folder.
    pub disk_free_bytes: Option<u64>,
    /// The size of the disk of the service's folder.
    pub disk_bytes: Option<u64>,
    /// The members that the service's companion adds.
    #[serde(flatten)]
    pub companion: serde_json::Map<String, serde_json::Value>,
    /// The gauges that the service's companion adds to the metrics.
    #[serde(skip)]
    pub gauges: Vec<(&'static str, &'static str, f64)>,
    /// One sample a second, from the last five minutes, if they were asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Sample>,
}

/// How far a service had come at one moment.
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
