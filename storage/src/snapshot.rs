//! Seals, and the snapshots from which sealed epochs are audited.

use std::path::PathBuf;

use rocksdb::Direction;
use serde::{Deserialize, Serialize};

use crate::{
    Key, Record, Store, StoreError,
    database::{Database, Family},
    files,
    frame::Change,
};

/// The most keys that one frame forgets.
const KEYS_PER_FRAME: usize = 1 << 14;

/// The end of an epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Seal {
    /// The epoch, from 1.
    pub epoch: u64,
    /// Its last sequence number.
    pub last: u64,
    /// When it was sealed, in seconds since 1970.
    pub sealed_at: u64,
}

impl Seal {
    pub(crate) fn encode(&self) -> Vec<u8> {
        [self.last.to_be_bytes(), self.sealed_at.to_be_bytes()].concat()
    }

    fn decode(epoch: u64, bytes: &[u8]) -> Result<Self, StoreError> {
        let (&[last, sealed_at], []) = bytes.as_chunks() else {
            return Err(StoreError::Damaged("a malformed seal"));
        };
        Ok(Self { epoch, last: u64::from_be_bytes(last), sealed_at: u64::from_be_bytes(sealed_at) })
    }
}

/// The records as they stood at a seal.
pub struct Snapshot {
    database: Database,
    previous_seal: u64,
}

impl Snapshot {
    /// The records that the epoch has to account for, in key order: those that are not deleted, and
    /// those that it deleted itself.
    pub fn records(&self) -> impl Iterator<Item = Result<(Key, Record), StoreError>> + '_ {
        let all = self.database.walk(Family::Records, &[], Direction::Forward, Default::default());
        all.map(Record::under_key).filter(|entry| {
            entry.as_ref().map_or(true, |(_, record)| record.outlives(self.previous_seal))
        })
    }
}

impl Store {
    /// An epoch's seal, if it has a durable one.
    pub fn seal_of(&self, epoch: u64) -> Result<Option<Seal>, StoreError> {
        let bytes = self.value(Family::Seals, &epoch.to_be_bytes())?;
        bytes.map(|bytes| Seal::decode(epoch, &bytes)).transpose()
    }

    /// Opens the snapshot of an epoch that is sealed and not yet released, and reads all its records
    /// to see that they are the ones that were sealed.
    pub fn snapshot(&self, epoch: u64) -> Result<Snapshot, StoreError> {
        let last = self.seal_of(epoch)?.map(|seal| seal.last);
        let open = || {
            let path = self.snapshot_path(epoch);
            let database = Database::read_only(&path, &self.key, Family::Records.name())?;
            let (head, _) = database.head()?;
            if Some(head.point.requests()) != last || head.epochs + 1 != epoch {
                return Err(StoreError::Damaged("a snapshot is not its epoch's"));
            }
            database.verify(Family::Records)?;
            Ok(Snapshot { database, previous_seal: head.last_seal })
        };
        open().inspect_err(|error| self.note(error))
    }

    /// Removes an epoch's snapshot, and those of the keys in `deleted` that still hold a record that
    /// was deleted by then. It also merges the small files that seals leave. Nothing depends on this
    /// being done, or done only once.
    pub fn release(&self, seal: &Seal, deleted: &[Key]) -> Result<(), StoreError> {
        for keys in deleted.chunks(KEYS_PER_FRAME) {
            self.change(&Change::Forget(seal.last, keys.to_vec()))?;
        }
        if self.snapshot_path(seal.epoch).exists() {
            self.change(&Change::Release(seal.epoch))?;
        }
        self.merge_small_files()
    }

    /// The writer calls this when the database holds the epoch's requests, and no later one.
    pub(crate) fn take_snapshot(&self, database: &Database, epoch: u64) -> Result<(), StoreError> {
        let path = self.snapshot_path(epoch);
        files::remove(&path)?; // A crash may have left one without its seal.
        database.copy_to(&path)?;
        Ok(files::sync(&self.folder.join("snapshots"))?)
    }

    pub(crate) fn snapshot_path(&self, epoch: u64) -> PathBuf {
        self.folder.join("snapshots").join(epoch.to_string())
    }
}
