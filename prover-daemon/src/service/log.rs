//! Adding to a service's log, and reading its checkpoints and proofs.

use std::time::Duration;

use sumac_protocol::{
    encoding::Hash,
    log,
    trace::upgrade::Upgrade,
    verifier::{Bookmark, Rejection, Trust, Verifier},
};
use sumac_storage::{StoreError, Table};

use super::{
    Service,
    history::MISSING,
    stored::{LogEntry, Put, Tables, cosignatures_key, decode},
};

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
        also: Option<Put>,
    ) -> Result<(), StoreError> {
        let Bookmark { progress, checkpoint, .. } = verifier.bookmark().clone();
        let position = progress.log.size() - 1;
        let own = LogEntry { leaf, upgrade, progress, checkpoint }.to_put();
        let statement = own.2.clone();
        let outline = self.history.read().outline_with(position, &statement);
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
