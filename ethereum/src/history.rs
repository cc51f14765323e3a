//! What the settled drafts have logged: the payouts that are owed, and the changes to the records.

use std::collections::HashSet;

use alloy_primitives::{Address, U256};
use alloy_sol_types::SolEvent;
use sumac_protocol::memory::set_hash::changes::Changes;

use crate::{
    Bridge, BridgePosition, ChainError, Payout, Result,
    abi::{self, Changed, Crossed, Deployed, Settled},
    node::{Block, Pager},
};

/// What a bridge owes to an address.
#[derive(Debug)]
pub struct Owed {
    /// The settled payouts that have not been claimed.
    pub payouts: Vec<Payout>,
    /// How many settled payouts, to any address, the node has no log of.
    unseen: u64,
}

impl Owed {
    /// Fails if the node lacks logs, so that more may be owed than is listed.
    pub fn require_whole(&self) -> Result<()> {
        match self.unseen {
            0 => Ok(()),
            unseen => Err(ChainError::Pruned(format!("the logs of {unseen} settled payouts"))),
        }
    }
}

/// The drafts that the node shows as settled. Any other draft's logs count for nothing.
struct SettledDrafts {
    head: Block,
    position: BridgePosition,
    settled: HashSet<U256>,
    /// Whether the node has shown the bridge's first log, and the one that settled `position`.
    /// Nodes prune their oldest blocks and lag on their newest, so it then has all between.
    has_both_ends: bool,
}

impl Bridge {
    /// Reads the payouts to an address that are settled and have not been claimed.
    pub fn unclaimed(&self, to: Address) -> Result<Owed> {
        let drafts = self.drafts()?;
        let mut owed = Owed { payouts: Vec::new(), unseen: drafts.position.payouts };
        self.events(drafts.head, |batch: Crossed| {
            if !drafts.settled.contains(&batch.draft) {
                return Ok(());
            }
            let payouts = Payout::of(&batch)?;
            owed.unseen = owed.unseen.saturating_sub(payouts.len() as u64);
            for payout in payouts.into_iter().filter(|p| p.to == to && p.amount > 0) {
                if !self.view(&abi::is_claimedCall { number: U256::from(payout.number) })? {
                    owed.payouts.push(payout);
                }
            }
            Ok(())
        })?;
        Ok(owed)
    }

    /// Hands `visit` every settled change to a record, oldest first. Returns the position after them.
    pub fn changes(&self, mut visit: impl FnMut(Changes) -> Result<()>) -> Result<BridgePosition> {
        let SettledDrafts { head, position, settled, has_both_ends } = self.drafts()?;
        if position.epochs > 0 && !has_both_ends {
            return Err(ChainError::Pruned("some logs of the settled epochs".to_owned()));
        }
        self.events(head, |chunk: Changed| match settled.contains(&chunk.draft) {
            true => visit(Changes(chunk.changes.into())),
            false => Ok(()),
        })?;
        Ok(position)
    }

    fn drafts(&self) -> Result<SettledDrafts> {
        let head = self.node.block("latest")?;
        let position = self.position_at(head)?;
        let (mut settled, mut has_first, mut epochs) = (HashSet::new(), false, U256::ZERO);
        let events = [Deployed::SIGNATURE_HASH, Settled::SIGNATURE_HASH];
        let pager = Pager::new(self.anchor.contract, &events);
        pager.read(&self.node, self.created..=head.number, |log| {
            if log.is::<Deployed>() {
                has_first = true;
            } else {
                let event: Settled = log.decode()?;
                settled.insert(event.draft);
                epochs = event.position.epochs;
            }
            Ok(())
        })?;
        let has_both_ends = has_first && epochs == U256::from(position.epochs);
        Ok(SettledDrafts { head, position, settled, has_both_ends })
    }

    /// Visits the events of one kind, from the bridge's creation to the block `last`.
    pub(crate) fn events<Event: SolEvent>(
        &self,
        last: Block,
        mut visit: impl FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let pager = Pager::new(self.anchor.contract, &[Event::SIGNATURE_HASH]);
        pager.read(&self.node, self.created..=last.number, |log| visit(log.decode()?))
    }
}
