//! Offering one call under one nonce, for more and more, until that nonce is used.

use std::time::{Duration, Instant};

use alloy_primitives::{Bytes, keccak256};

use super::{
    journal::{Intent, Offer},
    state::{Notice, Sender},
};
use crate::{
    ChainError, Receipt, Result,
    fees::{self, Fees},
    node::{Block, Delivery, at},
    wallet::Unsigned,
};

/// How long a caller waits for a transaction to be mined.
pub(super) const MINING_TIMEOUT: Duration = Duration::from_secs(600);

/// The pause between two looks at the chain.
pub(super) const POLL: Duration = Duration::from_secs(2);

/// A transaction that has waited this long, which is five blocks, is offered again for more.
const STALLED: Duration = Duration::from_secs(60);

/// How long a receipt may lag behind its nonce, since a provider answers from several nodes.
const RECEIPT_LAG: Duration = Duration::from_secs(60);

pub(super) struct Pursuit<'a> {
    sender: &'a mut Sender,
    intent: &'a Intent,
    nonce: u64,
    next_offer: Instant,
    /// Whether this pursuit has sent anything that may be mined. From then on an error does not end it.
    has_sent: bool,
    /// The newest transaction, while the node is not known to have it.
    undelivered: Option<Bytes>,
    /// When the nonce was first seen used, with no receipt for any offer.
    used_since: Option<Instant>,
}

enum Progress {
    Mined(Offer, Receipt),
    Offered,
    Waiting,
}

impl<'a> Pursuit<'a> {
    pub fn new(sender: &'a mut Sender, intent: &'a Intent, nonce: u64) -> Self {
        let (next_offer, undelivered, used_since) = (sender.node.clock.now(), None, None);
        Self { sender, intent, nonce, next_offer, has_sent: false, undelivered, used_since }
    }

    /// Returns the offer in the journal that has used the nonce, which may be for another call.
    pub fn run(mut self) -> Result<(Offer, Receipt)> {
        let (deadline, mut told) = (self.now() + MINING_TIMEOUT, String::new());
        loop {
            match self.advance() {
                Ok(Progress::Mined(offer, receipt)) => return Ok((offer, receipt)),
                Ok(Progress::Offered) if self.now() < deadline => continue,
                Ok(Progress::Offered | Progress::Waiting) => {}
                Err(error) if !self.has_sent => return Err(error),
                Err(error) => {
                    if std::mem::replace(&mut told, error.to_string()) != told {
                        (self.sender.tell)(Notice::Trouble(&error));
                    }
                }
            }
            let deadline = self.used_since.map_or(deadline, |since| since + RECEIPT_LAG);
            if self.now() >= deadline || !self.sender.node.clock.sleep(POLL) {
                return Err(self.unfinished());
            }
        }
    }

    fn advance(&mut self) -> Result<Progress> {
        let node = &self.sender.node;
        let head = node.block("latest")?;
        if node.nonce(self.sender.address(), at(head.number))? > self.nonce {
            return self.find_receipt();
        }
        self.used_since = None;
        if self.now() >= self.next_offer {
            self.next_offer = self.now() + STALLED;
            return self.offer(head).map(|()| Progress::Offered);
        }
        if let Some(signed) = &self.undelivered {
            match node.send(signed)? {
                Delivery::Unknown(error) => return Err(error),
                Delivery::Taken | Delivery::Outbid => self.undelivered = None,
            }
        }
        Ok(Progress::Waiting)
    }

    fn find_receipt(&mut self) -> Result<Progress> {
        for offer in self.sender.journal.offers(self.nonce).iter().rev() {
            if let Some(receipt) = self.sender.node.receipt(offer.hash)? {
                return Ok(Progress::Mined(*offer, receipt));
            }
        }
        self.used_since = self.used_since.or(Some(self.now()));
        Ok(Progress::Waiting)
    }

    /// Signs the call for more than any earlier offer, writes it in the journal, and sends it.
    fn offer(&mut self, head: Block) -> Result<()> {
        let earlier = self.sender.journal.slot(self.nonce).cloned();
        let (signed, fees) = self.sign(head, earlier.as_ref().map(|slot| slot.fees))?;
        let (hash, replaces_unlisted) = (keccak256(&signed), self.sender.replaces_unlisted);
        let offer = Offer { hash, intent: self.intent.id(), once: self.intent.once };
        self.sender.journal.add(self.nonce, offer, fees)?;

        let delivery = match self.sender.node.send(&signed) {
            Ok(Delivery::Outbid) if earlier.is_none() && !replaces_unlisted => {
                Err(ChainError::Busy(self.sender.address()))
            }
            delivery => delivery,
        };
        match delivery {
            Err(rejection) => {
                self.sender.journal.set(self.nonce, earlier)?;
                return Err(rejection);
            }
            // What the unlisted transaction offers is found by raising until the node accepts.
            Ok(Delivery::Outbid) if replaces_unlisted => self.next_offer = self.now() + POLL,
            Ok(Delivery::Outbid) => {}
            Ok(delivery) => {
                self.undelivered = matches!(delivery, Delivery::Unknown(_)).then_some(signed);
                (self.sender.tell)(Notice::Sent(hash));
            }
        }
        self.has_sent = true;
        Ok(())
    }

    fn sign(&self, head: Block, earlier: Option<Fees>) -> Result<(Bytes, Fees)> {
        let (Sender { node, wallet, .. }, Intent { to, data, .. }) = (&*self.sender, self.intent);
        let gas = fees::gas_limit(node.estimate(head.number, wallet.address(), *to, data)?, head);
        let fees = Fees::market(node, head)?.offer(earlier, fees::ceiling(gas, head));
        let (chain, nonce, to, data) = (node.chain()?, self.nonce, *to, data.clone());
        Ok((wallet.sign(Unsigned { chain, nonce, gas, fees, to, data }), fees))
    }

    fn unfinished(&self) -> ChainError {
        let id = self.intent.id();
        match self.sender.journal.offers(self.nonce).iter().rfind(|offer| offer.intent == id) {
            // A missing receipt does not show that the call was not made: nodes prune old receipts.
            Some(offer) if self.used_since.is_some() => ChainError::Unaccounted(offer.hash),
            Some(offer) => ChainError::Unmined(offer.hash),
            None => ChainError::Busy(self.sender.address()),
        }
    }

    fn now(&self) -> Instant {
        self.sender.node.clock.now()
    }
}
