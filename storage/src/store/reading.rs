//! Reading the durable records and tables, as they are now or as they stood at a kept moment.

use std::iter;

use rocksdb::{Direction, PrefixRange, ReadOptions};

use crate::{Entry, Key, Record, Result, Store, Table, layout::Family};

/// The most entries that a scan reads ahead.
const MAX_PAGE: usize = 256;

/// Reads of a store's durable data, either of the present or of one moment.
#[derive(Clone, Copy)]
pub struct Reading<'s> {
    store: &'s Store,
    at: Option<u64>,
}

impl Store {
    /// Keeps the present moment, and returns the number of requests in it.
    pub fn keep_moment(&self) -> Result<u64> {
        self.with_database(|database| {
            database.db.keep_moment(|options| Ok(database.head_with(options)?.0.point.requests()))
        })
    }

    /// Starts the lifetime of the moment `seq` again. Returns whether that moment is still kept.
    pub fn renew_moment(&self, seq: u64) -> Result<bool> {
        self.with_database(|database| Ok(database.db.renew_moment(seq)))
    }

    /// Returns a reader of the moment `at`, or of the present if `at` is `None`.
    pub fn reading(&self, at: Option<u64>) -> Reading<'_> {
        Reading { store: self, at }
    }

    /// The latest durable record under `key`.
    pub fn record(&self, key: &Key) -> Result<Option<Record>> {
        self.reading(None).record(key)
    }

    /// The durable records from `start` on. Those that are written meanwhile may be among them.
    pub fn records<'a>(
        &'a self,
        start: &Key,
    ) -> impl Iterator<Item = Result<(Key, Record)>> + use<'a> {
        self.reading(None)
            .walk(Family::Records, &[], start, Direction::Forward)
            .map(Record::under_key)
    }

    /// The latest durable value under `key` in `table`.
    pub fn get(&self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.reading(None).get(table, key)
    }

    /// The durable entries from `start` on. Those that are written meanwhile may be among them.
    pub fn scan<'a>(
        &'a self,
        table: Table,
        start: &[u8],
    ) -> impl Iterator<Item = Result<Entry>> + use<'a> {
        self.reading(None).scan(table, &[], start, false)
    }

    /// The first `limit` durable entries from `start` on that are before `end`. Unlike
    /// [`Self::scan`], it reads nothing beyond them.
    pub fn range(
        &self,
        table: Table,
        start: &[u8],
        end: &[u8],
        limit: usize,
    ) -> Result<Vec<Entry>> {
        if start >= end || limit == 0 {
            return Ok(Vec::new());
        }
        let (family, mut options) = (Family::Table(table), ReadOptions::default());
        options.set_iterate_upper_bound(end);
        self.read(family, |database| {
            database.walk(family, start, Direction::Forward, options).take(limit).collect()
        })
    }

    /// The last durable entry of `table` that is not after `key`.
    pub fn floor(&self, table: Table, key: &[u8]) -> Result<Option<Entry>> {
        self.reading(None).scan(table, &[], key, true).next().transpose()
    }
}

impl<'s> Reading<'s> {
    /// The record under `key`.
    pub fn record(self, key: &Key) -> Result<Option<Record>> {
        self.value(Family::Records, key)?.map(|bytes| Record::decode(&bytes)).transpose()
    }

    /// The value under `key` in `table`.
    pub fn get(self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.value(Family::Table(table), key)
    }

    /// The entries from `start` on whose keys begin with `prefix`: in rising order, or if `backwards`
    /// in falling order. It reads nothing outside the prefix, not even the tombstones of removed entries.
    pub fn scan(
        self,
        table: Table,
        prefix: &[u8],
        start: &[u8],
        backwards: bool,
    ) -> impl Iterator<Item = Result<Entry>> + use<'s> {
        let direction = if backwards { Direction::Reverse } else { Direction::Forward };
        self.walk(Family::Table(table), prefix, start, direction)
    }

    pub(super) fn value(self, family: Family, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.store.read(family, |database| {
            database.db.reading(self.at, |options| database.get(family, key, &options))
        })
    }

    /// Reads ever longer pages, so that no caller keeps the database from being opened again.
    fn walk(
        self,
        family: Family,
        prefix: &[u8],
        start: &[u8],
        direction: Direction,
    ) -> impl Iterator<Item = Result<Entry>> + use<'s> {
        let (prefix, mut next) = (prefix.to_vec(), Some((start.to_vec(), 1)));
        let pages = iter::from_fn(move || {
            let (from, length) = next.take()?;
            let page = self.store.read(family, |database| {
                // Every page but the first starts from a key that has been returned.
                let is_seen = |(key, _): &Entry| length > 1 && *key == from;
                database.db.reading(self.at, |mut options| {
                    options.set_iterate_range(PrefixRange(&prefix[..]));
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
