//! Ordered tables whose contents are the caller's business. Every read here is of durable data.

use std::iter;

use rocksdb::Direction;
use serde::{Deserialize, Serialize};

use crate::{Store, StoreError, database::Family, frame::Change};

/// The most entries that a scan reads ahead.
const MAX_PAGE: usize = 256;

/// A key and its value.
pub type Entry = (Vec<u8>, Vec<u8>);

/// A table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Table {
    /// What is written along with requests, to find them again.
    Index,
    /// Batches.
    Batches,
    /// The audit chunks of epochs that are not yet closed. It is small, and checked whole on opening.
    Chunks,
    /// Closed epochs.
    Epochs,
    /// The log of statements.
    Log,
    /// Single facts.
    Notes,
}

impl Store {
    /// The value under `key`.
    pub fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.reading(None).get(table, key)
    }

    /// Writes entries, atomically and durably. If that fails, they may still be written later, though
    /// not after any write that is asked for later.
    pub fn put(&self, entries: &[(Table, Vec<u8>, Vec<u8>)]) -> Result<(), StoreError> {
        self.change(&Change::Put(entries.to_vec()))
    }

    /// Removes the entries from `start` on that are before `end`, in the same way.
    pub fn remove(&self, table: Table, start: &[u8], end: &[u8]) -> Result<(), StoreError> {
        match self.scan(table, start).next().transpose()? {
            Some((first, _)) if *first < *end => {
                self.change(&Change::Remove(table, start.to_vec(), end.to_vec()))
            }
            _ => Ok(()),
        }
    }

    /// The entries from `start` on. Those that are written meanwhile may be among them.
    pub fn scan<'a>(
        &'a self,
        table: Table,
        start: &[u8],
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<'a> {
        self.walk(Family::Table(table), start, Direction::Forward, None)
    }

    /// The same for the entries that are not after `start`, from the last one down.
    pub fn scan_back<'a>(
        &'a self,
        table: Table,
        start: &[u8],
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<'a> {
        self.walk(Family::Table(table), start, Direction::Reverse, None)
    }

    /// The last entry that is not after `key`.
    pub fn floor(&self, table: Table, key: &[u8]) -> Result<Option<Entry>, StoreError> {
        self.scan_back(table, key).next().transpose()
    }

    /// Walks the moment `at`, or without one the present.
    ///
    /// Reads ever longer pages, so that no caller keeps the database from being opened again.
    pub(crate) fn walk<'a>(
        &'a self,
        family: Family,
        start: &[u8],
        direction: Direction,
        at: Option<u64>,
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<'a> {
        let mut next = Some((start.to_vec(), 1));
        let pages = iter::from_fn(move || {
            let (from, length) = next.take()?;
            let page = self.read(family, |database| {
                // Every page but the first starts from a key that has been returned.
                let is_seen = |(key, _): &Entry| length > 1 && *key == from;
                database.db.reading(at, |options| {
                    let entries = database.walk(family, &from, direction, options);
                    let entries = entries.skip_while(|entry| entry.as_ref().is_ok_and(is_seen));
                    entries.take(length).collect::<Result<Vec<_>, _>>()
                })
            });
            Some(page.map_or_else(
                |error| vec![Err(error)],
                |page| {
                    let last = page.get(length - 1);
                    next = last.map(|(key, _)| (key.clone(), MAX_PAGE.min(4 * length)));
                    page.into_iter().map(Ok).collect()
                },
            ))
        });
        pages.flatten()
    }
}
