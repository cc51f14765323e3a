//! A service's log of statements: genesis, its closed epochs and its upgrades.
//!
//! A start reads only the upgrades and the last statement. The log's [`Outline`] has their hashes, and
//! is in a table that the store checks whole on opening.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use sumac_protocol::{
    encoding::{Bytes, Hash},
    service::AppRules,
    trace::{Genesis, upgrade::Upgrade},
    verifier::{Authority, Bookmark, Rejection, Trust, Verifier},
};
use sumac_storage::{Store, StoreError, Table};

use super::stored::{LogEntry, Outline, Put, Tables, decode, encode};
use crate::StartError;

pub(super) const MISSING: StoreError =
    StoreError::Damaged("a statement of its log is altered or missing");

/// What is kept of the log in memory.
pub(crate) struct History {
    /// Where a verifier stands at its end.
    pub bookmark: Bookmark,
    /// The hash of each upgrade's statement, by its position.
    upgrades: BTreeMap<u64, Hash>,
}

impl History {
    /// A log that holds only `genesis`.
    pub fn new(genesis: &Genesis, app: &dyn AppRules) -> Result<Self, Rejection> {
        let bookmark = Verifier::new(genesis, &Trust::everything(), app)?.bookmark().clone();
        Ok(Self { bookmark, upgrades: BTreeMap::new() })
    }

    /// Adds the statements in `store` that it lacks.
    pub fn load(&mut self, store: &Store) -> Result<(), StoreError> {
        let known = self.size();
        // If the outline cannot be read, the log itself may still be sound.
        if let Ok(Some(Outline(hashes))) = store.load(Table::Chunks, Outline::KEY) {
            for (position, expected) in hashes.range(known..) {
                let stored = store.get(Table::Log, &position.to_be_bytes())?;
                self.push(&stored.filter(|bytes| hash(bytes) == *expected).ok_or(MISSING)?)?;
            }
            return Ok(());
        }
        if known == 1 {
            store.check(Table::Log)?;
        }
        for entry in store.scan(Table::Log, &known.to_be_bytes()) {
            self.push(&entry?.1)?;
        }
        Ok(())
    }

    /// The number of its statements.
    pub fn size(&self) -> u64 {
        self.bookmark.progress.log.size()
    }

    /// The keys in force at its end.
    pub fn authority(&self, genesis: &Genesis) -> Result<Authority, StartError> {
        let authority = Authority::new(genesis, &self.bookmark.upgrades, &Trust::everything());
        authority.map_err(|_| StartError::Foreign("an upgrade in the store"))
    }

    /// Adds a statement as it is stored.
    pub fn push(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        let LogEntry { upgrade, progress, checkpoint, .. } = decode(bytes)?;
        self.upgrades.extend(upgrade.as_ref().map(|upgrade| (upgrade.position, hash(bytes))));
        self.bookmark.upgrades.extend(upgrade);
        (self.bookmark.progress, self.bookmark.checkpoint) = (progress, checkpoint);
        Ok(())
    }

    /// The outline of the log, once it also has `statement` at its end.
    pub fn outline_with(&self, position: u64, statement: &[u8]) -> Put {
        let mut outline = Outline(self.upgrades.clone());
        outline.0.insert(position, hash(statement));
        (Table::Chunks, Outline::KEY.to_vec(), encode(&outline))
    }

    /// The position of the statement that put the proving keys in force.
    pub fn keys_since(&self) -> u64 {
        self.latest(|upgrade| upgrade.keys.is_some())
    }

    /// The position of the latest upgrade that `changes` something, or 0 for genesis.
    pub fn latest(&self, changes: impl Fn(&Upgrade) -> bool) -> u64 {
        let mut upgrades = self.bookmark.upgrades.iter();
        upgrades.rfind(|upgrade| changes(upgrade)).map_or(0, |upgrade| upgrade.position)
    }
}

fn hash(statement: &[u8]) -> Hash {
    Bytes(Sha256::digest(statement).into())
}
