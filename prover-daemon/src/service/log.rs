//! Adding to a service's log, and reading its checkpoints and proofs.

use std::{ops::Range, time::Duration};

use sumac_protocol::{
    encoding::Hash,
    log::{self, Frontier},
    trace::upgrade::Upgrade,
    verifier::{Bookmark, Rejection, Trust, Verifier},
};
use sumac_storage::{StoreError, Table};

use super::{
    Service,
    history::MISSING,
    stored::{LogEntry, Put, Tables, cosignatures_key},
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
        also: Vec<Put>,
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
        if from > to || to > self.history.read().size() {
            return Ok(None);
        }
        let subtrees = log::consistency_subtrees(from, to).into_iter();
        subtrees.map(|subtree| self.subtree(subtree)).collect::<Result<_, _>>().map(Some)
    }

    /// The root of the log of this size, if it has had it.
    pub fn root(&self, size: u64) -> Result<Option<Hash>, StoreError> {
        let has_had = size <= self.history.read().size();
        has_had.then(|| Ok(self.frontier(size)?.root())).transpose()
    }

    /// The root over these statements of the log. It takes two reads, however long the log is.
    fn subtree(&self, Range { start, end }: Range<u64>) -> Result<Hash, StoreError> {
        let last = if end == 1 { self.genesis.leaf() } else { self.statement(end - 1)?.leaf };
        self.frontier(end - 1)?.next_subtree(start, last).ok_or(MISSING)
    }

    /// The log as it was at this size.
    fn frontier(&self, size: u64) -> Result<Frontier, StoreError> {
        let mut log = Frontier::default();
        match size {
            0 => {}
            1 => log.push(self.genesis.leaf()),
            _ => log = self.statement(size - 1)?.progress.log,
        }
        Ok(log)
    }

    fn statement(&self, position: u64) -> Result<LogEntry, StoreError> {
        self.store.load(Table::Log, &position.to_be_bytes())?.ok_or(MISSING)
    }
}
