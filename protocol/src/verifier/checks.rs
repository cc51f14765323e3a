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

        for circuit in circuits.of(Role::Request) {
            let mut claims = Vec::new();
            for (index, Batch { statement, proof, .. }) in batches.iter().enumerate() {
                if statement.size == circuit.size {
                    let own = self
                        .rules
                        .inputs(statement.publication())
                        .map_err(|reason| Fault::App { index, reason })?;
                    let claim = circuit.batch_claim(*service, (statement, proof), &own, challenges);
                    claims.push((index, claim));
                }
            }
            self.all_hold(circuit, claims)?;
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
