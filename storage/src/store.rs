//! Opening and checking the store, and reading records.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use parking_lot::{Mutex, RwLock};
use rocksdb::Direction;
use serde::{Deserialize, Serialize};

use crate::{
    Entry, KeyGuard, Point, Scrubbed, Segments, StoreError, StoreKey,
    database::{Database, Family, Head, Sums},
    entries::LongFrames,
    files::{self, Lock, Reached},
    frame::Change,
    journal::Journal,
    locks::Locks,
    replay,
    scrub::Findings,
    writer::Writer,
};

/// A file that is there from when damage is found until the whole store is known to be sound.
pub(crate) const SUSPECT: &str = "suspect";

/// A record's key. Keys are audited in the order of their bytes.
pub type Key = [u8; 32];

/// What is stored under a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    /// The sequence number of the last request that touched it.
    pub time: u64,
    /// Its value. If every byte is zero, the record is deleted.
    pub value: Vec<u8>,
}

impl Record {
    /// Whether the record counts as stored once every request up to `last_seal` is sealed. The audit
    /// drops a deleted record with its epoch, whenever it leaves the disk.
    pub fn outlives(&self, last_seal: u64) -> bool {
        self.time > last_seal || self.value.iter().any(|&byte| byte != 0)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [&self.time.to_be_bytes()[..], &self.value].concat()
    }

    pub(crate) fn under_key(entry: Result<Entry, StoreError>) -> Result<(Key, Self), StoreError> {
        let (key, value) = entry?;
        let key = key.try_into().map_err(|_| StoreError::Damaged("a malformed key"))?;
        Ok((key, Self::decode(&value)?))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        let (time, value) =
            bytes.split_first_chunk().ok_or(StoreError::Damaged("a short record"))?;
        Ok(Self { time: u64::from_be_bytes(*time), value: value.to_vec() })
    }
}

/// A service's store. Only one process can have it open.
pub struct Store {
    /// `None` while it cannot be opened.
    pub(crate) database: RwLock<Option<Database>>,
    pub(crate) folder: PathBuf,
    pub(crate) key: StoreKey,
    pub(crate) journal: Journal,
    pub(crate) long_frames: LongFrames,
    /// The frames up to this point are not here. Whoever reads later ones holds this lock meanwhile.
    pub(crate) pruned: RwLock<Point>,
    /// Whether some of those frames have yet to be removed.
    pub(crate) has_pruned_frames: AtomicBool,
    pub(crate) pruned_to: RwLock<Option<Arc<Segments>>>,
    pub(crate) writer: Mutex<Writer>,
    /// Why it takes no more writes.
    halt: OnceLock<StoreError>,
    /// The families that are known to be altered, and are not read either.
    pub(crate) altered: RwLock<Vec<Family>>,
    pub(crate) scrubbed: Mutex<Scrubbed>,
    locks: Locks,
    _exclusive: Lock,
}

impl Store {
    /// Opens the store in `folder`, and checks its state. [`Self::scrub`] checks its history.
    ///
    /// A store that is damaged or missing opens too. It takes no writes, and shows no family that
    /// was found altered: see [`Self::require_trusted`]. On a full disk it opens to be read.
    pub fn open(folder: &Path, key: &StoreKey) -> Result<Self, StoreError> {
        Self::start(folder, key, false)
    }

    /// The same, but if there is no store it makes an empty one.
    pub fn create(folder: &Path, key: &StoreKey) -> Result<Self, StoreError> {
        Self::start(folder, key, true)
    }

    fn start(folder: &Path, key: &StoreKey, create: bool) -> Result<Self, StoreError> {
        files::private_folder(folder)?;
        let exclusive = Lock::take(folder, StoreError::InUse)?;
        replay::finish_rebuild(folder)?;
        files::private_folder(&folder.join("snapshots"))?;
        let mut store = Self {
            database: RwLock::default(),
            folder: folder.to_owned(),
            key: key.clone(),
            journal: Journal::new(&Head::default()),
            long_frames: LongFrames::default(),
            pruned: RwLock::default(),
            has_pruned_frames: AtomicBool::default(),
            pruned_to: RwLock::default(),
            writer: Mutex::default(),
            halt: OnceLock::new(),
            altered: RwLock::new(Family::all().to_vec()),
            scrubbed: Mutex::default(),
            locks: Locks::default(),
            _exclusive: exclusive,
        };
        match store.load(create) {
            Err(error @ (StoreError::Damaged(_) | StoreError::Journal(_))) => store.note(&error),
            result => result?,
        }
        Ok(store)
    }

