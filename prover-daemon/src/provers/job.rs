//! A proof that is wanted, whoever makes it.

use sumac_protocol::trace::Attestation;

/// A job is given up once it has failed this often on every device, or on every worker of a farm.
pub(crate) const ATTEMPTS: u32 = 5;

/// A kernel's fault fails every job that is on a device with it. So a job that has been through this
/// many is a suspect, and is proved with no other under way: a further fault is then its own.
pub(crate) const FAULTS_OF_A_SUSPECT: u32 = 2;

pub(crate) struct Job {
    pub name: String,
    /// The position of its key in the [keyring](super::keyring).
    pub key: usize,
    /// The number of requests that it proves.
    pub operations: u64,
    /// Gets a proof that has been verified, or the reason why this process will make none.
    pub finish: Box<dyn FnOnce(Result<Attestation, Unproved>) + Send>,
}

/// Why a job has no proof.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Unproved {
    /// No device is at fault, so no retry can help.
    #[error("cannot be proved with the service's key: {0}")]
    Unfit(String),
    /// It has had all its [`ATTEMPTS`]. This holds the last failure.
    #[error("has failed {ATTEMPTS} times on every device, last on {0}")]
    Exhausted(String),
    /// A kernel faulted. The process is stopping, and a new one may succeed.
    #[error("was under way on {0}")]
    DeviceLost(String),
}
