//! Sending a wallet's transactions, one at a time, through a node whose answers may be lost.
//!
//! A nonce can be used once. So a call keeps its nonce, through every retry, every higher offer and
//! every run of a command, until the chain shows which transaction has used that nonce.

mod journal;
mod pursuit;
mod state;

use alloy_primitives::{Address, B256, Bytes};
use alloy_sol_types::SolCall;
use serde_json::json;

use crate::{ChainError, Node, Receipt, Result, Wallet};
use journal::Slot;
use pursuit::{MINING_TIMEOUT, POLL, Pursuit};

pub(crate) use journal::Intent;
pub use state::{Notice, Sender};

impl Sender {
    /// Makes a call, unless it would fail, and waits until it is mined. It replaces any transaction
    /// in the journal that still waits. The call has to be one that is harmless to repeat.
    pub fn call(&mut self, contract: Address, call: &impl SolCall) -> Result<Receipt> {
        self.send(&Intent { to: Some(contract), data: call.abi_encode().into(), once: false })
    }

    /// Drops the transaction `hash` from the journal, so that the same call is a new one from now on.
    pub fn forget(&mut self, hash: B256) -> Result<()> {
        let nonce = self.journal.find(|offer| offer.hash == hash);
        nonce.map_or(Ok(()), |nonce| self.journal.set(nonce, None))
    }

    pub(crate) fn send(&mut self, intent: &Intent) -> Result<Receipt> {
        loop {
            let nonce = self.free_nonce()?;
            if let Some(receipt) = self.send_with(intent, nonce)? {
                return Ok(receipt);
            }
        }
    }

    /// Finishes `intent` if the journal has it. Returns `None` if it has not run and no longer can.
    pub(crate) fn resume(&mut self, intent: &Intent) -> Result<Option<Receipt>> {
        let id = intent.id();
        let nonce = self.journal.find(|offer| offer.intent == id);
        nonce.map_or(Ok(None), |nonce| self.send_with(intent, nonce))
    }

    /// Returns `None` if a transaction in the journal has used `nonce` for another call.
    pub(crate) fn send_with(&mut self, intent: &Intent, nonce: u64) -> Result<Option<Receipt>> {
        let (mined, receipt) = Pursuit::new(self, intent, nonce).run()?;
        let (succeeded, slot) = (receipt.status == 1, self.journal.slot(nonce).cloned());
        let mut offers = self.journal.offers(nonce).iter();
        if let Some(lost) = offers.rfind(|o| ![mined.intent, intent.id()].contains(&o.intent)) {
            (self.tell)(Notice::Replaced(lost.hash));
        }
        let kept = slot.filter(|_| mined.once && succeeded);
        self.journal.set(nonce, kept.map(|slot| Slot { offers: vec![mined], ..slot }))?;
        self.used = self.used.max(nonce.saturating_add(1));

        if mined.intent != intent.id() {
            (self.tell)(Notice::Overtaken(mined.hash));
            return Ok(None);
        }
        if succeeded { Ok(Some(receipt)) } else { Err(ChainError::Failed(mined.hash)) }
    }

    /// The first nonce that is not used in a block. The pending nonce is never signed with, because
    /// private relays leave their transactions out of it. It serves only to notice unlisted ones.
    fn free_nonce(&mut self) -> Result<u64> {
        let (node, address, mut has_told) = (&self.node, self.address(), false);
        let deadline = node.clock.now() + MINING_TIMEOUT;
        loop {
            let nonce = node.nonce(address, json!("latest"))?;
            let is_behind = !self.replaces_unlisted
                && self.journal.slot(nonce).is_none()
                && node.nonce(address, json!("pending")).is_ok_and(|pending| pending > nonce);
            if nonce >= self.used && !is_behind {
                self.journal.drop_used(nonce);
                return Ok(nonce);
            }
            if is_behind && !std::mem::replace(&mut has_told, true) {
                (self.tell)(Notice::Behind);
            }
            if node.clock.now() >= deadline || !node.clock.sleep(POLL) {
                return Err(ChainError::Busy(address));
            }
        }
    }
}

impl Wallet {
    /// Makes a call through a new [`Sender`], which has no journal, and waits until it is mined.
    pub fn call(&self, node: &Node, contract: Address, call: &impl SolCall) -> Result<Receipt> {
        Sender::new(node, self).call(contract, call)
    }

    /// Sends any data as [`Self::call`] sends a call. With no recipient it creates a contract.
    pub fn transact(&self, node: &Node, to: Option<Address>, data: Bytes) -> Result<Receipt> {
        Sender::new(node, self).send(&Intent { to, data, once: false })
    }
}
