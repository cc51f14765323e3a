//! What a daemon and its workers send each other. All but a [`Task`] is JSON.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use sumac_protocol::{
    encoding::{Element, Hash, Transcript},
    keys::KeySet,
    proof::Commitment,
    service::Mode,
    trace::Attestation,
};

use super::WorkerError;
use crate::provers::{job::Queue, status::Usage};

/// The version of these messages, and of a task's encoding.
const VERSION: u32 = 2;

/// Fails unless a daemon's messages have this build's version.
pub(super) fn require_version(daemons: u32) -> Result<(), WorkerError> {
    if daemons == VERSION {
        return Ok(());
    }
    Err(WorkerError::Unfit(format!(
        "the daemon's farm has version {daemons}, and this build has {VERSION}: run the same release \
         on both"
    )))
}

/// The part of an [`Offer`] that every version has.
#[derive(Deserialize)]
pub(super) struct Versioned {
    pub version: u32,
}

/// All that a worker needs before it takes a job.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Offer {
    pub version: u32,
    /// The name of the daemon's stream.
    pub queue: String,
    pub lease_ms: u64,
    pub keys: Vec<KeySet>,
}

impl Offer {
    pub fn new(service: Element, lease: Duration, keys: Vec<KeySet>) -> Self {
        let id = service.to_string();
        let queue = format!("sumac-{}", &id[id.len() - 16..]);
        Self { version: VERSION, queue, lease_ms: lease.as_millis() as u64, keys }
    }

    pub fn lease(&self) -> Duration {
        Duration::from_millis(self.lease_ms)
    }

    /// What a daemon answers to a heartbeat. A worker that finds it changed starts over.
    pub fn digest(&self) -> Hash {
        let head = Transcript::new("sumac/offer").number(self.version.into()).bytes(&self.queue);
        head.number(self.lease_ms).list(&self.keys, |head, set| set.hash_into(head)).finish()
    }
}

/// One proof's input, as it travels to a worker. The encoding is postcard, after the farm's version.
/// It holds requests or records, so it never prints.
#[derive(Serialize, Deserialize)]
pub(crate) struct Task {
    /// The fingerprint of its key.
    pub key: Hash,
    /// The public inputs that the proof has to hold for. A task that asks for a commitment has none.
    pub inputs: Vec<Element>,
    pub mode: Mode,
    /// What the witness is made from, which the farm does not read. These bytes follow the others.
    #[serde(skip)]
    pub data: Vec<u8>,
}

impl Task {
    pub const UNREADABLE: &str = "a job cannot be read: is this the daemon's build?";

    pub fn queue(&self) -> Queue {
        if self.inputs.is_empty() { Queue::Commitments } else { Queue::Proofs }
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let head = postcard::to_stdvec(&(VERSION, self)).expect("a task has an encoding");
        [&head[..], &self.data].concat()
    }

    pub(super) fn decode(bytes: &[u8]) -> Result<Self, WorkerError> {
        let unreadable = |_| WorkerError::Unfit(Self::UNREADABLE.to_owned());
        let (version, rest) = postcard::take_from_bytes(bytes).map_err(unreadable)?;
        require_version(version)?;
        let (head, data) = postcard::take_from_bytes(rest).map_err(unreadable)?;
        Ok(Self { data: data.to_vec(), ..head })
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Applicant {
    pub worker: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Heartbeat {
    pub worker: String,
    /// The jobs that it is still working on.
    pub jobs: Vec<u64>,
    pub usage: Usage,
}

/// A worker's word that its devices made no proof of a job.
#[derive(Serialize, Deserialize)]
pub(super) struct Surrender {
    pub worker: String,
    /// Whether a kernel faulted, once. If not, the job has had all its attempts on every device.
    pub faulted: bool,
    pub cause: String,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Committed {
    pub worker: String,
    pub commitment: Commitment,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Completion {
    pub worker: String,
    pub proof: Attestation,
}
