//! The records that a request has read, and the rule that keeps them current.
//!
//! Records are read under their key locks, before the ordering lock is taken. But a key may depend on
//! the sequence number, as a new hold's does, or on a record that has changed since the plan. Such a
//! record is read under the ordering lock, where the store is exact, and is written without its own
//! lock. So is every record of a step that nobody signs. A request that read any record before such an
//! *unlocked write* therefore reads all its records again.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    sync::atomic::Ordering::Relaxed,
};

use sumac_circuits::slot::Record;
use sumac_protocol::F;
use sumac_storage::{Commit, JournalPosition, Key, KeyGuard, StoreError};

use super::Executor;
use crate::service::stored::{self, JournalEntry};

pub(super) struct ReadSet<'e> {
    executor: &'e Executor,
    /// Where the store stood before the first read, and later where the request runs.
    position: JournalPosition,
    /// Each record as it is on the disk, or on its way there.
    records: BTreeMap<Key, Option<sumac_storage::Record>>,
    locked: Vec<Key>,
}

impl<'e> ReadSet<'e> {
    /// An empty set. `position` has to be taken before the first read.
    pub fn new(executor: &'e Executor, position: JournalPosition) -> Self {
        Self { executor, position, records: BTreeMap::new(), locked: Vec::new() }
    }

    pub fn position(&self) -> JournalPosition {
        self.position
    }

    /// The record that counts as stored under `key`. It is read from the store unless the set has it.
    pub fn get(&mut self, key: F) -> Result<Option<Record>, StoreError> {
        let key = key.to_bytes_be();
        let record = match self.records.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(fetch(self.executor, &key)?),
        };
        let record = record.as_ref().filter(|record| record.outlives(self.position.last_seal));
        let fields = self.executor.service.app.shape().value_fields;
        record.map(|record| stored::record(record, fields)).transpose()
    }

    /// Runs `rules`, which read through this set. Fails if any of their reads did.
    pub fn serve<T>(
        &mut self,
        rules: impl FnOnce(&mut dyn FnMut(F) -> Option<Record>) -> T,
    ) -> Result<T, StoreError> {
        checking_reads(|key: &F| self.get(*key), |read| rules(&mut |key| read(&key)))
    }

    /// Locks every key that has been read, and reads each record again.
    pub fn lock(&mut self) -> Result<KeyGuard<'e>, StoreError> {
        self.locked = self.records.keys().copied().collect();
        let locks = self.executor.service.store.lock(&self.locked);
        for (key, record) in &mut self.records {
            *record = fetch(self.executor, key)?;
        }
        Ok(locks)
    }

    /// Moves on to the request's own `position`. The caller holds the ordering lock.
    pub fn advance(&mut self, position: JournalPosition) {
        if self.executor.unlocked_write.load(Relaxed) >= self.position.seq {
            self.records.clear();
        }
        self.position = position;
    }

    /// Makes later reads see what the step at `seq` has written, which the store does not have yet.
    pub fn apply(&mut self, seq: u64, commit: &Commit<JournalEntry>) {
        for (key, value) in &commit.records {
            self.records
                .insert(*key, Some(sumac_storage::Record { time: seq, value: value.clone() }));
        }
    }

    /// Tells other requests if `commits` make an unlocked write. The caller holds the ordering lock.
    pub fn finish(self, commits: &[Commit<JournalEntry>]) {
        let mut written = commits.iter().flat_map(|commit| &commit.records);
        if written.any(|(key, _)| !self.locked.contains(key)) {
            self.executor.unlocked_write.store(self.position.seq, Relaxed);
        }
    }
}

/// Runs `work` with a form of `read` that cannot fail, as an app's rules need. A read that fails looks
/// absent to `work`, so its result is dropped and the error is returned.
pub(crate) fn checking_reads<K: ?Sized, V, T>(
    mut read: impl FnMut(&K) -> Result<Option<V>, StoreError>,
    work: impl FnOnce(&mut dyn FnMut(&K) -> Option<V>) -> T,
) -> Result<T, StoreError> {
    let mut failure = None;
    let output = work(&mut |key| read(key).map_err(|error| failure = Some(error)).ok().flatten());
    failure.map_or(Ok(output), Err)
}

fn fetch(executor: &Executor, key: &Key) -> Result<Option<sumac_storage::Record>, StoreError> {
    let record = executor.service.store.latest_record(key)?;
    #[cfg(feature = "testing")]
    if let Some(filter) = &executor.service.filter {
        return Ok(filter.read(key, record));
    }
    Ok(record)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_that_fails_is_an_error_even_if_later_reads_succeed() {
        let read = |key: &u8| if *key == 0 { Err(StoreError::Pruned(0)) } else { Ok(Some(*key)) };
        assert_eq!(checking_reads(read, |read| [read(&1), read(&2)]).unwrap(), [Some(1), Some(2)]);
        assert!(checking_reads(read, |read| [read(&0), read(&1)]).is_err());
    }
}
