//! Every reason for which a trace is rejected.
//!
//! See docs/protocol.md#verification.

use std::fmt;

use crate::{
    encoding::Element,
    keys::{Protocol, Role},
    memory::set_hash::changes::ChangesError,
    proof::KeyError,
    trace::{checkpoint::CheckpointError, upgrade::Takeover},
};

/// The checks that the verifier runs on a trace. In protocol 2, checks 3 and 4 also establish the new
/// state, so there is no check 5.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// The entry is the next one, under the operator's checkpoint, with keys that the user trusts.
    Entry = 1,
    /// The batches continue the sequence, and their proofs are valid.
    Requests = 2,
    /// The audit's proofs are valid and follow on from one another, or from the state before.
    Audit = 3,
    /// Reads and writes cancel, so every read returned the last write.
    Balance = 4,
    /// The new state consists of the audited records, except the deleted ones.
    State = 5,
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self {
            Self::Entry => "entry, checkpoint and keys",
            Self::Requests => "requests",
            Self::Audit => "audit",
            Self::Balance => "reads match writes",
            Self::State => "new state",
        };
        write!(f, "check {} ({name})", *self as u8)
    }
}

/// The reason why an entry of a trace failed a check.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs)]
#[non_exhaustive]
pub enum Fault {
    #[error("the entry is malformed: {0}")]
    Malformed(String),
    #[error("the service id is not the hash of the charter")]
    Charter,
    #[error("the trace is of service {found}, and the pins are for {pinned}")]
    OtherService { pinned: Element, found: Element },
    #[error(
        "the service uses development keys, whose setup secrets are public, so that anyone can \
         forge its proofs"
    )]
    DevelopmentKeys,
    #[error(
        "the {role} key of size {size} is not pinned, and whoever made a key can forge its proofs"
    )]
    Unpinned { role: Role, size: u8 },
    #[error("the {role} key of size {size} is unfit: {error}")]
    UnfitKey { role: Role, size: u8, error: KeyError },
    #[error("the service starts from a declared state, which no signed request made")]
    Preloaded,
    #[error("the pins have format version {0}, which this build does not read")]
    PinsVersion(u32),
    #[error("the upgrade is not the operator's for this place in the trace")]
    Upgrade,
    #[error("a new operator takes over, whom the old one did not name, and {0} is not accepted")]
    Takeover(Takeover),
    #[error("the takeover {0} is accepted, and this history has another entry in its place")]
    NotTakenOver(Takeover),
    #[error("the takeover goes on from request {claimed}, and the trace has {verified} before it")]
    LastRequest { claimed: u64, verified: u64 },
    #[error("fork: the operator has signed another history than the one verified before")]
    Fork,
    #[error("rollback: the trace ends before what was verified before")]
    Rollback,
    #[error("the {role} key of size {size} was replaced, perhaps as faulty, and cannot return")]
    RetiredKey { role: Role, size: u8 },
    #[error("the keys are not a whole set for this app")]
    KeySet,
    #[error("found {0}, which cannot come next")]
    OutOfPlace(String),
    #[error(transparent)]
    Checkpoint(#[from] CheckpointError),
    #[error("the checkpoint does not cover the statements in the trace")]
    NotCovered,
    #[error("the end mark is not the operator's for the statements in the trace")]
    End,
    #[error("there is none")]
    Missing,
    #[error("batch {index} starts at request {found}, and {expected} comes next")]
    Sequence { index: usize, expected: u64, found: u64 },
    #[error("batch {index} has a count or a size that no circuit of the service allows")]
    Count { index: usize },
    #[error("the leaves of batch {index} do not hash to its root")]
    Leaves { index: usize },
    #[error("the app rejects batch {index}: {reason}")]
    App { index: usize, reason: String },
    #[error("the proof of {role} {index} does not hold", role = noun(*.role))]
    Proof { role: Role, index: usize },
    #[error("a published service lists changes for every chunk, and a private one for none")]
    Publication,
    #[error("the list of changes of chunk {index} is malformed: {error}")]
    Changes { index: usize, error: ChangesError },
    #[error("it has parts of an audit that protocol {0} does not have")]
    OtherProtocol(Protocol),
    #[error("the audit starts from another state than the one that the last epoch left")]
    OtherState,
    #[error("the tree has the wrong number of nodes")]
    TreeShape,
    #[error("reads and writes do not cancel: the store returned something that was not written")]
    Unbalanced,
}

fn noun(role: Role) -> &'static str {
    match role {
        Role::Request => "batch",
        Role::Audit => "chunk",
        Role::Combine => "node",
        Role::Node => "node part",
        Role::Leaf => "leaf part",
    }
}

/// Where a trace fails, and why.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct Rejection {
    /// The number of the epoch that failed, or 0 for genesis.
    pub epoch: u64,
    /// The check that failed.
    pub check: Check,
    /// Why the check failed.
    pub fault: Fault,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.epoch {
            0 => write!(f, "genesis fails {}: {}", self.check, self.fault),
            epoch => write!(f, "epoch {epoch} fails {}: {}", self.check, self.fault),
        }
    }
}

pub(super) fn require(condition: bool, fault: Fault) -> Result<(), Fault> {
    condition.then_some(()).ok_or(fault)
}
