//! What a settler's operator watches on the chain.

use alloy_primitives::{Address, U256};

use crate::{Bridge, Position, Result, abi, node::Block};

/// A bridge and its settler's key, in one block.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// The block's time, in seconds since 1970.
    pub timestamp: u64,
    /// The epochs that are settled.
    pub epochs: u64,
    /// The entries that have ever been queued.
    pub queued: u64,
    /// How long the oldest unsettled entry has waited or, if the key is the operator's and this is
    /// longer, how long the operator has been silent. Past the timeout, anyone may settle.
    pub waited_seconds: u64,
    /// What the key has to pay for gas.
    pub balance_wei: u128,
}

impl Standing {
    pub(super) fn read(bridge: &Bridge, key: Address, head: Block) -> Result<Self> {
        let Position { epochs, entries, .. } =
            bridge.view_at(head, &abi::positionCall {})?.try_into()?;
        let mut waited = bridge.view_at(head, &abi::waitedCall { index: U256::from(entries) })?;
        if key == bridge.anchor.operator {
            let heard = bridge.view_at(head, &abi::heardCall {})?;
            waited = waited.max(U256::from(head.timestamp).saturating_sub(heard));
        }
        Ok(Self {
            timestamp: head.timestamp,
            epochs,
            queued: bridge.view_at(head, &abi::queuedCall {})?.saturating_to(),
            waited_seconds: waited.saturating_to(),
            balance_wei: bridge.node.balance(key, head)?,
        })
    }
}
