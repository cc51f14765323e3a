//! Seals, and the snapshots from which sealed epochs are audited.

use std::{fs, io, path::PathBuf};

use rocksdb::{DB, IteratorMode, Options, WriteBatch, checkpoint::Checkpoint};

use crate::{
    Key, Record, Store, StoreError,
    store::{RECORDS, SEALS, family, number},
};

/// The end of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal {
    /// The epoch, from 1.
    pub epoch: u64,
    /// Its last sequence number.
    pub last: u64,
    /// When it was sealed, in seconds since 1970.
    pub sealed_at: u64,
}

impl Seal {
    pub(crate) fn decode(epoch: u64, bytes: &[u8]) -> Result<Self, StoreError> {
        let (last, sealed_at) = bytes.split_at(bytes.len() / 2);
        Ok(Self { epoch, last: number(last)?, sealed_at: number(sealed_at)? })
    }
}

/// The records as they stood at a seal.
pub struct Snapshot {
    db: DB,
    previous_seal: u64,
}

impl Snapshot {
    /// The records that the epoch has to account for, in key order: those that are not deleted, and
    /// those that it deleted itself.
    pub fn records(&self) -> impl Iterator<Item = Result<(Key, Record), StoreError>> + '_ {
        let all =
            self.db.iterator_cf(family(&self.db, RECORDS), IteratorMode::Start).map(|entry| {
                let (key, value) = entry?;
                let key = (*key).try_into().map_err(|_| StoreError::Damaged("a malformed key"))?;
                Ok((key, Record::decode(&value)?))
            });
        all.filter(|entry| {
            entry.as_ref().map_or(true, |(_, record)| record.outlives(self.previous_seal))
        })
    }
}

impl Store {
    /// An epoch's seal, if it has a durable one.
    pub fn seal_of(&self, epoch: u64) -> Result<Option<Seal>, StoreError> {
        let bytes = self.db.get_pinned_cf(family(&self.db, SEALS), epoch.to_be_bytes())?;
        bytes.map(|bytes| Seal::decode(epoch, &bytes)).transpose()
    }

    /// Opens the snapshot of an epoch that is sealed and not yet released.
    pub fn snapshot(&self, epoch: u64) -> Result<Snapshot, StoreError> {
        let previous_seal = self.seal_of(epoch.saturating_sub(1))?.map_or(0, |seal| seal.last);
        let path = self.snapshot_path(epoch);
        let db = DB::open_cf_for_read_only(&Options::default(), path, [RECORDS], false)?;
        Ok(Snapshot { db, previous_seal })
    }

    /// Removes an epoch's snapshot, and those of the keys in `deleted` that still hold a record that
    /// was deleted by then. Nothing depends on this being done, or done only once.
    pub fn release(&self, seal: &Seal, deleted: &[Key]) -> Result<(), StoreError> {
        for keys in deleted.chunks(1024) {
            // As the writer, so that no new value lands between the look and the removal.
            self.as_writer(|| {
                let mut batch = WriteBatch::default();
                for key in keys {
                    if self.record(key)?.is_some_and(|record| !record.outlives(seal.last)) {
                        batch.delete_cf(family(&self.db, RECORDS), key);
                    }
                }
                Ok::<_, StoreError>(self.db.write(batch)?)
            })?;
        }
        Ok(remove(self.snapshot_path(seal.epoch))?)
    }

    /// The writer calls this when the database holds the epoch's requests, and no later one.
    pub(crate) fn write_seal(&self, seal: &Seal) -> Result<(), StoreError> {
        let path = self.snapshot_path(seal.epoch);
        remove(path.clone())?; // A crash may have left one without its seal.
        Checkpoint::new(&self.db)?.create_checkpoint(path)?;
        fs::File::open(self.folder.join("snapshots"))?.sync_all()?;

        let mut batch = WriteBatch::default();
        let value = [seal.last.to_be_bytes(), seal.sealed_at.to_be_bytes()];
        batch.put_cf(family(&self.db, SEALS), seal.epoch.to_be_bytes(), value.as_flattened());
        self.write(batch)
    }

    fn snapshot_path(&self, epoch: u64) -> PathBuf {
        self.folder.join("snapshots").join(epoch.to_string())
    }
}

fn remove(folder: PathBuf) -> io::Result<()> {
    match fs::remove_dir_all(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
