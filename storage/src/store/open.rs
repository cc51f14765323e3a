//! Opening a store, and opening its database again after RocksDB has failed.

use std::{fs, io, path::Path, time::Instant};

use super::SUSPECT;
use crate::{
    Result, Store, StoreError, StoreKey,
    database::{Database, Head},
    files::{self, Reached},
    journal::{Journal, Writer},
    layout::Family,
};

/// The room that a database needs to be opened for writing, besides that for its unflushed writes.
const SPARE_ROOM_BYTES: u64 = 4 << 20;

/// Readers wait while the database is being opened. After an attempt that fails, they have it for
/// this many times as long.
const PAUSE_FACTOR: u32 = 10;

impl Store {
    /// Opens the store in `folder`, and checks its state. [`Self::scrub`] checks its history.
    ///
    /// A store that is damaged or missing opens too. It takes no writes, and shows no family that
    /// was found altered: see [`Self::require_trusted`]. On a full disk it opens to be read.
    pub fn open(folder: &Path, key: &StoreKey) -> Result<Self> {
        Self::start(folder, key, false)
    }

    /// Opens the store in `folder` as [`Self::open`] does, but makes an empty one if there is none.
    pub fn create(folder: &Path, key: &StoreKey) -> Result<Self> {
        Self::start(folder, key, true)
    }

    fn start(folder: &Path, key: &StoreKey, create: bool) -> Result<Self> {
        files::private_folder(folder)?;
        let exclusive = files::lock(&folder.join("lock"), StoreError::InUse)?;
        finish_rebuild(folder)?;
        files::private_folder(&folder.join("snapshots"))?;
        let mut store = Self {
            database: Default::default(),
            folder: folder.to_owned(),
            key: key.clone(),
            journal: Journal::new(Head::default()),
            long_frames: Default::default(),
            pruned: Default::default(),
            has_pruned_frames: Default::default(),
            pruned_to: Default::default(),
            writer: Default::default(),
            editing: Default::default(),
            halt: Default::default(),
            altered: Family::all().to_vec().into(),
            scrubbed: Default::default(),
            locks: Default::default(),
            _exclusive: exclusive,
        };
        match store.load(create) {
            Err(error @ (StoreError::Damaged(_) | StoreError::Journal(_))) => store.note(&error),
            result => result?,
        }
        Ok(store)
    }

    fn load(&mut self, create: bool) -> Result<()> {
        let path = self.folder.join("db");
        let (database, is_writable) = match Database::open(&path, &self.key, create) {
            Err(error @ StoreError::Database(_)) if !create => {
                tracing::warn!(%error, "the store cannot be written, and opens to be read");
                (Database::open_to_read(&path, &self.key).map_err(|_| error)?, false)
            }
            opened => (opened?, true),
        };
        let database = &*self.database.get_mut().insert(database);
        let head = database.head()?;
        (self.journal, self.writer.get_mut().head) = (Journal::new(head), head);
        let pruned = database.pruned()?;
        *self.pruned.get_mut() = pruned;
        let reached = Reached::read(&self.folder, &self.key);
        if reached.is_some_and(|point| head.point.is_before(&point)) {
            return Err(StoreError::Journal("it has lost its latest writes"));
        }
        if !is_writable && reached != Some(head.point) {
            // RocksDB has not flushed what it found in its logs, and receipts will be signed for it.
            files::logs(&path)?.iter().try_for_each(|log| files::make_durable(log))?;
        }

        let suspect = self.folder.join(SUSPECT);
        let stored = if suspect.exists() { None } else { database.stored_sums()? };
        let sums = database.check(pruned, head, stored, self.altered.get_mut())?;
        if suspect.exists() {
            fs::remove_file(suspect)?;
        }
        let reached = Reached::create(&self.folder, &self.key, head.point)?;
        *self.writer.get_mut() = Writer::new(head, sums, reached, is_writable);
        Ok(())
    }

    /// Opens the database again, if RocksDB has failed.
    pub(super) fn reopen_if_broken(&self, writer: &mut Writer) -> Result<()> {
        if !writer.broken {
            return Ok(());
        }
        if writer.next_opening.is_some_and(|next| Instant::now() < next) {
            return Err(io::Error::other("the database cannot be opened for writing").into());
        }
        let path = self.folder.join("db");
        if self.is_readable() {
            // Opening flushes the logs.
            let logs = files::logs(&path)?.into_iter().map(|log| Ok(fs::metadata(log)?.len()));
            files::require_room(&path, SPARE_ROOM_BYTES + logs.sum::<io::Result<u64>>()?)?;
        }
        let (mut database, started) = (self.database.write(), Instant::now());
        *database = None;
        let reopened = Database::open(&path, &self.key, false).inspect_err(|_| {
            *database = Database::open_to_read(&path, &self.key).ok();
            writer.next_opening = Some(Instant::now() + PAUSE_FACTOR * started.elapsed());
        })?;
        writer.resume(database.insert(reopened).head()?)
    }
}

/// Puts a store that has been rebuilt in the old one's place. It can be cut short and repeated.
pub(super) fn finish_rebuild(folder: &Path) -> io::Result<()> {
    let (rebuilt, old) = (folder.join("rebuilt"), folder.join("old"));
    for name in ["db", "snapshots"].into_iter().filter(|name| rebuilt.join(name).exists()) {
        if folder.join(name).exists() {
            files::private_folder(&old)?;
            files::rename(&folder.join(name), &old.join(name))?;
        }
        files::rename(&rebuilt.join(name), &folder.join(name))?;
    }
    files::remove(&rebuilt)
}
