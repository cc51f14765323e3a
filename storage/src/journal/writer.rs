//! Turning frames into records and tables. New frames and replayed ones go the same way.

use std::{collections::BTreeSet, iter, mem, path::Path, time::Instant};

use rocksdb::{Direction, ReadOptions};
use sumac_host::files::sync_folder_of;

use crate::{
    Archive, Record, Result, Seal, StoreError, Table,
    database::{Database, Head},
    files::{self, Reached},
    frame::{self, Change, Frame, Mark},
    layout::{Family, Sums, Values, Weighed},
};

/// What only the one who is writing needs to know.
#[derive(Default)]
pub(crate) struct Writer {
    /// What is durable.
    pub head: Head,
    sums: Sums,
    reached: Option<Reached>,
    pub archive: Option<Archive>,
    /// RocksDB has failed, and takes no write until it is opened again.
    pub broken: bool,
    /// When that may be tried next.
    pub next_opening: Option<Instant>,
    /// Epochs that need no snapshot, because the frames that are being replayed release it too.
    pub released: BTreeSet<u64>,
    /// The frames up to this mark are replayed and not kept.
    pub pruned: Mark,
    /// Where the last write was to lead. Though it failed, it may turn out to be on the disk.
    attempt: (Head, Sums),
}

/// Frames that will go into one write.
#[derive(Default)]
struct NextWrite<'a> {
    frames: Vec<&'a Frame>,
    /// The values of the frames that came unweighed. They are written first.
    values: Values,
    /// The values of the other frames.
    weighed: Vec<&'a Weighed>,
    /// The last epoch that they seal.
    seal: Option<Seal>,
}

impl Writer {
    pub fn new(head: Head, sums: Sums, reached: Reached, is_writable: bool) -> Self {
        let (reached, attempt) = (Some(reached), (head, sums));
        Self { head, sums, reached, attempt, broken: !is_writable, ..Self::default() }
    }

    /// Goes on with a database that has been opened again, and that stands at `found`.
    pub fn resume(&mut self, found: Head) -> Result<()> {
        if found.point == self.attempt.0.point {
            (self.head, self.sums) = self.attempt;
        } else if found.point != self.head.point {
            return Err(StoreError::Journal("it has lost its latest writes"));
        }
        self.broken = false;
        Ok(())
    }

    /// Writes those of `frames` that `database` lacks. The store's `folder` gets their snapshots.
    pub fn apply(&mut self, folder: &Path, database: &Database, frames: &[Frame]) -> Result<()> {
        let mut next = NextWrite::default();
        for frame in frame::after(self.head.point, frames) {
            if let Some(weighed) = &frame.weighed {
                next.frames.push(frame);
                next.weighed.push(weighed);
                continue;
            }
            let change = frame.change()?;
            if !next.can_take(&change) {
                self.commit(database, mem::take(&mut next))?;
            }
            if let Change::Seal(Seal { epoch, .. }) = change
                && !self.released.contains(&epoch)
            {
                // The database now holds the epoch's requests, and no later one.
                let path = files::snapshot_path(folder, epoch);
                files::remove(&path)?; // A crash may have left one without its seal.
                database.write_snapshot(&path)?;
                sync_folder_of(&path)?;
            }
            next.add(folder, database, frame, change)?;
        }
        self.commit(database, next)
    }

    fn commit(&mut self, database: &Database, next: NextWrite<'_>) -> Result<()> {
        let Some(&&Frame { point, .. }) = next.frames.last() else { return Ok(()) };
        let (mut head, mut sums) = (Head { point, ..self.head }, self.sums);
        if let Some(seal) = next.seal {
            (head.epochs, head.last_seal) = (seal.epoch, seal.last);
        }
        let own = database.weigh(next.values, &Values::new())?;
        let kept = next.frames.partition_point(|frame| frame.point.mark <= self.pruned);
        let weighed = iter::once(&own).chain(next.weighed);
        let batch = database.prepare(&next.frames[kept..], weighed, &mut sums);
        self.attempt = (head, sums);
        database.write(batch, &head, &sums)?;
        (self.head, self.sums) = (head, sums);

        if let Some(reached) = &mut self.reached {
            reached.advance(point);
        }
        Ok(())
    }
}

impl<'a> NextWrite<'a> {
    /// Whether `change` can join these frames. If not, the database has to hold them first.
    fn can_take(&self, change: &Change) -> bool {
        match change {
            // Its values must not be written ahead of earlier ones under the same keys.
            Change::Requests(_) | Change::Put(_) | Change::Preload(_) => {
                self.weighed.is_empty() || !change.touches_requests_data()
            }
            // No earlier frame that is still to be written has weighed these keys.
            Change::Edit(_) | Change::SealWithoutSnapshot(_) => true,
            // The others look at the database.
            _ => false,
        }
    }

    fn add(
        &mut self,
        folder: &Path,
        database: &Database,
        frame: &'a Frame,
        change: Change,
    ) -> Result<()> {
        self.frames.push(frame);
        match change {
            Change::Requests(commits) => {
                frame::add_writes(&mut self.values, frame.previous.requests() + 1, &commits);
            }
            Change::Seal(seal) | Change::SealWithoutSnapshot(seal) => self.set_seal(seal),
            Change::Edit(edits) => frame::add_edits(&mut self.values, edits),
            Change::Put(entries) => self.put(entries),
            Change::Remove(table, start, end) => {
                let (family, mut options) = (Family::Table(table), ReadOptions::default());
                options.set_iterate_upper_bound(end);
                for entry in database.walk(family, &start, Direction::Forward, options) {
                    self.set(family, entry?.0, None);
                }
            }
            Change::Preload(records) => {
                for (key, Record { time, value }) in records {
                    self.set(Family::Records, key, Some(Record::encode(time, &value)));
                }
            }
            Change::Forget(last_seal, keys) => {
                let options = ReadOptions::default();
                for key in keys {
                    let Some(bytes) = database.get(Family::Records, &key, &options)? else {
                        continue;
                    };
                    if !Record::decode(&bytes)?.outlives(last_seal) {
                        self.set(Family::Records, key, None);
                    }
                }
            }
            Change::Adopt(seal, records, entries) => {
                for (key, record) in records {
                    let value = Record::encode(record.time, &record.value);
                    self.set(Family::Records, key, record.outlives(seal.last).then_some(value));
                }
                self.put(entries);
                self.set_seal(seal);
            }
            Change::Release(epoch) => files::remove(&files::snapshot_path(folder, epoch))?,
        }
        Ok(())
    }

    fn set(&mut self, family: Family, key: impl Into<Vec<u8>>, value: Option<Vec<u8>>) {
        self.values.insert((family, key.into()), value);
    }

    fn put(&mut self, entries: Vec<(Table, Vec<u8>, Vec<u8>)>) {
        for (table, key, value) in entries {
            self.set(Family::Table(table), key, Some(value));
        }
    }

    fn set_seal(&mut self, seal: Seal) {
        self.set(Family::Seals, seal.epoch.to_be_bytes(), Some(seal.encode()));
        self.seal = Some(seal);
    }
}
