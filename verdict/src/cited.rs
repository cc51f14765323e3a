//! What a trace cites outside itself: a token's queue on its chain, and a bank's notes at other banks.
//!
//! A service's own proofs cannot show that those things happened. See "What is left to check" in
//! `docs/auditing.md`.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use sumac_apps::{
    payments::{Payments, listings},
    token::{Address, Crossing, Kind, Operation, Token, crossings},
};
use sumac_framework::app::App;
use sumac_protocol::{
    encoding::{Bytes, Element, Hash, Transcript},
    trace::Epoch,
};

/// A summary of what a trace's epochs have cited so far. Its size does not grow with the epochs.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Cited {
    /// The deposits and exits that a token has run.
    pub(crate) queue: QueueDigest,
    /// The ids of the banks at which a bank's credits, returns, refunds and settlements began.
    pub(crate) banks: BTreeSet<Hash>,
}

impl Cited {
    /// Whether a trace of `app` can cite anything.
    pub(crate) fn is_possible_in(app: &str) -> bool {
        [Token::NAME, Payments::NAME].contains(&app)
    }

    /// Adds the next epoch of a service of `app`. The verifier has checked the form of its lists.
    pub(crate) fn add(&mut self, app: &str, epoch: &Epoch) {
        let batches = epoch.batches.iter().map(|batch| batch.statement.publication());
        if app == Token::NAME {
            for Crossing { kind, address, amount, owner } in batches.flat_map(crossings).flatten() {
                match kind {
                    Kind::Deposit | Kind::Refund => self.queue.push(address, Some((amount, owner))),
                    Kind::Exit => self.queue.push(address, None),
                    Kind::Withdrawal => {}
                }
            }
        } else if app == Payments::NAME {
            let caused = batches.flat_map(listings).flatten().filter(|l| l.event.cause().is_some());
            self.banks.extend(caused.map(|listing| Hash::from(listing.bank)));
        }
    }
}

/// A hash chain over the first entries of a token's queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct QueueDigest {
    pub entries: u64,
    hash: Hash,
}

impl Default for QueueDigest {
    fn default() -> Self {
        Self { entries: 0, hash: Bytes([0; 32]) }
    }
}

impl QueueDigest {
    /// The digest of entries that were read from the chain.
    pub fn of(entries: &[Operation]) -> Self {
        let mut digest = Self::default();
        for entry in entries {
            match *entry {
                Operation::Deposit { account, amount, owner, .. } => {
                    digest.push(account, Some((amount.0, owner)));
                }
                Operation::Exit { account, .. } => digest.push(account, None),
                _ => {}
            }
        }
        digest
    }

    /// Adds a deposit's amount and key, or else an exit, which is queued without an amount.
    fn push(&mut self, account: Address, deposit: Option<(u128, Element)>) {
        let link = Transcript::new("sumac/audit/queue").bytes(self.hash.0).bytes(account.0);
        let link = link.list(deposit.as_slice(), |link, (amount, owner)| {
            link.bytes(amount.to_be_bytes()).element(owner.0)
        });
        *self = Self { entries: self.entries + 1, hash: link.finish() };
    }
}
