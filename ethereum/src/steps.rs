//! An epoch as calls to the contract, one for each proof and one to close it.

use alloy_primitives::{Bytes, U256};
use alloy_sol_types::SolCall;
use sumac_circuits::apps::token::{Crossing, crossings};
use sumac_protocol::{
    F,
    keys::{KeySet, Role},
    trace::{Batch, Chunk, Combination, Epoch},
};

use crate::{
    ChainError, Result,
    abi::{self, batchCall, chunkCall, closeCall, combineCall, word},
};

/// An epoch's two sums.
const BALANCE: u8 = 0;
const STATE: u8 = 1;

/// A call to the contract.
#[derive(Clone, Debug)]
pub struct Step {
    /// The function's name.
    pub name: &'static str,
    /// The transaction's data.
    pub data: Bytes,
}

impl Step {
    /// Encodes `call`.
    pub fn new<Call: SolCall>(call: &Call) -> Self {
        let name = Call::SIGNATURE.split('(').next().unwrap_or_default();
        Self { name, data: call.abi_encode().into() }
    }
}

/// The calls that add `epoch` to a draft which has had `before` steps, and whose state is `state`.
pub fn of(keys: &KeySet, epoch: &Epoch, before: u64, state: F) -> Result<Vec<Step>> {
    let all = || {
        let (mut steps, mut balance, mut live) = (Vec::new(), vec![state], Vec::new());
        let next = |steps: &[Step]| before + steps.len() as u64;
        for Batch { statement, proof, .. } in &epoch.batches {
            let mut sizes = keys.circuits.iter().filter(|key| key.role == Role::Request);
            steps.push(Step::new(&batchCall {
                step: U256::from(next(&steps)),
                size: U256::from(sizes.position(|key| key.size == statement.size)?),
                count: U256::from(statement.count),
                receipts: word(statement.receipts.0),
                delta: word(statement.delta.0),
                proof: abi::proof(&proof.groth16)?,
                crossings: Crossing::pack(&crossings(statement).ok()?).into(),
            }));
            balance.push(statement.delta.0);
        }
        for (index, Chunk { statement, proof }) in epoch.chunks.iter().enumerate() {
            steps.push(Step::new(&chunkCall {
                step: U256::from(next(&steps)),
                last_key: word(statement.last_key.0),
                all: word(statement.all.0),
                live: word(statement.live.0),
                proof: abi::proof(&proof.groth16)?,
                changes: epoch.changes.get(index)?.0.clone().into(),
            }));
            balance.push(statement.all.0);
            live.push(statement.live.0);
        }
        steps.extend(sum(keys, next(&steps), BALANCE, &balance, &epoch.balance)?);
        steps.extend(sum(keys, next(&steps), STATE, &live, &epoch.state)?);

        steps.push(Step::new(&closeCall { step: U256::from(next(&steps)) }));
        Some(steps)
    };
    all().ok_or(ChainError::Epoch(epoch.number))
}

/// The calls for a tree over `leaves`. The trace lists its nodes level by level, which is the order
/// in which their terms are owed.
pub fn sum(
    keys: &KeySet,
    before: u64,
    which: u8,
    leaves: &[F],
    nodes: &[Combination],
) -> Option<Vec<Step>> {
    let width = keys.circuits.iter().find(|key| key.role == Role::Combine)?.capacity.max(2);
    let (mut level, mut steps) = (leaves.to_vec(), Vec::new());
    loop {
        let mut sums = Vec::new();
        for terms in level.chunks(width as usize) {
            let Combination { sum, proof } = nodes.get(steps.len())?;
            steps.push(Step::new(&combineCall {
                step: U256::from(before + steps.len() as u64),
                which: U256::from(which),
                terms: terms.iter().copied().map(word).collect(),
                sum: word(sum.0),
                proof: abi::proof(&proof.groth16)?,
            }));
            sums.push(sum.0);
        }
        if sums.len() <= 1 {
            return Some(steps);
        }
        level = sums;
    }
}
