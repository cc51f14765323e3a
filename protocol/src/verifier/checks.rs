//! What both protocols check of an epoch's proofs: its batches, which is check 2.
//!
//! Every public input that can be computed is computed here, and not read from the trace.
//!
//! See docs/protocol.md#verification.

use rayon::prelude::*;

use super::{
    authority::Authority,
    circuits::PreparedCircuit,
    rejection::{Fault, require},
};
use crate::{
    encoding::scalars,
    keys::Role,
    memory::epoch_sum::terms::Challenges,
    proof::Claim,
    receipt_tree::ReceiptTree,
    request::MAX_COUNTER,
    service::AppRules,
    trace::{Batch, Epoch},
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
    /// leaves match their roots. Protocol 2 passes the epoch's challenges. Returns the epoch's last
    /// sequence number.
    pub fn requests(
        &mut self,
        mut last: u64,
        challenges: Option<&Challenges>,
    ) -> Result<u64, Fault> {
        let (Authority { service, circuits, .. }, batches) = (self.authority, &self.epoch.batches);
        require(!batches.is_empty(), Fault::Missing)?;
        let mut capacities = Vec::new();
        for (index, Batch { statement, .. }) in batches.iter().enumerate() {
            let (expected, found) = (last + 1, statement.first);
            require(found == expected, Fault::Sequence { index, expected, found })?;
            last += u64::from(statement.count);
            let circuit = circuits.find(Role::Request, statement.size);
            let capacity = circuit.map_or(0, |circuit| circuit.capacity);
            let fits = (1..=capacity).contains(&(statement.count as usize)) && last <= MAX_COUNTER;
            require(fits, Fault::Count { index })?;
            capacities.push(capacity);
        }

        let sizes: Vec<_> = batches.iter().map(|batch| batch.statement.size).collect();
        let rules = self.rules;
        self.all_hold_by_size(Role::Request, &sizes, |circuit, index| {
            let Batch { statement, proof, .. } = &batches[index];
            let own = rules.inputs(statement.publication());
            let own = own.map_err(|reason| Fault::App { index, reason })?;
            Ok(circuit.batch_claim(*service, (statement, proof), &own, challenges))
        })?;

        let mismatch = batches.par_iter().zip(capacities).position_first(|(batch, capacity)| {
            batch.leaves.as_ref().is_some_and(|leaves| {
                leaves.len() != batch.statement.count as usize
                    || ReceiptTree::new(&scalars(leaves), capacity).root()
                        != batch.statement.receipts.0
            })
        });
        mismatch.map_or(Ok(last), |index| Err(Fault::Leaves { index }))
    }

    /// Verifies the epoch's proofs of one role, each under the key that its entry in `sizes` names.
    /// `claim` gets that key's circuit and the proof's index.
    pub fn all_hold_by_size(
        &mut self,
        role: Role,
        sizes: &[u8],
        claim: impl Fn(&PreparedCircuit, usize) -> Result<Option<Claim>, Fault>,
    ) -> Result<(), Fault> {
        let circuits = &self.authority.circuits;
        if let Some(index) = sizes.iter().position(|&size| circuits.find(role, size).is_none()) {
            return Err(Fault::Proof { role, index });
        }
        for circuit in circuits.of(role) {
            let mut claims = Vec::new();
            for index in (0..sizes.len()).filter(|&index| sizes[index] == circuit.size) {
                claims.push((index, claim(circuit, index)?));
            }
            self.all_hold(circuit, claims)?;
        }
        Ok(())
    }

    /// Verifies proofs under one key. Each comes with its index in the epoch, and with no claim if it
    /// is not of the form that the protocol asks.
    pub fn all_hold(
        &mut self,
        circuit: &PreparedCircuit,
        claims: Vec<(usize, Option<Claim>)>,
    ) -> Result<(), Fault> {
        let PreparedCircuit { role, size, ref key, .. } = *circuit;
        let formed = claims.into_iter().map(|(index, claim)| {
            claim.map(|claim| (index, claim)).ok_or(Fault::Proof { role, index })
        });
        let (indices, claims): (Vec<_>, Vec<_>) = formed.collect::<Result<_, _>>()?;
        if let Some(position) = key.first_false(&claims) {
            return Err(Fault::Proof { role, index: indices[position] });
        }
        self.checked.push(Checked { role, size, claims });
        Ok(())
    }
}
