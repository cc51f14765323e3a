//! Checks 2 to 5: what the proofs of one epoch have to show.
//!
//! Every public input that can be computed is computed here, and not read from the trace.

use rayon::prelude::*;

use super::{
    AppRules, Authority,
    authority::Circuit,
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
    trace::{Batch, Chunk, Combination, Epoch},
};

/// Check 2. Returns the last sequence number of the epoch, given that of the one before.
pub(super) fn requests(
    authority: &Authority,
    rules: &dyn AppRules,
    batches: &[Batch],
    mut last: u64,
) -> Result<u64, Fault> {
    require(!batches.is_empty(), Fault::Missing)?;
    let mut capacities = Vec::new();
    for (index, Batch { statement, .. }) in batches.iter().enumerate() {
        let (expected, found) = (last + 1, statement.first);
        require(found == expected, Fault::Sequence { index, expected, found })?;
        last += u64::from(statement.count);
        let capacity = authority.request_circuit(statement.size).map_or(0, |c| c.capacity);
        let fits = (1..=capacity).contains(&(statement.count as usize)) && last <= MAX_COUNTER;
        require(fits, Fault::Count { index })?;
        capacities.push(capacity);
    }

    let miscounted = batches.par_iter().zip(capacities).position_first(|(batch, capacity)| {
        batch.leaves.as_ref().is_some_and(|leaves| {
            leaves.len() != batch.statement.count as usize
                || ReceiptTree::new(&scalars(leaves), capacity).root() != batch.statement.receipts.0
        })
    });
    miscounted.map_or(Ok(()), |index| Err(Fault::Leaves { index }))?;

    for circuit in &authority.requests {
        let (mut indices, mut claims) = (Vec::new(), Vec::new());
        for (index, Batch { statement, proof, .. }) in batches.iter().enumerate() {
            if statement.size == circuit.size {
                let own = rules.inputs(statement).map_err(|reason| Fault::App { index, reason })?;
                let inputs = statement.inputs(authority.service, &own);
                indices.push(index);
                claims.push(Claim { proof: proof.groth16, inputs });
            }
        }
        if let Some(position) = circuit.key.first_false(&claims) {
            return Err(Fault::Proof { role: Role::Request, index: indices[position] });
        }
    }
    Ok(last)
}

/// Check 3. Each chunk starts from the key at which the one before ended.
pub(super) fn audit(authority: &Authority, chunks: &[Chunk]) -> Result<(), Fault> {
    require(!chunks.is_empty(), Fault::Missing)?;
    let mut previous_key = *BEFORE_FIRST_KEY;
    let claims = chunks.iter().map(|Chunk { statement, proof }| {
        let inputs = statement.inputs(std::mem::replace(&mut previous_key, statement.last_key.0));
        Claim { proof: proof.groth16, inputs }
    });
    all_hold(&authority.audit, Role::Audit, &claims.collect::<Vec<_>>())
}

/// Check 4: `previous state + Σ (written − read) − final records = 0`.
pub(super) fn balance(authority: &Authority, epoch: &Epoch, state: F) -> Result<(), Fault> {
    let deltas = epoch.batches.iter().map(|batch| batch.statement.delta.0);
    let finals = epoch.chunks.iter().map(|chunk| chunk.statement.all.0);
    let leaves = [state].into_iter().chain(deltas).chain(finals).collect();
    require(tree_root(&authority.combine, leaves, &epoch.balance)? == *ZERO, Fault::Unbalanced)
}

/// Check 5. Returns the new state.
pub(super) fn state(authority: &Authority, epoch: &Epoch) -> Result<F, Fault> {
    let leaves = epoch.chunks.iter().map(|chunk| chunk.statement.live.0).collect();
    tree_root(&authority.combine, leaves, &epoch.state)
}

/// Each level is cut into groups as wide as the circuit, the last one filled with `ZERO`, until a
/// level has one node. `nodes` holds the levels one after another.
fn tree_root(circuit: &Circuit, mut level: Vec<F>, nodes: &[Combination]) -> Result<F, Fault> {
    let mut claims = Vec::new();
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
    all_hold(circuit, Role::Combine, &claims)?;
    level.pop().ok_or(Fault::Missing)
}

fn all_hold(circuit: &Circuit, role: Role, claims: &[Claim]) -> Result<(), Fault> {
    circuit.key.first_false(claims).map_or(Ok(()), |index| Err(Fault::Proof { role, index }))
}
