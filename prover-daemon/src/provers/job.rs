//! A proof or a commitment that is wanted, whoever makes it.

use sumac_groth16::{ProvingKey, Witness};
use sumac_protocol::{F, proof::Commitment, trace::Attestation};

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
    /// Gets the outcome, or the reason why this process will reach none.
    pub finish: Box<dyn FnOnce(Result<Outcome, Unproved>) + Send>,
}

/// The queue that a job waits in. An epoch's proofs all wait for its last commitment, so commitments
/// have a queue of their own, which proofs cannot fill.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queue {
    Commitments,
    Proofs,
}

/// What a device computes a job from. It holds secrets, so it never prints.
pub(crate) enum Input {
    /// The witness of a proof in one round.
    Plain(Witness),
    /// The values that a proof in two rounds commits to.
    FirstRound(Opening),
    /// The witness of a proof in two rounds, with the commitment that was fixed and its blinding.
    SecondRound { witness: Witness, kappa: F, commitment: Commitment },
}

impl Input {
    /// The public inputs of the proof. A commitment has none.
    pub fn public(&self) -> &[F] {
        match self {
            Self::Plain(witness) | Self::SecondRound { witness, .. } => witness.inputs(),
            Self::FirstRound(_) => &[],
        }
    }

    pub fn queue(&self) -> Queue {
        if matches!(self, Self::FirstRound(_)) { Queue::Commitments } else { Queue::Proofs }
    }
}

/// The values of a circuit's early variables, and the blinding that hides them in a commitment.
pub(crate) struct Opening {
    pub early: Vec<F>,
    pub kappa: F,
}

impl Opening {
    /// Computes the commitment on the CPU. Returns `None` if `key` has other early variables.
    pub fn commit_on_cpu(&self, key: &ProvingKey) -> Option<Commitment> {
        key.commitment(&self.early, self.kappa).map(|point| Commitment::new(&point))
    }
}

/// What came of a job.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "most outcomes are proofs")]
pub(crate) enum Outcome {
    /// A proof that has been verified.
    Proof(Attestation),
    /// A point of the subgroup. Only its second round shows whether it is the right one.
    Commitment(Commitment),
    /// A second round has no proof, because its commitment comes out otherwise when it is recomputed.
    WrongCommitment,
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
