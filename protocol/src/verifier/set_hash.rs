//! Checks 2 to 5 of the verifier, which cover the proofs of one epoch under Spice's memory check.
//!
//! Every public input that can be computed is computed here, and not read from the trace.
//!
//! See docs/protocol.md#verification.

use rayon::prelude::*;

use super::{
    Authority,
    authority::PreparedCircuit,
    rejection::{Fault, require},
};
use crate::{
    F,
    commitment::{BEFORE_FIRST_KEY, ZERO},
    encoding::scalars,
    keys::Role,
    proof::Claim,
    receipt_tree::ReceiptTree,
    request::MAX_COUNTER,
    service::{AppRules, Mode},
    trace::{Batch, Chunk, Combination, Epoch},
};

/// Proofs that were verified under one key, with their public inputs, for a second verifier to check.
#[allow(missing_docs)]
pub struct Checked {
    pub role: Role,
    pub size: u8,
    pub claims: Vec<Claim>,
}

pub(super) struct Checks<'a> {
    pub authority: &'a Authority,
    pub rules: &'a dyn AppRules,
    pub epoch: &'a Epoch,
    pub checked: Vec<Checked>,
}

impl Checks<'_> {
    /// Check 2: the batches continue the sequence after request `last`, their proofs are valid, and any
    /// leaves match their roots. Returns the epoch's last sequence number.
    pub fn requests(&mut self, mut last: u64) -> Result<u64, Fault> {
        let (circuits, batches) = (&self.authority.circuits, &self.epoch.batches);
        require(!batches.is_empty(), Fault::Missing)?;
        let mut capacities = Vec::new();
        for (index, Batch { statement, .. }) in batches.iter().enumerate() {
            let (expected, found) = (last + 1, statement.first);
            require(found == expected, Fault::Sequence { index, expected, found })?;
            last += u64::from(statement.count);
            let capacity = circuits.request(statement.size).map_or(0, |circuit| circuit.capacity);
            let fits = (1..=capacity).contains(&(statement.count as usize)) && last <= MAX_COUNTER;
            require(fits, Fault::Count { index })?;
            capacities.push(capacity);
        }

        for circuit in &circuits.requests {
            let (mut indices, mut claims) = (Vec::new(), Vec::new());
            for (index, Batch { statement, proof, .. }) in batches.iter().enumerate() {
                if statement.size == circuit.size {
                    let own = self
                        .rules
                        .inputs(statement.publication())
                        .map_err(|reason| Fault::App { index, reason })?;
                    let inputs = statement.inputs(self.authority.service, &own);
                    indices.push(index);
                    claims.push(Claim { proof: proof.groth16, inputs });
                }
            }
            self.all_hold(circuit, claims, |position| indices[position])?;
        }

        let mismatch = batches.par_iter().zip(capacities).position_first(|(batch, capacity)| {
            batch.leaves.as_ref().is_some_and(|leaves| {
                leaves.len() != batch.statement.count as usize
                    || ReceiptTree::new(&scalars(leaves), capacity).root()
                        != batch.statement.receipts.0
            })
        });
        mismatch.map_or(Ok(last), |index| Err(Fault::Leaves { index }))
    }

    /// Check 3: each chunk's proof is valid and starts from the previous chunk's last key. In a
    /// published service, a chunk's Δ must be exactly its records whose time is `first` or later.
    pub fn audit(&mut self, first: u64) -> Result<(), Fault> {
        let Epoch { chunks, changes, .. } = self.epoch;
        require(!chunks.is_empty(), Fault::Missing)?;
        let fields = match self.authority.keys.mode {
            Mode::Private => None,
            Mode::Published => Some(self.rules.value_fields().ok_or(Fault::Publication)?),
        };
        require(changes.len() == fields.map_or(0, |_| chunks.len()), Fault::Publication)?;

        let (mut previous_key, mut claims) = (*BEFORE_FIRST_KEY, Vec::new());
        for (index, Chunk { statement, proof }) in chunks.iter().enumerate() {
            let mut inputs = statement.inputs(previous_key);
            if let Some(fields) = fields {
                let more = changes[index].inputs(fields, &inputs, first);
                inputs.extend(more.map_err(|error| Fault::Changes { index, error })?);
            }
            previous_key = statement.last_key.0;
            claims.push(Claim { proof: proof.groth16, inputs });
        }
        self.all_hold(&self.authority.circuits.audit, claims, |position| position)
    }

    /// Check 4: `previous state + Σ (written − read) − final records = 0`.
    pub fn balance(&mut self, state: F) -> Result<(), Fault> {
        let deltas = self.epoch.batches.iter().map(|batch| batch.statement.delta.0);
        let finals = self.epoch.chunks.iter().map(|chunk| chunk.statement.all.0);
        let leaves = [state].into_iter().chain(deltas).chain(finals).collect();
        require(self.tree_root(leaves, &self.epoch.balance)? == *ZERO, Fault::Unbalanced)
    }

    /// Check 5: sums the chunks' live records, and returns the commitment to the new state.
    pub fn state(&mut self) -> Result<F, Fault> {
        let leaves = self.epoch.chunks.iter().map(|chunk| chunk.statement.live.0).collect();
        self.tree_root(leaves, &self.epoch.state)
    }

    /// Verifies a tree of sums over `level` and returns its root. Each level is padded with `ZERO` and
    /// summed in groups as wide as the circuit, until one node is left. `nodes` lists the levels in
    /// order.
    fn tree_root(&mut self, mut level: Vec<F>, nodes: &[Combination]) -> Result<F, Fault> {
        let (circuit, mut claims) = (&self.authority.circuits.combine, Vec::new());
        loop {
            let mut parents = Vec::new();
            for group in level.chunks(circuit.capacity) {
                let node = nodes.get(claims.len()).ok_or(Fault::TreeShape)?;
                let mut inputs = group.to_vec();
                inputs.resize(circuit.capacity, *ZERO);
                inputs.push(node.sum.0);
                claims.push(Claim { proof: node.proof.groth16, inputs });
                parents.push(node.sum.0);
            }
            level = parents;
            if level.len() <= 1 {
                break;
            }
        }
        require(claims.len() == nodes.len(), Fault::TreeShape)?;
        self.all_hold(circuit, claims, |position| position)?;
        level.pop().ok_or(Fault::Missing)
    }

    fn all_hold(
        &mut self,
        circuit: &PreparedCircuit,
        claims: Vec<Claim>,
        index: impl Fn(usize) -> usize,
    ) -> Result<(), Fault> {
        let PreparedCircuit { role, size, ref key, .. } = *circuit;
        if let Some(position) = key.first_false(&claims) {
            return Err(Fault::Proof { role, index: index(position) });
        }
        self.checked.push(Checked { role, size, claims });
        Ok(())
    }
}
