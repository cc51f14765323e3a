//! A service's log of statements: genesis, its closed epochs and its upgrades.

use std::time::Duration;

use sumac_protocol::{
    encoding::Hash,
    log,
    trace::Genesis,
    upgrade::Upgrade,
    verifier::{AppRules, Authority, Bookmark, Rejection, Trust, Verifier},
};
use sumac_storage::{Store, StoreError, Table};

use crate::{
    StartError,
    service::Service,
    stored::{Statement, Tables, cosignatures_key, decode, encode},
};

/// What is kept of the log in memory.
pub(crate) struct History {
    /// Where a verifier stands at its end.
    pub bookmark: Bookmark,
    pub leaves: Vec<Hash>,
}

impl History {
    /// A log that holds only `genesis`.
    pub fn new(genesis: &Genesis, app: &dyn AppRules) -> Result<Self, Rejection> {
        let bookmark = Verifier::new(genesis, &Trust::everything(), app)?.bookmark().clone();
        Ok(Self { bookmark, leaves: vec![genesis.leaf()] })
    }

    /// Adds the statements in `store` that it lacks.
    pub fn load(&mut self, store: &Store) -> Result<(), StoreError> {
        for entry in store.scan(Table::Log, &(self.leaves.len() as u64).to_be_bytes()) {
            self.push(decode(&entry?.1)?);
        }
        Ok(())
    }

    /// The keys in force at its end.
    pub fn authority(&self, genesis: &Genesis) -> Result<Authority, StartError> {
        let authority = Authority::new(genesis, &self.bookmark.upgrades, &Trust::everything());
        authority.map_err(|_| StartError::Foreign("an upgrade in the store"))
    }

    fn push(&mut self, Statement { leaf, upgrade, progress, checkpoint }: Statement) {
        self.leaves.push(leaf);
        self.bookmark.upgrades.extend(upgrade);
        (self.bookmark.progress, self.bookmark.checkpoint) = (progress, checkpoint);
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
        let statement = Statement { leaf, upgrade, progress, checkpoint };
        let own = (Table::Log, position.to_be_bytes().to_vec(), encode(&statement));
        let entries: Vec<_> = [own].into_iter().chain(also).collect();
        while let Err(error) = self.store.put(&entries) {
            if error.halts() || !self.wait(Duration::from_secs(1), |_| false) {
                return Err(error);
            }
        }
        self.history.write().push(statement);
        Ok(())
    }

    /// The checkpoint `note` of this size, with the cosignatures that it has gathered.
    pub fn cosigned(&self, size: u64, note: &str) -> Result<String, StoreError> {
        let lines: Option<String> = self.store.load(Table::Notes, &cosignatures_key(size))?;
        Ok(format!("{note}{}", lines.unwrap_or_default()))
    }

    /// The latest checkpoint's size, and its note.
    pub fn checkpoint(&self) -> Result<(u64, String), StoreError> {
        let history = self.history.read();
        let size = history.leaves.len() as u64;
        Ok((size, self.cosigned(size, &history.bookmark.checkpoint)?))
    }

    /// The proof that the log of size `to` extends that of size `from`, if it has had both.
    pub fn consistency(&self, from: u64, to: u64) -> Option<Vec<Hash>> {
        let leaves = self.history.read().leaves.get(..usize::try_from(to).ok()?)?.to_vec();
        (from <= to).then(|| log::consistency_proof(&leaves, from as usize))
    }
}
