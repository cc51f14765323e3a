//! The contract's queue of deposits and exits.

use alloy_primitives::U256;
use alloy_sol_types::SolEvent;
use sumac_circuits::apps::token::{self, Operation};
use sumac_protocol::{encoding::Amount, trace::Genesis};

use crate::{
    Anchor, Bridge, ChainError, Node, Result,
    abi::{self, Queued},
};

/// The finalised entries in the queue of the service that `genesis` founds, from the node at `url`.
/// This is a [`sumac_auditor::ReadQueue`].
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
    fn queue(&self) -> Result<Vec<Operation>> {
        let (blocks, mut entries) =
            (self.created..=self.node.block("finalized")?.number, Vec::new());
        self.node.logs(self.anchor.contract, &[Queued::SIGNATURE_HASH], blocks, |log| {
            let queued: Queued = log.decode()?;
            if queued.index != U256::from(entries.len()) {
                return Err(ChainError::Malformed("a queue with a gap"));
            }
            entries.push(entry(&queued)?);
            Ok(())
        })?;
        Ok(entries)
    }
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
