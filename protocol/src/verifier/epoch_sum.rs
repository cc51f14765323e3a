//! Checks 3 and 4 of the verifier under protocol 2, which has one sum for each epoch.
//!
//! The challenges, the state before the epoch and the bit `opens` come from the verifier, and not from
//! the trace. See docs/protocol-2.md#verification.

use ff::Field;

use super::{
    checks::Checks,
    rejection::{Fault, require},
};
use crate::{
    F,
    keys::Role,
    memory::epoch_sum::{audit::node_inputs, terms::Challenges},
    trace::{AuditProof, Epoch},
};

impl Checks<'_> {
    /// Check 3: the audit starts from the state `before`, and each of its proofs is valid. Returns the
    /// state after the epoch, which holds only if [check 4](Self::sum) passes too.
    pub fn tree(&mut self, before: F, challenges: &Challenges) -> Result<F, Fault> {
        let tree = self.epoch.tree.as_ref().ok_or(Fault::Missing)?;
        // With no node proof nothing would open the states, and any `after` would pass.
        require(!tree.nodes.is_empty(), Fault::Missing)?;
        // The challenges cover `tree.before`, and so they cover the verifier's own state.
        require(tree.before.0 == before, Fault::OtherState)?;
        let states = |index| node_inputs(before, tree.after.0, index == 0).to_vec();
        self.audit_proofs(Role::Node, &tree.nodes, states, challenges)?;
        self.audit_proofs(Role::Leaf, &tree.leaves, |_| Vec::new(), challenges)?;
        Ok(tree.after.0)
    }

    /// Check 4: the sums of all the epoch's proofs add up to zero.
    pub fn sum(&self) -> Result<(), Fault> {
        let sums = self.epoch.proofs().map(|proof| proof.share.map(|share| share.sum.0));
        require(sums.sum::<Option<F>>() == Some(F::ZERO), Fault::Unbalanced)
    }

    fn audit_proofs(
        &mut self,
        role: Role,
        proofs: &[AuditProof],
        hashed_inputs: impl Fn(usize) -> Vec<F>,
        challenges: &Challenges,
    ) -> Result<(), Fault> {
        let sizes: Vec<_> = proofs.iter().map(|part| part.statement.size).collect();
        self.all_hold_by_size(role, &sizes, |circuit, index| {
            let AuditProof { statement, proof } = &proofs[index];
            Ok(circuit.bound_claim(statement.binding, proof, &hashed_inputs(index), challenges))
        })
    }
}

/// Whether `epoch` has none of the parts of protocol 1's audit. Its statement would not cover them, and
/// no check would read their proofs.
pub(super) fn has_only_a_tree(epoch: &Epoch) -> bool {
    let Epoch { chunks, changes, balance, state, .. } = epoch;
    chunks.is_empty() && changes.is_empty() && balance.is_empty() && state.is_empty()
}
