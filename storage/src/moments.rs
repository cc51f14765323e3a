//! Reading the store as it stood after some request, while later requests run.
//!
//! A *moment* is a RocksDB snapshot, named by the number of requests in it. It costs no copy, but it
//! keeps old values from being compacted away. So few are kept, and not for long.

use std::{
    collections::BTreeMap,
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rocksdb::{DB, Direction, ReadOptions, Snapshot};

use crate::{
    Entry, Key, Record, Store, StoreError, Table,
    database::{Database, Family},
};

/// How long a moment is kept after it was last asked for.
pub const MOMENT_LIFETIME: Duration = Duration::from_secs(600);

/// The most moments that are kept at once.
const MAX_MOMENTS: usize = 1024;

/// How long a new moment is spared for the read that asked for it.
const FIRST_READ: Duration = Duration::from_secs(5);

struct Kept<'db> {
    snapshot: Arc<Snapshot<'db>>,
    /// Whether a reader has come back to it, or is expected to. The others are dropped first.
    awaited: bool,
    used: Instant,
}

type Moments<'db> = Mutex<BTreeMap<u64, Kept<'db>>>;

self_cell::self_cell!(
    /// An open database and its moments, which end with it.
    pub(crate) struct Engine {
        owner: DB,
        #[not_covariant]
        dependent: Moments,
    }
);

impl From<DB> for Engine {
    fn from(db: DB) -> Self {
        Self::new(db, |_| Moments::default())
    }
}

impl std::ops::Deref for Engine {
    type Target = DB;

    fn deref(&self) -> &DB {
        self.borrow_owner()
    }
}

impl Engine {
    /// Runs `read` with options that see the moment `at`, or without one the present.
    pub fn reading<T>(
        &self,
        at: Option<u64>,
        read: impl FnOnce(ReadOptions) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let Some(at) = at else { return read(ReadOptions::default()) };
        self.with_dependent(|_, moments| {
            let snapshot = moments.lock().get(&at).map(|kept| kept.snapshot.clone());
            let snapshot =
                snapshot.ok_or_else(|| io::Error::other("a moment is no longer kept"))?;
            let mut options = ReadOptions::default();
            options.set_snapshot(&snapshot);
            read(options)
        })
    }

    /// Drops the moments that nobody has asked for within their lifetime.
    pub fn expire_moments(&self) {
        self.with_dependent(|_, moments| {
            moments.lock().retain(|_, kept| kept.used.elapsed() < MOMENT_LIFETIME);
        });
    }
}

impl Database {
    fn keep_moment(&self) -> Result<u64, StoreError> {
        self.db.with_dependent(|db, moments| {
            let snapshot = Arc::new(db.snapshot());
            let seq = self.decode_head(snapshot.get("head")?)?.0.point.requests();
            let (mut moments, used) = (moments.lock(), Instant::now());
            if moments.len() >= MAX_MOMENTS && !moments.contains_key(&seq) {
                let is_wanted = |kept: &Kept<'_>| kept.awaited || kept.used.elapsed() < FIRST_READ;
                let least = moments.iter().min_by_key(|(_, kept)| (is_wanted(kept), kept.used));
                let least = *least.expect("there are moments").0;
                moments.remove(&least);
            }
            moments.entry(seq).or_insert(Kept { snapshot, awaited: false, used }).used = used;
            Ok(seq)
        })
    }

    fn renew_moment(&self, seq: u64) -> bool {
        self.db.with_dependent(|_, moments| {
            let renew = |kept: &mut Kept<'_>| (kept.awaited, kept.used) = (true, Instant::now());
            moments.lock().get_mut(&seq).map(renew).is_some()
        })
    }
}

/// Reads of a store's durable data, either of the present or of one moment.
#[derive(Clone, Copy)]
pub struct Reading<'s> {
    store: &'s Store,
    at: Option<u64>,
}

impl Store {
    /// Keeps the present moment, and returns the number of requests in it.
    pub fn keep_moment(&self) -> Result<u64, StoreError> {
        self.with_database(Database::keep_moment)
    }

    /// Starts the lifetime of the moment `seq` again. Returns whether that moment is still kept.
    pub fn renew_moment(&self, seq: u64) -> Result<bool, StoreError> {
        self.with_database(|database| Ok(database.renew_moment(seq)))
    }

    /// Reads of the moment `at`, or without one of the present.
    pub fn reading(&self, at: Option<u64>) -> Reading<'_> {
        Reading { store: self, at }
    }
}

impl<'s> Reading<'s> {
    /// The record under `key`.
    pub fn record(self, key: &Key) -> Result<Option<Record>, StoreError> {
        self.value(Family::Records, key)?.map(|bytes| Record::decode(&bytes)).transpose()
    }

    /// The value under `key`.
    pub fn get(self, table: Table, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.value(Family::Table(table), key)
    }

    /// The entries from `start` on: in rising order, or if `backwards` in falling order.
    pub fn scan(
        self,
        table: Table,
        start: &[u8],
        backwards: bool,
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<'s> {
        let direction = if backwards { Direction::Reverse } else { Direction::Forward };
        self.store.walk(Family::Table(table), start, direction, self.at)
    }

    fn value(self, family: Family, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.read(family, |database| {
            database.db.reading(self.at, |options| database.get_with(family, key, &options))
        })
    }
}
