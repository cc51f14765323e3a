//! The contract's queue of deposits and exits.

use alloy_primitives::U256;
use sumac_apps::token::{self, Operation};
use sumac_protocol::{encoding::Amount, trace::Genesis};

use crate::{
    Anchor, Bridge, ChainError, Node, Result,
    abi::{self, Queued},
    node::Block,
};

/// Reads the finalised entries in the queue of the service that `genesis` founds, from the node at
/// `url`. This is a `ReadQueue` of `sumac-verdict`.
///
/// The contract's code is checked first, because any other contract could log deposits at will.
pub fn read_queue(url: &str, genesis: &Genesis) -> Result<Vec<Operation>, String> {
    let read = || {
        let contract = Anchor::of(&genesis.charter)?.contract;
        let bridge = Bridge::open(&Node::new(url), contract)?;
        if bridge.genesis.leaf() != genesis.leaf() {
            return Err(ChainError::NotBridge(contract, "it is another's".to_owned()));
        }
        bridge.queue()
    };
    read().map_err(|error| error.to_string())
}

impl Bridge {
    /// Reads the queue's entries that are in finalised blocks. It fails if the node lacks any of them.
    pub fn queue(&self) -> Result<Vec<Operation>> {
        let (finalised, mut entries) = (self.node.block("finalized")?, Vec::new());
        self.events(finalised, |queued: Queued| {
            if queued.index != U256::from(entries.len()) {
                return Err(missing(entries.len() as u64));
            }
            entries.push(entry(&queued)?);
            Ok(())
        })?;
        let next = entries.len() as u64;
        match self.finalised_time(next, finalised, self.node.block("latest")?)? {
            Some(_) => Err(missing(next)),
            None => Ok(entries),
        }
    }

    /// When the entry `index` was queued, if that was no later than the block `finalised`.
    ///
    /// This reads only the state at `head`, which every node has however much it prunes.
    pub(crate) fn finalised_time(
        &self,
        index: u64,
        finalised: Block,
        head: Block,
    ) -> Result<Option<u64>> {
        if U256::from(index) >= self.view_at(head, &abi::queuedCall {})? {
            return Ok(None);
        }
        let waited = self.waited_at(head, index)?.saturating_to();
        Ok(Some(head.timestamp.saturating_sub(waited)).filter(|&time| time <= finalised.timestamp))
    }
}

/// The error for a finalised entry whose log the node does not show.
pub(crate) fn missing(index: u64) -> ChainError {
    ChainError::Pruned(format!("the log of entry {index} of the bridge's queue"))
}

/// The operation that runs an entry.
pub(crate) fn entry(queued: &Queued) -> Result<Operation> {
    let (index, account) = (queued.index.saturating_to(), token::Address(queued.account.into()));
    let amount = queued.amount.try_into().map_err(|_| ChainError::Malformed("an amount"))?;
    Ok(match queued.is_exit {
        true => Operation::Exit { index, account },
        false => Operation::Deposit {
            index,
            account,
            amount: Amount(amount),
            owner: abi::element(queued.owner)?,
        },
    })
}
