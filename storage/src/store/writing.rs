//! Every change to a store, and the reads that see changes which are not yet durable.

use parking_lot::MutexGuard;

use crate::{
    Commit, Edit, JournalPosition, Key, KeyGuard, Point, Record, Result, Seal, SerialTimes, Store,
    StoreError, Table,
    frame::{self, Change, Frame, Mark},
    journal::{Order, Stopwatch, Writer},
    layout::Values,
};

impl Store {
    /// Gives the next position to `run`, and queues the commits that it returns at consecutive
    /// positions. Returns the first sequence number. If `run` fails, no position is used. Nothing else
    /// is ordered meanwhile, so `run` has to be quick.
    ///
    /// The commits are one frame: no seal comes between them, and the disk, an archive and a backup
    /// each hold all of them or none.
    ///
    /// `locks` are released as soon as later requests can read the writes. Only then is each entry
    /// turned into bytes, which must not panic: every later write waits for it.
    pub fn append<T: Into<Vec<u8>>, E>(
        &self,
        locks: KeyGuard<'_>,
        run: impl FnOnce(JournalPosition) -> Result<Vec<Commit<T>>, E>,
    ) -> Result<u64, E> {
        let mut order = self.journal.order.lock();
        let (first, commits, placed) = self.journal.ordering.time(|| {
            let position = self.position();
            let commits = run(position)?;
            let placed =
                (!commits.is_empty()).then(|| self.journal.place_requests(&mut order, &commits));
            Ok((position.seq, commits, placed))
        })?;
        drop((order, locks));
        let Some((place, replaced)) = placed else { return Ok(first) };

        let commits: Vec<_> = commits.into_iter().map(Commit::encode_entry).collect();
        let weighed = replaced.and_then(|replaced| {
            let mut values = Values::new();
            frame::add_writes(&mut values, first, &commits);
            // If a read fails, the writer tries it again and reports the failure.
            self.with_database(|database| database.weigh(values, &replaced)).ok()
        });
        self.journal.chain.add(&self.key, place, Change::Requests(commits).encode(), weighed);
        Ok(first)
    }

    /// Returns once every request up to `seq` is on the disk.
    pub fn sync(&self, seq: u64) -> Result<()> {
        self.write_until(Mark { seq: seq.min(self.position().seq - 1), step: 0 })
    }

    /// Returns once every write so far is on the disk. Fails if the store is damaged or held.
    pub fn sync_all(&self) -> Result<()> {
        self.require_trusted()?;
        let end = self.journal.order.lock().end;
        self.write_until(end)
    }

    /// Ends the open epoch, if it has a request. Returns the latest seal, once that is durable.
    pub fn seal(&self, sealed_at: u64) -> Result<Option<Seal>> {
        self.seal_by(Change::Seal, sealed_at)
    }

    /// Ends the open epoch as [`Self::seal`] does, but takes no snapshot, and so costs one small write.
    /// [`Self::written`] gives the records that the epoch touched.
    pub fn seal_without_snapshot(&self, sealed_at: u64) -> Result<Option<Seal>> {
        self.seal_by(Change::SealWithoutSnapshot, sealed_at)
    }

    fn seal_by(&self, change: fn(Seal) -> Change, sealed_at: u64) -> Result<Option<Seal>> {
        self.sync_if_failing()?;
        let order = self.journal.order.lock();
        let JournalPosition { seq, epoch, last_seal } = self.position();
        if seq - 1 > last_seal {
            self.write_change(order, &change(Seal { epoch, last: seq - 1, sealed_at }))?;
            return self.seal_of(epoch);
        }
        let end = order.end;
        drop(order);
        self.write_until(end)?;
        self.seal_of(epoch - 1)
    }

    /// Moves on to the end of an epoch that ran elsewhere, with the records that have changed since
    /// the last seal and with `entries`, in one durable write. The journal has no entries for those
    /// requests, and there is no snapshot. If it fails, the write may still be made later.
    pub fn adopt(
        &self,
        seal: Seal,
        records: Vec<(Key, Record)>,
        entries: Vec<(Table, Vec<u8>, Vec<u8>)>,
    ) -> Result<()> {
        self.sync_if_failing()?;
        let order = self.journal.order.lock();
        let JournalPosition { seq, epoch, last_seal } = self.position();
        if seq - 1 > last_seal || seal.last < seq || seal.epoch < epoch {
            let reason = "an epoch from elsewhere has to come after the store's last seal";
            return Err(StoreError::Held(reason.to_owned()));
        }
        self.write_change(order, &Change::Adopt(seal, records, entries))
    }

    /// Writes records that no request made. An audit passes only if genesis declares them.
    pub fn preload(&self, records: &[(Key, Record)]) -> Result<()> {
        self.change(&Change::Preload(records.to_vec()))
    }

    /// Writes entries, atomically and durably. If that fails, they may still be written later, though
    /// not after any write that is asked for later.
    pub fn put(&self, entries: &[(Table, Vec<u8>, Vec<u8>)]) -> Result<()> {
        self.change(&Change::Put(entries.to_vec()))
    }