    fn load(&mut self, create: bool) -> Result<(), StoreError> {
        let path = self.folder.join("db");
        let (database, is_writable) = match Database::open(&path, &self.key, create) {
            Err(error @ StoreError::Database(_)) if !create => {
                tracing::warn!(%error, "the store cannot be written, and opens to be read");
                (Database::open_to_read(&path, &self.key).map_err(|_| error)?, false)
            }
            opened => (opened?, true),
        };
        let database = &*self.database.get_mut().insert(database);
        let (head, _) = database.head()?;
        (self.journal, self.writer.get_mut().head) = (Journal::new(&head), head);
        let pruned = database.pruned()?;
        *self.pruned.get_mut() = pruned;
        let reached = Reached::read(&self.folder, &self.key);
        if reached.is_some_and(|point| head.point.is_before(&point)) {
            return Err(StoreError::Journal("it has lost its latest writes"));
        }
        if !is_writable && reached != Some(head.point) {
            // RocksDB has not flushed what it found in its logs, and receipts will be signed for it.
            files::with_extension(&path, "log")?
                .iter()
                .try_for_each(|log| files::make_durable(log))?;
        }

        let suspect = self.folder.join(SUSPECT);
        let stored = if suspect.exists() { None } else { database.stored_sums()? };
        let Findings { journal, families } = database.check(pruned, head.point, stored);
        self.altered.get_mut().retain(|family| families[family.number()].is_err());
        // Damage to the journal comes first, since it decides the remedy.
        journal?;
        let mut sums = Sums::default();
        for (sum, found) in sums.iter_mut().zip(families) {
            *sum = found?;
        }
        if suspect.exists() {
            fs::remove_file(suspect)?;
        }
        let reached = Reached::create(&self.folder, &self.key, head.point)?;
        *self.writer.get_mut() = Writer::new(head, sums, reached, is_writable);
        Ok(())
    }

    /// Fails if the store is damaged or held. It then takes no writes, and nothing new may be signed
    /// on its word.
    pub fn require_trusted(&self) -> Result<(), StoreError> {
        self.halt.get().map_or(Ok(()), |error| Err(error.again()))
    }

    /// Whether its database is open. If so, reads go on even while writes fail.
    pub fn is_readable(&self) -> bool {
        // The lock is taken while the database is being opened again, which readers wait for.
        self.database.try_read().is_none_or(|database| database.is_some())
    }

    /// Refuses every write from now on, for this reason.
    pub fn hold(&self, reason: String) {
        self.note(&StoreError::Held(reason));
    }

    /// Locks `keys`, in an order that cannot deadlock.
    pub fn lock<'k>(&self, keys: impl IntoIterator<Item = &'k Key>) -> KeyGuard<'_> {
        self.locks.lock(keys)
    }

    /// The latest durable record under `key`.
    pub fn record(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        self.reading(None).record(key)
    }

    /// The durable records from `start` on. Those that are written meanwhile may be among them.
    pub fn records<'a>(
        &'a self,
        start: &Key,
    ) -> impl Iterator<Item = Result<(Key, Record), StoreError>> + use<'a> {
        self.walk(Family::Records, start, Direction::Forward, None).map(Record::under_key)
    }

    /// Writes records that no request made. An audit passes only if genesis declares them.
    pub fn preload(&self, records: &[(Key, Record)]) -> Result<(), StoreError> {
        self.change(&Change::Preload(records.to_vec()))
    }

    pub(crate) fn value(&self, family: Family, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.read(family, |database| database.get(family, key))
    }

    /// Runs `action`, which reads `family`.
    pub(crate) fn read<T>(
        &self,
        family: Family,
        action: impl FnOnce(&Database) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        if self.altered.read().contains(&family) {
            self.require_trusted()?;
        }
        self.with_database(action)
    }

    /// Runs `action`, which must not call this again.
    pub(crate) fn with_database<T>(
        &self,
        action: impl FnOnce(&Database) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let Some(database) = &*self.database.read() else {
            self.require_trusted()?;
            return Err(
                io::Error::other("the database is closed until its disk can be used").into()
            );
        };
        action(database).inspect_err(|error| self.note(error))
    }

    /// Remembers the first error that no retry cures.
    pub(crate) fn note(&self, error: &StoreError) {
        if matches!(error, StoreError::Damaged(_) | StoreError::Journal(_)) {
            // A restart must not hide the damage. If the mark is lost, the next scrub finds it.
            _ = File::create(self.folder.join(SUSPECT));
        }
        if error.halts() {
            self.halt.get_or_init(|| error.again());
        }
    }
}
