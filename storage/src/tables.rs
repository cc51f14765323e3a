//! Ordered tables whose contents are the caller's business. Every read here is of durable data.

use rocksdb::{Direction, IteratorMode, WriteBatch};

use crate::{Store, StoreError, store::family};

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// A table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    /// What is written along with requests, to find them again.
    Index,
    /// Batches.
    Batches,
    /// The audit chunks of epochs that are not yet closed.
    Chunks,
    /// Closed epochs.
    Epochs,
    /// The log of statements.
    Log,
    /// Single facts.
    Notes,
}

impl Table {
    pub(crate) const ALL: [Self; 6] =
        [Self::Index, Self::Batches, Self::Chunks, Self::Epochs, Self::Log, Self::Notes];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Index => "index",
            Self::Batches => "batches",
            Self::Chunks => "chunks",
            Self::Epochs => "epochs",
            Self::Log => "log",
            Self::Notes => "notes",
        }
    }
}

impl Store {
    /// The value under `key`.
    pub fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.db.get_cf(family(&self.db, table.name()), key)?)
    }

    /// Writes entries, atomically and durably.
    pub fn put(&self, entries: &[(Table, Vec<u8>, Vec<u8>)]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        for (table, key, value) in entries {
            batch.put_cf(family(&self.db, table.name()), key, value);
        }
        self.write(batch)
    }

    /// Removes the entries from `start` on that are before `end`, durably.
    pub fn remove(&self, table: Table, start: &[u8], end: &[u8]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        batch.delete_range_cf(family(&self.db, table.name()), start, end);
        self.write(batch)
    }

    /// The entries from `start` on.
    pub fn scan<'a>(
        &'a self,
        table: Table,
        start: &[u8],
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<'a> {
        self.walk(table, start, Direction::Forward)
    }

    /// The entries that are not after `start`, from the last one down.
    pub fn scan_back<'a>(
        &'a self,
        table: Table,
        start: &[u8],
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<'a> {
        self.walk(table, start, Direction::Reverse)
    }

    /// The last entry that is not after `key`.
    pub fn floor(&self, table: Table, key: &[u8]) -> Result<Option<Entry>, StoreError> {
        self.scan_back(table, key).next().transpose()
    }

    fn walk<'a>(
        &'a self,
        table: Table,
        start: &[u8],
        direction: Direction,
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<'a> {
        let mode = IteratorMode::From(start, direction);
        self.db.iterator_cf(family(&self.db, table.name()), mode).map(|entry| {
            let (key, value) = entry?;
            Ok((key.into(), value.into()))
        })
    }
}