    /// Writes and removes entries, on the terms of [`Self::put`]. No request and no other method may
    /// ever write these keys. In return, the values that they replace are read in parallel and before
    /// the edit is queued, so a long list of edits does not hold up requests.
    ///
    /// Entries that are edited are state, and not history. So from its first edit on, an open store
    /// keeps as large a cache for its tables as for its records.
    pub fn edit(&self, edits: Vec<Edit>) -> Result<()> {
        // Every earlier edit is now in the database, and no other is queued until this one is.
        let _editing = self.editing.lock();
        self.sync_if_failing()?;
        let mut values = Values::new();
        frame::add_edits(&mut values, edits.clone());
        let weighed = self.with_database(|database| {
            database.enlarge_history_cache();
            database.weigh_in_parallel(values)
        })?;
        let change = Change::Edit(edits);
        let encoded = change.encode();
        let place = self.journal.place_change(&mut self.journal.order.lock(), &change);
        let mark = place.mark;
        self.journal.chain.add(&self.key, place, encoded, Some(weighed));
        self.write_until(mark)
    }

    /// Removes the entries from `start` on that are before `end`, on the terms of [`Self::put`].
    pub fn remove(&self, table: Table, start: &[u8], end: &[u8]) -> Result<()> {
        if self.range(table, start, end, 1)?.is_empty() {
            return Ok(());
        }
        self.change(&Change::Remove(table, start.to_vec(), end.to_vec()))
    }

    /// Where the next request will stand.
    pub fn position(&self) -> JournalPosition {
        *self.journal.next.lock()
    }

    /// The last durable sequence number, and the number of durable seals. No seal that is still to
    /// come lies before that sequence number.
    pub fn durable(&self) -> (u64, u64) {
        let head = self.journal.durable();
        (head.point.requests(), head.epochs)
    }

    /// The end of the durable journal.
    pub fn end(&self) -> Point {
        self.journal.durable().point
    }

    /// Why writes fail just now, if they do for a reason that may pass, such as a full disk.
    pub fn failure(&self) -> Option<String> {
        self.journal.pending.read().failure.clone()
    }

    /// The latest record under `key`, which may not be durable yet. This is for a request that is
    /// about to be ordered, so it fails for as long as writes do.
    pub fn latest_record(&self, key: &Key) -> Result<Option<Record>> {
        let queued = self.journal.pending.read().unless_failing()?.records.get(key).cloned();
        queued.map_or_else(|| self.record(key), |record| Ok(Some(record)))
    }

    /// The latest value under `key` in [`Table::Index`], on the terms of [`Self::latest_record`].
    pub fn latest_index(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let queued = self.journal.pending.read().unless_failing()?.index.get(key).cloned();
        queued.map_or_else(|| self.get(Table::Index, key), |(_, value)| Ok(value))
    }

    /// Makes a change durably. If that fails, the change may still be made later, in its place.
    pub(super) fn change(&self, change: &Change) -> Result<()> {
        self.sync_if_failing()?;
        self.write_change(self.journal.order.lock(), change)
    }

    /// Gives `change` the next place, releases the ordering lock, and waits until it is durable.
    fn write_change(&self, mut order: MutexGuard<'_, Order>, change: &Change) -> Result<()> {
        let place = self.journal.place_change(&mut order, change);
        drop(order);
        let mark = place.mark;
        self.journal.chain.add(&self.key, place, change.encode(), None);
        self.write_until(mark)
    }

    /// If the last write failed, tries it again. Fails if the store is damaged or held.
    pub fn sync_if_failing(&self) -> Result<()> {
        if self.failure().is_some() { self.sync_all() } else { self.require_trusted() }
    }

    /// Runs `work`, and returns what all threads spent in the serial stages meanwhile. Only one such
    /// measurement can be made at a time.
    pub fn time_serial_stages<T>(&self, work: impl FnOnce() -> T) -> (T, SerialTimes) {
        let journal = &self.journal;
        let stopwatches = [&journal.ordering, &journal.chain.chaining, &journal.writing];
        stopwatches.into_iter().for_each(Stopwatch::start);
        let output = work();
        let [ordering, chaining, writing] = stopwatches.map(Stopwatch::stop);
        (output, SerialTimes { ordering, chaining, writing })
    }

    fn write_until(&self, mark: Mark) -> Result<()> {
        self.journal.write_until(mark, |frames| {
            let mut writer = self.writer.lock();
            let result = self.write_frames(&mut writer, frames);
            (writer.head, result)
        })
    }

    /// Writes those of `frames` that are not yet written, first to the archive. If it fails, give it
    /// the same ones again.
    pub(super) fn write_frames(&self, writer: &mut Writer, frames: &[Frame]) -> Result<()> {
        self.require_trusted()?;
        let written = self.reopen_if_broken(writer).and_then(|()| {
            writer.archive.as_mut().map_or(Ok(()), |archive| archive.append(frames))?;
            self.with_database(|database| writer.apply(&self.folder, database, frames))
        });
        writer.broken |= matches!(written, Err(StoreError::Database(_)));
        written.inspect_err(|error| self.note(error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::StoreKey;

    #[test]
    fn the_tables_get_a_large_cache_only_once_they_are_edited() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::create(folder.path(), &StoreKey::new(&[0; 32])).unwrap();
        let capacity = || {
            store.with_database(|database| {
                let index = database.db.cf_handle("index").unwrap();
                Ok(database.db.property_int_value_cf(index, "rocksdb.block-cache-capacity")?)
            })
        };
        store.put(&[(Table::Index, vec![1], vec![1])]).unwrap();
        assert_eq!(capacity().unwrap(), Some(8 << 20));
        store.edit(vec![Edit { table: Table::Index, key: vec![2], value: None }]).unwrap();
        assert_eq!(capacity().unwrap(), Some(256 << 20));
    }
}
