//! The snapshots from which sealed epochs are audited.

use rocksdb::Direction;

use crate::{
    Key, Record, Result, Seal, Store, StoreError, database::Database, files::snapshot_path,
    frame::Change, layout::Family,
};

/// The most keys that one frame forgets.
const KEYS_PER_FRAME: usize = 1 << 14;

/// The records as they stood at a seal.
pub struct Snapshot {
    database: Database,
    previous_seal: u64,
}

impl Snapshot {
    /// The records that the epoch has to account for, in key order: those that are not deleted, and
    /// those that it deleted itself.
    pub fn records(&self) -> impl Iterator<Item = Result<(Key, Record)>> + '_ {
        let all = self.database.walk(Family::Records, &[], Direction::Forward, Default::default());
        all.map(Record::under_key).filter(|entry| {
            entry.as_ref().map_or(true, |(_, record)| record.outlives(self.previous_seal))
        })
    }
}

impl Store {
    /// An epoch's seal, if it has a durable one.
    pub fn seal_of(&self, epoch: u64) -> Result<Option<Seal>> {
        let bytes = self.reading(None).value(Family::Seals, &epoch.to_be_bytes())?;
        bytes.map(|bytes| Seal::decode(epoch, &bytes)).transpose()
    }

    /// Opens the snapshot of an epoch that is sealed and not yet released, and reads all its records
    /// to see that they are the ones that were sealed.
    pub fn snapshot(&self, epoch: u64) -> Result<Snapshot> {
        let last = self.seal_of(epoch)?.map(|seal| seal.last);
        let open = || {
            let path = snapshot_path(&self.folder, epoch);
            let database = Database::read_only(&path, &self.key, Family::Records.name())?;
            let head = database.head()?;
            if Some(head.point.requests()) != last || head.epochs + 1 != epoch {
                return Err(StoreError::Damaged("a snapshot is not its epoch's"));
            }
            database.verify(Family::Records)?;
            Ok(Snapshot { database, previous_seal: head.last_seal })
        };
        open().inspect_err(|error| self.note(error))
    }

    /// Removes an epoch's snapshot, and those of the keys in `deleted` that still hold a record that
    /// was deleted by then. It also trims the records' cache, and merges the small files that seals
    /// leave. Nothing depends on this being done, or done only once.
    pub fn release(&self, seal: &Seal, deleted: &[Key]) -> Result<()> {
        self.forget(seal, deleted)?;
        if snapshot_path(&self.folder, seal.epoch).exists() {
            self.change(&Change::Release(seal.epoch))?;
        }
        self.tidy()
    }

    /// Removes those of the keys in `deleted` that still hold a record that was deleted by `seal`.
    pub fn forget(&self, seal: &Seal, deleted: &[Key]) -> Result<()> {
        let forget = |keys: &[Key]| self.change(&Change::Forget(seal.last, keys.to_vec()));
        deleted.chunks(KEYS_PER_FRAME).try_for_each(forget)
    }

    /// Trims the records' cache, and merges small files. It lists all the database's files to do so.
    pub fn tidy(&self) -> Result<()> {
        self.with_database(Database::trim_records_cache)?;
        self.merge_small_files()
    }

    /// Merges runs of small files. Reads and writes go on meanwhile.
    pub(super) fn merge_small_files(&self) -> Result<()> {
        for (family, start, end) in self.with_database(Database::due_merges)? {
            self.with_database(|database| {
                database.merge(family, &start, &end);
                Ok(())
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Commit, StoreKey};

    #[test]
    fn a_release_trims_a_cache_that_is_out_of_proportion_to_the_records() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path(), &StoreKey::new(&[0; 32])).unwrap();
        // These take less than a hundredth of their size in a file, and all of it in the cache.
        let records = (0..100).map(|n| ([n; 32], vec![1; 1 << 16])).collect();
        let commit: Commit = Commit { records, ..Commit::default() };
        store.append(store.lock([]), |_| Ok::<_, ()>(vec![commit])).unwrap();
        let seal = store.seal(0).unwrap().unwrap();
        let cache = store.with_database(|database| Ok(database.records_cache.clone()));
        let cache = cache.unwrap().unwrap();
        assert_eq!(store.records(&[0; 32]).count(), 100);
        assert!(cache.get_usage() > 6 << 20);
        store.release(&seal, &[]).unwrap();
        assert!(cache.get_usage() < 3 << 20);
    }
}
