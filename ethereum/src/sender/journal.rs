//! The transactions that a wallet has signed and whose outcome its user has not been told.
//!
//! The file is a JSON object with a [`Slot`] for each such nonce. A transaction is written there
//! durably before it is sent, so after a crash the file lists all that could still be mined.

use std::{
    collections::BTreeMap,
    fs::{File, TryLockError},
    io,
};

use alloy_primitives::{Address, B256, Bytes, keccak256};
use serde::{Deserialize, Serialize};
use sumac_host::state::StateFolder;

use crate::{ChainError, Result, fees::Fees};

/// What a transaction does, apart from its nonce and its fees.
pub(crate) struct Intent {
    /// With no recipient it creates a contract.
    pub to: Option<Address>,
    pub data: Bytes,
    /// Whether doing it twice would do harm. The journal then keeps it until it is forgotten.
    pub once: bool,
}

impl Intent {
    pub(super) fn id(&self) -> B256 {
        keccak256([self.to.unwrap_or_default().as_slice(), &self.data[..]].concat())
    }
}

/// A signed transaction.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Offer {
    pub hash: B256,
    /// The hash of its recipient and data, which is the same whatever it pays.
    pub intent: B256,
    /// Whether making the same call again would do harm.
    pub once: bool,
}

/// The transactions that were signed with one nonce, oldest first. At most one is ever mined.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Slot {
    pub offers: Vec<Offer>,
    /// The fees of the newest offer.
    pub fees: Fees,
}

/// The default journal is in memory only.
#[derive(Default)]
pub(super) struct Journal {
    slots: BTreeMap<u64, Slot>,
    file: Option<Locked>,
}

struct Locked {
    folder: StateFolder,
    name: String,
    _lock: File,
}

impl Journal {
    /// The journal of `wallet` in `folder`. It fails while another process has it open: waiting
    /// for that one would make the same deposit again, once the first was done and forgotten.
    pub fn open(folder: StateFolder, wallet: Address) -> io::Result<Self> {
        folder.create()?;
        let lock = File::create(folder.path().join(format!("{wallet:x}.lock")));
        let lock = lock.map_err(folder.naming())?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::other("another command is sending from the wallet")
            }
            TryLockError::Error(error) => folder.naming()(error),
        })?;
        let name = format!("{wallet:x}.json");
        let slots = folder.read(&name)?.unwrap_or_default();
        Ok(Self { slots, file: Some(Locked { folder, name, _lock: lock }) })
    }

    pub fn slot(&self, nonce: u64) -> Option<&Slot> {
        self.slots.get(&nonce)
    }

    pub fn offers(&self, nonce: u64) -> &[Offer] {
        self.slot(nonce).map_or(&[], |slot| &slot.offers)
    }

    /// The nonce of an offer that is `wanted`.
    pub fn find(&self, wanted: impl Fn(&Offer) -> bool) -> Option<u64> {
        self.slots.iter().find(|(_, slot)| slot.offers.iter().any(&wanted)).map(|(nonce, _)| *nonce)
    }

    pub fn add(&mut self, nonce: u64, offer: Offer, fees: Fees) -> Result<()> {
        let mut offers = self.offers(nonce).to_vec();
        offers.retain(|known| *known != offer);
        offers.push(offer);
        self.set(nonce, Some(Slot { offers, fees }))
    }

    pub fn set(&mut self, nonce: u64, slot: Option<Slot>) -> Result<()> {
        match slot {
            Some(slot) => self.slots.insert(nonce, slot),
            None => self.slots.remove(&nonce),
        };
        let Some(Locked { folder, name, .. }) = &self.file else { return Ok(()) };
        folder.write(name, &self.slots).map_err(ChainError::Journal)
    }

    /// Drops the slots before `next`, except those with a call that must not be made again.
    pub fn drop_used(&mut self, next: u64) {
        self.slots.retain(|&nonce, slot| nonce >= next || slot.offers.iter().any(|o| o.once));
    }
}
