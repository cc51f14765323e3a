//! What a settler's operator watches on the chain.

use alloy_primitives::{Address, U256};

use crate::{Bridge, BridgePosition, Result, abi, node::Block};

/// The state of a bridge and of its settler's key, in one block.
#[derive(Clone, Copy, Debug)]
pub struct Standing {
    /// The block's time, in seconds since 1970.
    pub timestamp: u64,
    /// The number of epochs that are settled.
    pub epochs: u64,
    /// The number of entries that have ever been queued.
    pub queued: u64,
    /// How long the oldest unsettled entry has waited or, if the key is the operator's and this is
    /// longer, how long the operator has been silent. Past the timeout, anyone may settle.
    pub waited_seconds: u64,
    /// The ether that the settler's key has for gas, in wei.
    pub balance_wei: u128,
}

impl Standing {
    pub(super) fn read(bridge: &Bridge, key: Address, head: Block) -> Result<Self> {
        let BridgePosition { epochs, entries, .. } = bridge.position_at(head)?;
        let mut waited = bridge.waited_at(head, entries)?;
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
