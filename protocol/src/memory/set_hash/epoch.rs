//! What the set hash publishes for an epoch: its batches, its audit's chunks and its trees of sums.
//!
//! **These types are frozen.** Stores and archives hold them by the position of their fields, and the
//! operator has signed their hashes. Another memory check adds types of its own beside them. The test
//! vectors and the fixtures in `tests/fixtures` fail if one changes.
//!
//! See docs/protocol.md#the-trace.

use serde::{Deserialize, Serialize};

use super::changes::Changes;
use crate::{
    F,
    encoding::{Element, Hash, Transcript},
    log,
    proof::Attestation,
    service::{Publication, ServiceId},
};

/// The public inputs of Ψ_req, except the service's id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct BatchStatement {
    /// The circuit that proves the batch has at most `2^size` constraints.
    pub size: u8,
    /// The first request's sequence number.
    pub first: u64,
    /// The number of requests.
    pub count: u32,
    /// The root of the receipt tree.
    pub receipts: Element,
    /// The commitment to the records written minus the records read.
    pub delta: Element,
    /// What the app publishes, from which its further inputs are derived.
    pub data: Vec<Element>,
}

impl BatchStatement {
    /// The public inputs of the request circuit, which end with the app's own `app_inputs`.
    pub fn inputs(&self, service: ServiceId, app_inputs: &[F]) -> Vec<F> {
        let (first, count) = (F::from(self.first), F::from(u64::from(self.count)));
        [&[service.0, first, count, self.receipts.0, self.delta.0], app_inputs].concat()
    }

    /// The part of the statement from which an app derives its own inputs.
    pub fn publication(&self) -> Publication<'_> {
        Publication { count: self.count, receipts: self.receipts, data: &self.data }
    }

    /// The statement's leaf in its epoch's tree of batches.
    pub fn leaf(&self) -> Hash {
        let transcript = Transcript::new("sumac/batch")
            .number(self.size.into())
            .number(self.first)
            .number(self.count.into())
            .element(self.receipts.0)
            .element(self.delta.0)
            .list(&self.data, |transcript, word| transcript.element(word.0));
        log::leaf_hash(&transcript.finish().0)
    }
}

/// A proved batch of requests.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Batch {
    /// The public values that the proof is about.
    pub statement: BatchStatement,
    /// The proof, with the name of the back end that made it.
    pub proof: Attestation,
    /// Each request's leaf. A compact trace has `null`.
    pub leaves: Option<Vec<Element>>,
}

/// The public inputs of Ψ_audit, except the previous chunk's `last_key`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ChunkStatement {
    /// The commitment to the chunk's last key.
    pub last_key: Element,
    /// The commitment to minus the sum of all the chunk's records.
    pub all: Element,
    /// The commitment to the sum of the chunk's records that are not deleted.
    pub live: Element,
}

impl ChunkStatement {
    /// The public inputs of the audit circuit. `previous_key` is the previous chunk's `last_key`.
    pub fn inputs(&self, previous_key: F) -> Vec<F> {
        vec![previous_key, self.last_key.0, self.all.0, self.live.0]
    }
}

/// A proved chunk of an epoch's final records.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Chunk {
    /// The public values that the proof is about.
    pub statement: ChunkStatement,
    /// The proof, with the name of the back end that made it.
    pub proof: Attestation,
}

/// A node of a Ψ_combine tree. Its inputs follow from its position.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Combination {
    /// The commitment to the sum.
    pub sum: Element,
    /// The proof, with the name of the back end that made it.
    pub proof: Attestation,
}

/// A closed epoch.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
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
    /// The checkpoint over every statement up to this one.
    pub checkpoint: String,
}

/// An epoch's statement. Its batches form a tree, so that a receipt can point to one of them.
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
    /// The hash of the chunks' statements, of the sums in both trees, and of any Δ.
    pub audit: Hash,
}

impl Epoch {
    /// The leaves of the Merkle tree over the epoch's batch statements.
    pub fn batch_leaves(&self) -> Vec<Hash> {
        self.batches.iter().map(|batch| batch.statement.leaf()).collect()
    }

    /// Computes the epoch's statement, which covers its public values but not its proofs.
    pub fn statement(&self) -> EpochStatement {
        let sum = |transcript: Transcript, node: &Combination| transcript.element(node.sum.0);
        let audit = Transcript::new("sumac/audit")
            .list(&self.chunks, |transcript, Chunk { statement, .. }| {
                transcript
                    .element(statement.last_key.0)
                    .element(statement.all.0)
                    .element(statement.live.0)
            })
            .list(&self.balance, sum)
            .list(&self.state, sum);
        let audit = match &self.changes[..] {
            [] => audit,
            changes => audit.list(changes, |transcript, changes| transcript.bytes(&changes.0)),
        };
        EpochStatement {
            number: self.number,
            sealed_at: self.sealed_at,
            batches: self.batches.len() as u64,
            batches_root: log::root(&self.batch_leaves()),
            audit: audit.finish(),
        }
    }
}

impl EpochStatement {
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
