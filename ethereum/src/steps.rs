//! An epoch as calls to the contract, one for each proof and one to close it.

use alloy_primitives::{Bytes, U256};
use alloy_sol_types::SolCall;
use sumac_apps::token::{Crossing, Kind, Token, crossings};
use sumac_framework::app::App;
use sumac_protocol::{
    F,
    keys::{KeySet, Role},
    memory::set_hash::changes::Changes,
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
    /// The name of the contract's function.
    pub name: &'static str,
    /// The transaction's data.
    pub data: Bytes,
    pub(crate) load: Load,
}

/// The counts on which a step's gas depends, besides its bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub entries: u64,
    pub payouts: u64,
    pub records: u64,
    pub terms: u64,
    /// The most storage slots that it fills, when it follows a call of the same function.
    pub new_slots: u64,
}

impl Load {
    fn of_batch(list: &[Crossing]) -> Self {
        let except = |kind| list.iter().filter(|crossing| crossing.kind != kind).count() as u64;
        let (entries, payouts) = (except(Kind::Withdrawal), except(Kind::Deposit));
        // The draft's count of entries; its count of payouts, and their root.
        let new_slots = u64::from(entries > 0) + 2 * u64::from(payouts > 0);
        Self { entries, payouts, new_slots, ..Self::default() }
    }

    fn of_chunk(changes: &Changes) -> Self {
        let records = changes.unpack(Token::SHAPE.value_fields).map_or(0, |records| records.len());
        Self { records: records as u64, ..Self::default() }
    }

    fn of_sum(which: u8, terms: &[F]) -> Self {
        // The first call towards the state fills the draft's `taken` and `sum`.
        let new_slots = if which == STATE { 2 } else { 0 };
        Self { terms: terms.len() as u64, new_slots, ..Self::default() }
    }
}

impl Step {
    /// Encodes `call` as a step.
    pub fn new<Call: SolCall>(call: &Call) -> Self {
        let name = Call::SIGNATURE.split('(').next().unwrap_or_default();
        Self { name, data: call.abi_encode().into(), load: Load::default() }
    }
}

/// Returns the calls that add `epoch` to a draft that has had `before` steps and has this `state`.
pub fn of(keys: &KeySet, epoch: &Epoch, before: u64, state: F) -> Result<Vec<Step>> {
    let all = || {
        let (mut steps, mut balance, mut live) = (Vec::new(), vec![state], Vec::new());
        let next = |steps: &[Step]| before + steps.len() as u64;
        for Batch { statement, proof, .. } in &epoch.batches {
            let mut sizes = keys.circuits.iter().filter(|key| key.role == Role::Request);
            let list = crossings(statement.publication()).ok()?;
            let call = batchCall {
                step: U256::from(next(&steps)),
                size: U256::from(sizes.position(|key| key.size == statement.size)?),
                count: U256::from(statement.count),
                receipts: word(statement.receipts.0),
                delta: word(statement.delta.0),
                proof: abi::proof(&proof.groth16)?,
                crossings: Crossing::pack(&list).into(),
            };
            steps.push(Step { load: Load::of_batch(&list), ..Step::new(&call) });
            balance.push(statement.delta.0);
        }
        for (index, Chunk { statement, proof }) in epoch.chunks.iter().enumerate() {
            let changes = epoch.changes.get(index)?;
            let call = chunkCall {
                step: U256::from(next(&steps)),
                last_key: word(statement.last_key.0),
                all: word(statement.all.0),
                live: word(statement.live.0),
                proof: abi::proof(&proof.groth16)?,
                changes: changes.0.clone().into(),
            };
            steps.push(Step { load: Load::of_chunk(changes), ..Step::new(&call) });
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

/// Returns the calls for a tree over `leaves`. The trace lists its nodes level by level, which is the
/// order in which their terms are owed.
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
            let call = combineCall {
                step: U256::from(before + steps.len() as u64),
                which: U256::from(which),
                terms: terms.iter().copied().map(word).collect(),
                sum: word(sum.0),
                proof: abi::proof(&proof.groth16)?,
            };
            steps.push(Step { load: Load::of_sum(which, terms), ..Step::new(&call) });
            sums.push(sum.0);
        }
        if sums.len() <= 1 {
            return Some(steps);
        }
        level = sums;
    }
}
