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
use rocksdb::{DB, ReadOptions, Snapshot};

use crate::Result;

/// How long a moment is kept after it was last asked for.
pub const MOMENT_LIFETIME: Duration = Duration::from_secs(600);

/// The most moments that are kept at once.
const MAX_MOMENTS: usize = 1024;

/// How long a new moment is spared for the read that asked for it.
const FIRST_READ: Duration = Duration::from_secs(5);

pub(crate) struct Kept<'db> {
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
        read: impl FnOnce(ReadOptions) -> Result<T>,
    ) -> Result<T> {
        let Some(at) = at else { return read(ReadOptions::default()) };
        self.with_dependent(|_, moments| {
            let snapshot = moments.lock().get(&at).map(|kept| kept.snapshot.clone());
            let snapshot =
                snapshot.ok_or_else(|| io::Error::other("a moment is no longer kept"))?;
            read(seeing(&snapshot))
        })
    }

    /// Drops the moments that nobody has asked for within their lifetime.
    pub fn expire_moments(&self) {
        self.with_dependent(|_, moments| {
            moments.lock().retain(|_, kept| kept.used.elapsed() < MOMENT_LIFETIME);
        });
    }

    /// Keeps the present moment. `requests` reads the number of requests in it, which is returned.
    pub fn keep_moment(&self, requests: impl FnOnce(&ReadOptions) -> Result<u64>) -> Result<u64> {
        self.with_dependent(|db, moments| {
            let snapshot = Arc::new(db.snapshot());
            let seq = requests(&seeing(&snapshot))?;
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

    pub fn renew_moment(&self, seq: u64) -> bool {
        self.with_dependent(|_, moments| {
            let renew = |kept: &mut Kept<'_>| (kept.awaited, kept.used) = (true, Instant::now());
            moments.lock().get_mut(&seq).map(renew).is_some()
        })
    }
}

fn seeing(snapshot: &Snapshot<'_>) -> ReadOptions {
    let mut options = ReadOptions::default();
    options.set_snapshot(snapshot);
    options
}
