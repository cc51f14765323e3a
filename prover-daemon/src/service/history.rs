//! A service's log of statements: genesis, its closed epochs and its upgrades.
//!
//! A start reads only the upgrades and the last statement. The log's [`Outline`] has their hashes, and
//! is in a table that the store checks whole on opening.

use std::{collections::BTreeMap, time::Duration};

use sha2::{Digest, Sha256};
use sumac_protocol::{
    encoding::{Bytes, Hash},
    log,
    trace::Genesis,
    upgrade::Upgrade,
    verifier::{AppRules, Authority, Bookmark, Rejection, Trust, Verifier},
};
use sumac_storage::{Store, StoreError, Table};

use crate::{
    StartError,
    service::{
        Service,
        stored::{LogEntry, Outline, Tables, cosignatures_key, decode, encode},
    },
};

const MISSING: StoreError = StoreError::Damaged("a statement of its log is altered or missing");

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
    fn push(&mut self, bytes: &[u8]) -> Result<(), StoreError> {
        let LogEntry { upgrade, progress, checkpoint, .. } = decode(bytes)?;
        self.upgrades.extend(upgrade.as_ref().map(|upgrade| (upgrade.position, hash(bytes))));
        self.bookmark.upgrades.extend(upgrade);
        (self.bookmark.progress, self.bookmark.checkpoint) = (progress, checkpoint);
        Ok(())
    }

    /// The position of the latest upgrade that `changes` something, or 0 for genesis.
    pub fn latest(&self, changes: impl Fn(&Upgrade) -> bool) -> u64 {
        self.bookmark
            .upgrades
            .iter()
            .rfind(|upgrade| changes(upgrade))
            .map_or(0, |upgrade| upgrade.position)
    }
}

fn hash(statement: &[u8]) -> Hash {
    Bytes(Sha256::digest(statement).into())
}

impl Service {
    /// A verifier at the end of the log, which checks the daemon's own work before it is stored.
    pub fn verifier(&self) -> Result<Verifier<'static>, Rejection> {
        Verifier::resume(self.history.read().bookmark.clone(), &Trust::everything(), self.app)
    }

    /// Stores the statement that `verifier` has just accepted, atomically with `also`.
    ///
    /// It keeps trying until the service stops. A write that has failed may still reach the disk, and
    /// nothing may go on from a log in memory that lacks it.
    pub fn append(
        &self,
        verifier: &Verifier<'_>,
        leaf: Hash,
        upgrade: Option<Upgrade>,
        also: Option<(Table, Vec<u8>, Vec<u8>)>,
    ) -> Result<(), StoreError> {
        let Bookmark { progress, checkpoint, .. } = verifier.bookmark().clone();
        let position = progress.log.size() - 1;
        let statement = encode(&LogEntry { leaf, upgrade, progress, checkpoint });
        let mut outline = Outline(self.history.read().upgrades.clone());
        outline.0.insert(position, hash(&statement));
        let outline = (Table::Chunks, Outline::KEY.to_vec(), encode(&outline));
        let own = (Table::Log, position.to_be_bytes().to_vec(), statement.clone());
        let entries: Vec<_> = [own, outline].into_iter().chain(also).collect();
        while let Err(error) = self.store.put(&entries) {
            if error.halts() || !self.wait(Duration::from_secs(1), |_| false) {
                return Err(error);
            }
        }
        self.history.write().push(&statement)
    }

    /// The checkpoint `note` of this size, with the cosignatures that it has gathered.
    pub fn cosigned(&self, size: u64, note: &str) -> Result<String, StoreError> {
        let lines: Option<String> = self.store.load(Table::Notes, &cosignatures_key(size))?;
        Ok(format!("{note}{}", lines.unwrap_or_default()))
    }

    /// The latest checkpoint's size, and its note.
    pub fn checkpoint(&self) -> Result<(u64, String), StoreError> {
        let history = self.history.read();
        let size = history.size();
        Ok((size, self.cosigned(size, &history.bookmark.checkpoint)?))
    }

    /// The proof that the log of size `to` extends that of size `from`, if it has had both.
    pub fn consistency(&self, from: u64, to: u64) -> Result<Option<Vec<Hash>>, StoreError> {
        let leaves = self.leaves(to)?.filter(|_| from <= to);
        Ok(leaves.map(|leaves| log::consistency_proof(&leaves, from as usize)))
    }

    /// The leaves of the log of this size, if it has had it. Each is read when it is first needed.
    pub fn leaves(&self, size: u64) -> Result<Option<Vec<Hash>>, StoreError> {
        if size > self.history.read().size() {
            return Ok(None);
        }
        let mut leaves = self.known_leaves.lock();
        if leaves.is_empty() {
            leaves.push(self.genesis.leaf());
        }
        let first = leaves.len() as u64;
        let mut stored = self.store.scan(Table::Log, &first.to_be_bytes());
        for position in first..size {
            let entry =
                stored.next().transpose()?.filter(|(key, _)| *key == position.to_be_bytes());
            leaves.push(decode::<LogEntry>(&entry.ok_or(MISSING)?.1)?.leaf);
        }
        Ok(Some(leaves[..size as usize].to_vec()))
    }
}
