//! What a token service's companion reports, for the status and the metrics to show.

use serde::{Deserialize, Serialize};

/// The status of a token service's settler.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct SettlerStatus {
    /// Whether its last round failed, or it has no node. The cause may name the node, so it goes to
    /// the log alone.
    pub failing: bool,
    /// What the settler last read from the chain, if anything.
    pub chain: Option<Settlement>,
}

/// How far a token service and its bridge are apart, in the newest block that the settler has read.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Settlement {
    /// The time of the newest block that the settler has read, in seconds since 1970.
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
