//! A transaction's gas limit, and what it offers for that gas.

use alloy_primitives::U128;
use serde_json::json;

use crate::{Node, Result, node::Block};

/// The highest gas limit under Osaka's rules (EIP-7825). Under Glamsterdam's it bounds only a
/// transaction's computation, and the gas for new state comes on top (EIP-8037).
pub(crate) const OSAKA_MAX_GAS: u64 = 1 << 24;

/// The most that filling an empty storage slot costs, which is under Glamsterdam's rules.
pub(crate) const NEW_SLOT_GAS: u64 = 112_000;

/// By default geth and reth reject a transaction whose gas limit times its price is over 1 ether.
pub(crate) const NODE_CAP_WEI: u128 = 10_u128.pow(18);

/// The gas limit for an estimate. It is never below the estimate.
///
/// The margin covers a slot that is emptied before the transaction runs. It is kept small, because
/// the node's cap and the sender's balance are measured against the limit and not the gas used.
pub(crate) fn gas_limit(estimate: u64, head: Block) -> u64 {
    // An estimate above Osaka's maximum shows that the chain has left that rule behind.
    let most = if estimate <= OSAKA_MAX_GAS { OSAKA_MAX_GAS } else { u64::MAX };
    let with_margin = estimate.saturating_add(estimate / 16 + NEW_SLOT_GAS);
    with_margin.min(most).min(head.gas_limit).max(estimate)
}

/// The highest price that keeps `gas` within [`NODE_CAP_WEI`]. If that is below the base fee, there
/// is no ceiling: only a node with a higher cap can help, and any other will say so.
pub(crate) fn ceiling(gas: u64, head: Block) -> u128 {
    let price = NODE_CAP_WEI / u128::from(gas.max(1));
    if price > head.base_fee { price } else { u128::MAX }
}

/// What a transaction offers for a unit of gas, in wei.
#[derive(Clone, Copy, serde::Serialize, serde::Deserialize)]
pub(crate) struct Fees {
    pub most: u128,
    pub tip: u128,
}

impl Fees {
    /// Enough for the base fee to double.
    pub fn market(node: &Node, head: Block) -> Result<Self> {
        let tip = node.ask::<U128>("eth_maxPriorityFeePerGas", json!([]))?.to();
        Ok(Self { most: head.base_fee.saturating_mul(2).saturating_add(tip), tip })
    }

    /// These market fees, raised to replace an `earlier` offer, and held to `ceiling`.
    pub fn offer(self, earlier: Option<Self>, ceiling: u128) -> Self {
        // A node replaces a transaction only for a tenth more of both.
        let raise = |market: u128, old: u128| market.max(old.saturating_add(old / 8 + 1));
        let Self { most, tip } = match earlier {
            None => self,
            // A higher tip alone would replace nothing, and would be paid once the base fee falls.
            Some(old) if old.most >= ceiling => old,
            Some(old) => Self { most: raise(self.most, old.most), tip: raise(self.tip, old.tip) },
        };
        Self { most: most.min(ceiling), tip: tip.min(ceiling) }
    }
}
