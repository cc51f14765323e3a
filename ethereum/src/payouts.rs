//! What the contract owes for a batch, and the paths that show it. `contracts/merkle.vy` has the tree.

use alloy_primitives::{Address, B256, U256, keccak256};
use alloy_sol_types::SolValue;
use sumac_apps::token::{Crossing, Kind};

use crate::{
    ChainError, Result,
    abi::{Crossed, claimCall},
};

/// A withdrawal, an exit or a refund.
#[derive(Clone, Debug)]
pub struct Payout {
    /// The payout's place among all of the bridge's payouts, from 0.
    pub number: u64,
    /// The address that is paid.
    pub to: Address,
    /// The amount, in the token's smallest unit.
    pub amount: u128,
    draft: U256,
    path: Vec<B256>,
}

impl Payout {
    /// Returns the call that has the contract make this payout.
    pub fn claim(&self) -> claimCall {
        let Self { number, to, amount, draft, path } = self.clone();
        claimCall { draft, number: U256::from(number), to, amount: U256::from(amount), path }
    }

    /// Returns the payouts of a batch, each with its Merkle path.
    pub fn of(batch: &Crossed) -> Result<Vec<Self>> {
        let list = Crossing::unpack(&batch.crossings).ok_or(ChainError::Malformed("a list"))?;
        let paid = list.into_iter().filter(|crossing| crossing.kind != Kind::Deposit);
        let payout = |(Crossing { address, amount, .. }, index): (Crossing, u64)| {
            let number = batch.first_payout.saturating_to::<u64>().saturating_add(index);
            Self { number, to: address.0.into(), amount, draft: batch.draft, path: Vec::new() }
        };
        let mut payouts: Vec<_> = paid.zip(0..).map(payout).collect();

        let leaf =
            |payout: &Self| keccak256((payout.number, payout.to, payout.amount).abi_encode());
        let (mut level, mut height): (Vec<_>, _) = (payouts.iter().map(leaf).collect(), 0);
        while level.len() > 1 {
            for (index, payout) in payouts.iter_mut().enumerate() {
                payout.path.extend(level.get(index >> height ^ 1));
            }
            let parent = |pair: &[B256]| match *pair {
                [a, b] => keccak256([a.min(b), a.max(b)].concat()),
                _ => pair[0],
            };
            (level, height) = (level.chunks(2).map(parent).collect(), height + 1);
        }
        Ok(payouts)
    }
}
