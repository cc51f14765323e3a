//! Checks 3 to 5 of the verifier under protocol 1, Spice's memory check.
//!
//! Every public input that can be computed is computed here, and not read from the trace.
//!
//! See docs/protocol.md#verification.

use super::{
    checks::Checks,
    circuits::PreparedCircuit,
    rejection::{Fault, require},
};
use crate::{
    F,
    commitment::{BEFORE_FIRST_KEY, ZERO},
    keys::Role,
    service::Mode,
    trace::{Chunk, Combination, Epoch},
};

impl<'a> Checks<'a> {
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
            claims.push((index, proof.plain_claim(inputs)));
        }
        self.all_hold(self.only(Role::Audit)?, claims)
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
        let (circuit, mut claims) = (self.only(Role::Combine)?, Vec::new());
        loop {
            let mut parents = Vec::new();
            for group in level.chunks(circuit.capacity) {
                let node = nodes.get(claims.len()).ok_or(Fault::TreeShape)?;
                let mut inputs = group.to_vec();
                inputs.resize(circuit.capacity, *ZERO);
                inputs.push(node.sum.0);
                claims.push((claims.len(), node.proof.plain_claim(inputs)));
                parents.push(node.sum.0);
            }
            level = parents;
            if level.len() <= 1 {
                break;
            }
        }
        require(claims.len() == nodes.len(), Fault::TreeShape)?;
        self.all_hold(circuit, claims)?;
        level.pop().ok_or(Fault::Missing)
    }

    fn only(&self, role: Role) -> Result<&'a PreparedCircuit, Fault> {
        self.authority.circuits.of(role).next().ok_or(Fault::KeySet)
    }
}
