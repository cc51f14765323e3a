//! The gas limits of steps that are sent together.
//!
//! A node can estimate only the first, since the contract takes steps in order. The others call the
//! same function, so each costs at most that estimate, plus the price of what it has more of. A step
//! that differs too much is left to lead the next window, and so to get an estimate of its own.

use crate::{
    fees::{self, NEW_SLOT_GAS, OSAKA_MAX_GAS},
    node::Block,
    steps::Step,
};

/// Upper bounds under both Osaka's rules and Glamsterdam's. A byte costs most under the floor price of
/// Glamsterdam's calldata, and the surcharge for a byte that is not zero is highest under Osaka's.
const BYTE_GAS: u64 = 64;
const NONZERO_BYTE_GAS: u64 = 30;
const ENTRY_GAS: u64 = 6_000;
const PAYOUT_GAS: u64 = 4_000;
const RECORD_GAS: u64 = 2_500;
const TERM_GAS: u64 = 1_000;

/// Steps may always differ by this much gas. Larger ones may differ by a quarter.
const SLACK_GAS: u64 = 500_000;

/// The limits of the leading `steps` that can go together, where the first needs `estimate`.
pub(super) fn gas_limits(steps: &[Step], estimate: u64, head: Block) -> Vec<u64> {
    let Some((first, others)) = steps.split_first() else { return Vec::new() };
    let follow = |step: &Step| {
        let (more, less) = (excess(step, first), excess(first, step));
        let bound = estimate.saturating_add(more + step.load.new_slots * NEW_SLOT_GAS);
        // Only the node's own estimate can show that the chain allows more than Osaka does.
        let fits = more.max(less) <= SLACK_GAS.max(estimate / 4) && bound <= OSAKA_MAX_GAS;
        fits.then_some(bound)
    };
    let bounds = [estimate].into_iter().chain(others.iter().map_while(follow));
    bounds.map(|bound| fees::gas_limit(bound, head)).collect()
}

/// The most that `step` can cost beyond `other`, apart from the storage slots that it fills.
fn excess(step: &Step, other: &Step) -> u64 {
    let parts = |Step { data, load, .. }: &Step| {
        [
            BYTE_GAS * data.len() as u64,
            NONZERO_BYTE_GAS * data.iter().filter(|&&byte| byte != 0).count() as u64,
            ENTRY_GAS * load.entries,
            PAYOUT_GAS * load.payouts,
            RECORD_GAS * load.records,
            TERM_GAS * load.terms,
        ]
    };
    parts(step).into_iter().zip(parts(other)).map(|(own, other)| own.saturating_sub(other)).sum()
}
