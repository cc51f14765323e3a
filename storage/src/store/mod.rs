//! The store itself, which joins the database, the journal's queue and the archive.
//!
//! This file holds its state, and the one way to its database. Each of the others adds operations.

mod entries;
mod locks;
mod long_frames;
mod open;
mod prune;
mod reading;
mod replay;
mod scrub;
mod snapshot;
mod writing;

use std::{
    fs::File,
    io,
    path::PathBuf,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use sumac_host::lock::FolderLock;

use crate::{
    Key, Point, Result, Segments, StoreError, StoreKey,
    database::Database,
    journal::{Journal, Writer},
    layout::Family,
};
use locks::Locks;
use long_frames::LongFrames;

pub use locks::KeyGuard;
pub use reading::Reading;
pub use replay::{back_up, has_requests, rebuild, restore};
pub use snapshot::Snapshot;

/// A file that is there from when damage is found until the whole store is known to be sound.
const SUSPECT: &str = "suspect";

/// How far a scrub has come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scrubbed {
    /// The number of values and frames that the scrub has read.
    pub checked: u64,
    /// An estimate of how many values and frames there are. It equals `checked` at the end.
    pub total: u64,
    /// Whether the scrub has read everything, and found it sound.
    pub finished: bool,
}

/// A service's store. Only one process can have it open.
pub struct Store {
    /// `None` while it cannot be opened.
    database: RwLock<Option<Database>>,
    folder: PathBuf,
    key: StoreKey,
    journal: Journal,
    long_frames: LongFrames,
    /// The frames up to this point are not here. Whoever reads later ones holds this lock meanwhile.
    pruned: RwLock<Point>,
    /// Whether some of those frames have yet to be removed.
    has_pruned_frames: AtomicBool,
    pruned_to: RwLock<Option<Arc<Segments>>>,
    writer: Mutex<Writer>,
    /// Held for the whole of an [edit](Self::edit).
    editing: Mutex<()>,
    /// Why it takes no more writes.
    halt: OnceLock<StoreError>,
    /// The families that are known to be altered, and are not read either.
    altered: RwLock<Vec<Family>>,
    scrubbed: Mutex<Scrubbed>,
    locks: Locks,
    _exclusive: FolderLock,
}

impl Store {
    /// Halts the store for damage that the caller has found in what it read, and returns the error.
    /// The next opening reads the whole store.
    pub fn damaged(&self, what: &'static str) -> StoreError {
        let error = StoreError::Damaged(what);
        self.note(&error);
        error
    }

    /// Fails if the store is damaged or held. It then takes no writes, and nothing new may be signed
    /// on its word.
    pub fn require_trusted(&self) -> Result<()> {
        self.halt.get().map_or(Ok(()), |error| Err(error.again()))
    }

    /// Whether the store's database is open. If so, reads go on even while writes fail.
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

    /// Runs `action`, which reads `family`.
    fn read<T>(&self, family: Family, action: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        if self.altered.read().contains(&family) {
            self.require_trusted()?;
        }
        self.with_database(action)
    }

    /// Runs `action`, which must not call this again.
    fn with_database<T>(&self, action: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        let Some(database) = &*self.database.read() else {
            self.require_trusted()?;
            let reason = "the database is closed until its disk can be used";
            return Err(io::Error::other(reason).into());
        };
        action(database).inspect_err(|error| self.note(error))
    }

    /// Remembers the first error that no retry cures.
    fn note(&self, error: &StoreError) {
        if matches!(error, StoreError::Damaged(_) | StoreError::Journal(_)) {
            // A restart must not hide the damage. If the mark is lost, the next scrub finds it.
            _ = File::create(self.folder.join(SUSPECT));
        }
        if error.halts() {
            self.halt.get_or_init(|| error.again());
        }
    }
}
