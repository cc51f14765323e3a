//! What the set hash publishes for an epoch: its audit's chunks and its trees of sums.
//!
//! **These types are frozen.** Stores and archives hold them by the position of their fields, and the
//! operator has signed their hashes. The test vectors and the fixtures in `tests/fixtures` fail if one
//! changes.
//!
//! See docs/protocol.md#the-trace.

use serde::{Deserialize, Serialize};

use super::changes::Changes;
use crate::{
    F,
    encoding::{Element, Hash, Transcript},
    proof::Attestation,
};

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

/// The hash of an epoch's chunks, of the sums in its two trees, and of its Δ if it has one.
pub(crate) fn digest(chunks: &[Chunk], trees: [&[Combination]; 2], changes: &[Changes]) -> Hash {
    let sum = |transcript: Transcript, node: &Combination| transcript.element(node.sum.0);
    let audit = Transcript::new("sumac/audit")
        .list(chunks, |transcript, Chunk { statement, .. }| {
            transcript
                .element(statement.last_key.0)
                .element(statement.all.0)
                .element(statement.live.0)
        })
        .list(trees[0], sum)
        .list(trees[1], sum);
    match changes {
        [] => audit.finish(),
        changes => audit.list(changes, |transcript, changes| transcript.bytes(&changes.0)).finish(),
    }
}
