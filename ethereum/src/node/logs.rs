//! A contract's logs, read in ranges of blocks that the node can answer for.
//!
//! A node that has pruned a block may answer as if the block had no logs. So whoever reads logs has
//! to compare them with a count in the contract's state.

use std::ops::RangeInclusive;

use alloy_primitives::{Address, B256, Bytes};
use alloy_sol_types::SolEvent;
use serde::Deserialize;
use serde_json::json;

use super::{Node, at};
use crate::{ChainError, Result};

/// The most blocks in one question.
const MAX_BLOCKS: u64 = 10_000;

#[derive(Deserialize)]
pub(crate) struct Log {
    topics: Vec<B256>,
    data: Bytes,
}

impl Log {
    pub fn is<Event: SolEvent>(&self) -> bool {
        self.topics.first() == Some(&Event::SIGNATURE_HASH)
    }

    pub fn decode<Event: SolEvent>(&self) -> Result<Event> {
        Event::decode_raw_log(self.topics.iter().copied(), &self.data)
            .map_err(|_| ChainError::Malformed("a log"))
    }
}

/// A reader of some of a contract's events, which learns how many blocks to ask about at once.
pub(crate) struct Pager {
    contract: Address,
    events: Vec<B256>,
    span: u64,
}

impl Pager {
    pub fn new(contract: Address, events: &[B256]) -> Self {
        Self { contract, events: events.to_vec(), span: MAX_BLOCKS }
    }

    /// The logs of the first blocks from `from` to `last`, and the block at which they end.
    ///
    /// A refusal or a timeout halves the range, and a rate limit does not. A timeout is also returned,
    /// because it has taken long and the caller may have other work.
    pub fn page(&mut self, node: &Node, from: u64, last: u64) -> Result<(Vec<Log>, u64)> {
        loop {
            let to = last.min(from.saturating_add(self.span - 1));
            let filter = json!({
                "address": self.contract, "topics": [self.events],
                "fromBlock": at(from), "toBlock": at(to),
            });
            let half = to.saturating_sub(from).div_ceil(2).max(1);
            match node.ask("eth_getLogs", json!([filter])) {
                Ok(logs) => {
                    self.span = MAX_BLOCKS.min(self.span + self.span.div_ceil(4));
                    return Ok((logs, to));
                }
                Err(ChainError::Refused(_)) if to > from => self.span = half,
                Err(error @ ChainError::Unanswered(_)) => {
                    self.span = half;
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Hands `visit` the logs of all of `blocks`, oldest first.
    pub fn read(
        mut self,
        node: &Node,
        blocks: RangeInclusive<u64>,
        mut visit: impl FnMut(Log) -> Result<()>,
    ) -> Result<()> {
        let (mut from, last) = blocks.into_inner();
        while from <= last {
            let can_narrow = self.span > 1;
            match self.page(node, from, last) {
                Err(ChainError::Unanswered(_)) if can_narrow => {}
                page => {
                    let (logs, to) = page?;
                    logs.into_iter().try_for_each(&mut visit)?;
                    let Some(next) = to.checked_add(1) else { break };
                    from = next;
                }
            }
        }
        Ok(())
    }
}
