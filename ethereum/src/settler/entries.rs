//! Reading the entries of the queue that the service has not run.
//!
//! There is no cursor to keep or to lose. The service's records count the entries that have run, and
//! the contract knows when the next one was queued, which gives its block. So a settler that starts
//! again reads no old log, and a node that lacks a log cannot make it pass over an entry.

use alloy_primitives::U256;
use alloy_sol_types::SolEvent;
use sumac_apps::token::Operation;

use crate::{
    Bridge, Result,
    abi::Queued,
    node::{Block, Pager},
    queue::{entry, missing},
};

/// The most ranges of logs that one round reads, so that settling gets its turn.
const MAX_PAGES: usize = 16;

pub(super) struct Entries {
    pager: Pager,
    /// The finalised entries that have been read, and have not been handed to the service.
    pub held: Vec<Operation>,
}

impl Entries {
    pub fn new(bridge: &Bridge) -> Self {
        let pager = Pager::new(bridge.anchor.contract, &[Queued::SIGNATURE_HASH]);
        Self { pager, held: Vec::new() }
    }

    /// Adds to `held`, whose first entry has the index `first`. What it read before an error stays.
    pub fn read(
        &mut self,
        bridge: &Bridge,
        first: u64,
        finalised: Block,
        head: Block,
    ) -> Result<()> {
        for _ in 0..MAX_PAGES {
            let next = first + self.held.len() as u64;
            let Some(time) = bridge.finalised_time(next, finalised, head)? else { break };
            let block = bridge.node.first_block_since(time, bridge.created, finalised.number)?;
            for log in self.pager.page(&bridge.node, block, finalised.number)?.0 {
                let queued: Queued = log.decode()?;
                if queued.index == U256::from(first + self.held.len() as u64) {
                    self.held.push(entry(&queued)?);
                }
            }
            if first + self.held.len() as u64 == next {
                return Err(missing(next));
            }
        }
        Ok(())
    }
}
