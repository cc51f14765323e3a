//! How a daemon is asked to run.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use sumac_groth16::Device;
use sumac_protocol::witness::Witness;
use sumac_storage::{Key, Record};

/// A daemon's settings. None of them changes what a trace means.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where to listen. Port 0 picks a free one.
    pub listen: SocketAddr,
    /// One proving worker runs on each.
    pub devices: Vec<Device>,
    /// How long a request waits for its batch to fill.
    pub batch_deadline: Duration,
    /// An epoch is sealed once it has been open, with a request in it, for this long.
    pub epoch_interval: Duration,
    /// It is also sealed once it has this many requests.
    pub epoch_requests: u64,
    /// The most requests that may wait for a proof. The default is 64 of the largest batches for each
    /// device, and at least 1,000.
    pub max_backlog: Option<u64>,
    /// Start with proving paused.
    pub paused: bool,
    /// Witnesses to ask for cosignatures, each with the URL under which it has `add-checkpoint`.
    pub witnesses: Vec<(Witness, String)>,
    /// For tests: makes the store lie.
    pub filter: Option<Arc<dyn RecordFilter>>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 7370).into(),
            devices: vec![Device::cpu()],
            batch_deadline: Duration::from_secs(1),
            epoch_interval: Duration::from_secs(600),
            epoch_requests: 4_000_000,
            max_backlog: None,
            paused: false,
            witnesses: Vec::new(),
            filter: None,
        }
    }
}

/// Stands between the store and the rest of the daemon, to show that no lie gets past an audit.
pub trait RecordFilter: Send + Sync {
    /// What a request is told is under `key`.
    fn read(&self, _key: &Key, record: Option<Record>) -> Option<Record> {
        record
    }

    /// What an audit is told is under `key`.
    fn audit(&self, _key: &Key, record: Record) -> Vec<Record> {
        vec![record]
    }
}
