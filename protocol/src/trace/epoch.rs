//! An epoch's entry in the trace, and its statement in the log. See docs/protocol.md#the-trace.

use serde::{Deserialize, Serialize};

use super::batch::Batch;
use crate::{
    encoding::{Hash, Transcript},
    log,
    memory::{
        epoch_sum::audit::TreeAudit,
        set_hash::{
            self,
            changes::Changes,
            epoch::{Chunk, Combination},
        },
    },
    proof::Attestation,
};

/// A closed epoch. Protocol 1 leaves out `tree`. Protocol 2 leaves `chunks`, `changes`, `balance` and
/// `state` empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Epoch {
    /// The epoch's number, from 1.
    pub number: u64,
    /// When the epoch was sealed, in seconds since 1970, by the operator's clock.
    pub sealed_at: u64,
    /// The epoch's batches, in order.
    pub batches: Vec<Batch>,
    /// The chunks of the epoch's audit, in key order.
    pub chunks: Vec<Chunk>,
    /// In a published service, each chunk's changed records (Δ).
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changes: Vec<Changes>,
    /// The tree that shows that reads and writes cancel, level by level.
    pub balance: Vec<Combination>,
    /// The tree whose root is the new state, level by level.
    pub state: Vec<Combination>,
    /// The audit of the tree of records, in protocol 2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree: Option<TreeAudit>,
    /// The checkpoint over every statement up to this one.
    pub checkpoint: String,
}

/// An epoch's statement. Its batches form a tree, so that a receipt can point to one of them.
/// Stores hold it by the position of its fields, so those never change.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct EpochStatement {
    /// The epoch's number.
    pub number: u64,
    /// When the epoch was sealed, in seconds since 1970.
    pub sealed_at: u64,
    /// The number of batches.
    pub batches: u64,
    /// The Merkle root over the batches' statements.
    pub batches_root: Hash,
    /// The hash of the statements of the epoch's audit.
    pub audit: Hash,
}

impl Epoch {
    /// The leaves of the Merkle tree over the epoch's batch statements.
    pub fn batch_leaves(&self) -> Vec<Hash> {
        self.batches.iter().map(|batch| batch.statement.leaf()).collect()
    }

    /// Computes the epoch's statement, which covers its public values but not its proofs.
    pub fn statement(&self) -> EpochStatement {
        let audit = match &self.tree {
            Some(tree) => tree.digest(),
            None => {
                set_hash::epoch::digest(&self.chunks, [&self.balance, &self.state], &self.changes)
            }
        };
        EpochStatement::new(self.number, self.sealed_at, &self.batch_leaves(), audit)
    }

    /// Every proof of the epoch.
    pub fn proofs(&self) -> impl Iterator<Item = &Attestation> {
        let batches = self.batches.iter().map(|batch| &batch.proof);
        let chunks = self.chunks.iter().map(|chunk| &chunk.proof);
        let sums = self.balance.iter().chain(&self.state).map(|node| &node.proof);
        let tree = self.tree.iter().flat_map(|tree| tree.nodes.iter().chain(&tree.leaves));
        batches.chain(chunks).chain(sums).chain(tree.map(|part| &part.proof))
    }
}

impl EpochStatement {
    /// The statement of an epoch whose batches have these leaves, and whose audit has this hash.
    pub fn new(number: u64, sealed_at: u64, batch_leaves: &[Hash], audit: Hash) -> Self {
        let (batches, batches_root) = (batch_leaves.len() as u64, log::root(batch_leaves));
        Self { number, sealed_at, batches, batches_root, audit }
    }

    /// Hashes the epoch's statement into its leaf in the log.
    pub fn leaf(&self) -> Hash {
        let transcript = Transcript::new("sumac/epoch")
            .number(self.number)
            .number(self.sealed_at)
            .number(self.batches)
            .bytes(self.batches_root.0)
            .bytes(self.audit.0);
        log::leaf_hash(&transcript.finish().0)
    }
}
