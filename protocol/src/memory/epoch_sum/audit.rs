//! What an epoch publishes about its changes to the tree. See docs/protocol-2.md#the-trace.
//!
//! **These types are frozen.** Stores hold them by the position of their fields, and the operator has
//! signed their hashes.

use serde::{Deserialize, Serialize};

use crate::{
    F,
    encoding::{Element, Hash, Transcript},
    proof::Attestation,
};

/// The statement of a proof of Ψ_node or Ψ_leaf. Its public inputs follow from its position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AuditStatement {
    /// The circuit has at most `2^size` constraints.
    pub size: u8,
    /// The hash of the proof's first round and of its key's fingerprint.
    pub binding: Element,
}

/// A proof of Ψ_node or Ψ_leaf.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct AuditProof {
    /// The public values that the proof is about.
    pub statement: AuditStatement,
    /// The proof, with its share of the epoch's sum.
    pub proof: Attestation,
}

/// An epoch's audit under protocol 2.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct TreeAudit {
    /// The proofs of the nodes that changed. The first one opens the states before and after.
    pub nodes: Vec<AuditProof>,
    /// The proofs of the leaves that changed.
    pub leaves: Vec<AuditProof>,
    /// The state before the epoch.
    pub before: Element,
    /// The state after the epoch: a hiding commitment to the tree's root.
    pub after: Element,
}

impl TreeAudit {
    /// The audit's hash in its epoch's statement.
    pub fn digest(&self) -> Hash {
        let statements =
            |proofs: &[AuditProof]| proofs.iter().map(|part| part.statement).collect::<Vec<_>>();
        digest(&statements(&self.nodes), &statements(&self.leaves), self.before.0, self.after.0)
    }
}

/// The hash of an audit's statements, which a prover needs before it has any of the proofs.
///
/// `after` is hashed last and apart, so that one hash of the rest ties it to an epoch's statement.
pub fn digest(nodes: &[AuditStatement], leaves: &[AuditStatement], before: F, after: F) -> Hash {
    let add = |transcript: Transcript, statement: &AuditStatement| {
        transcript.number(statement.size.into()).element(statement.binding.0)
    };
    let rest = Transcript::new("sumac/tree audit").list(nodes, add).list(leaves, add);
    let rest = rest.element(before).finish();
    Transcript::new("sumac/tree state").bytes(rest.0).element(after).finish()
}

/// The public inputs of a node proof that are fixed before the challenges. Only an audit's first proof
/// `opens` the two states. Ψ_leaf has no such inputs.
pub fn node_inputs(before: F, after: F, opens: bool) -> [F; 3] {
    [before, after, F::from(u64::from(opens))]
}
