//! Turning frames into records and tables. New frames and replayed ones go the same way.

use std::{collections::BTreeSet, fs, io, iter, mem, path::Path, time::Instant};

use rocksdb::Direction;

use crate::{
    Archive, Record, Store, StoreError,
    database::{Database, Family, Head, Sums},
    files::{self, Reached},
    frame::{self, Change, Frame, Mark},
    weighed::{self, Values, Weighed},
};

/// The room that a database needs to be opened for writing, besides that for its unflushed writes.
const SPARE_ROOM_BYTES: u64 = 4 << 20;

/// Readers wait while the database is being opened. After an attempt that fails, they have it for
/// this many times as long.
const PAUSE_FACTOR: u32 = 10;

/// What only the one who is writing needs to know.
#[derive(Default)]
pub(crate) struct Writer {
    /// What is durable.
    pub head: Head,
    sums: Sums,
    reached: Option<Reached>,
    pub archive: Option<Archive>,
    /// RocksDB has failed, and takes no write until it is opened again.
    broken: bool,
    /// When that may be tried next.
    next_opening: Option<Instant>,
    /// Epochs that need no snapshot, because the frames that are being replayed release it too.
    pub released: BTreeSet<u64>,
    /// The frames up to this mark are replayed and not kept.
    pub pruned: Mark,
    /// Where the last write was to lead. Though it failed, it may turn out to be on the disk.
    attempt: (Head, Sums),
}

/// Frames that will go into one write.
#[derive(Default)]
struct Draft<'a> {
    frames: Vec<&'a Frame>,
    /// The values of the frames that came unweighed. They are written first.
    values: Values,
    /// The values of the other frames.
    weighed: Vec<&'a Weighed>,
    /// The epoch that they seal, and its last request.
    seal: Option<(u64, u64)>,
}

impl Writer {
    pub fn new(head: Head, sums: Sums, reached: Reached, is_writable: bool) -> Self {
        let (reached, attempt) = (Some(reached), (head, sums));
        Self { head, sums, reached, attempt, broken: !is_writable, ..Self::default() }
    }

    /// Writes those of `frames` that are not yet written. If it fails, give it the same ones again.
    pub fn write(&mut self, store: &Store, frames: &[Frame]) -> Result<(), StoreError> {
        store.require_trusted()?;
        let written = self.recover(store).and_then(|()| {
            self.archive.as_mut().map_or(Ok(()), |archive| archive.append(frames))?;
            store.with_database(|database| self.apply(store, database, frames))
        });
        self.broken |= matches!(written, Err(StoreError::Database(_)));
        written.inspect_err(|error| store.note(error))
    }

    fn recover(&mut self, store: &Store) -> Result<(), StoreError> {
        if !self.broken {
            return Ok(());
        }
        if self.next_opening.is_some_and(|next| Instant::now() < next) {
            return Err(io::Error::other("the database cannot be opened for writing").into());
        }
        let path = store.folder.join("db");
        if store.is_readable() {
            require_room(&path)?;
        }
        let (mut database, started) = (store.database.write(), Instant::now());
        *database = None;
        let reopened = Database::open(&path, &store.key, false).inspect_err(|_| {
            *database = Database::open_to_read(&path, &store.key).ok();
            self.next_opening = Some(Instant::now() + PAUSE_FACTOR * started.elapsed());
        })?;
        let (found, _) = database.insert(reopened).head()?;
        if found.point == self.attempt.0.point {
            (self.head, self.sums) = self.attempt;
        } else if found.point != self.head.point {
            return Err(StoreError::Journal("it has lost its latest writes"));
        }
        self.broken = false;
        Ok(())
    }

    fn apply(
        &mut self,
        store: &Store,
        database: &Database,
        frames: &[Frame],
    ) -> Result<(), StoreError> {
        let mut draft = Draft::default();
        for frame in frame::after(self.head.point, frames) {
            if let Some(weighed) = &frame.weighed {
                draft.frames.push(frame);
                draft.weighed.push(weighed);
                continue;
            }
            let change = frame.change()?;
            if !draft.can_take(&change) {
                self.commit(database, mem::take(&mut draft))?;
            }
            match &change {
                Change::Seal(seal) if !self.released.contains(&seal.epoch) => {
                    store.take_snapshot(database, seal.epoch)?;
                }
                _ => {}
            }
            draft.add(store, database, frame, change)?;
        }
        self.commit(database, draft)
    }

    fn commit(&mut self, database: &Database, draft: Draft<'_>) -> Result<(), StoreError> {
        let Some(&&Frame { point, .. }) = draft.frames.last() else { return Ok(()) };
        let (epochs, last_seal) = draft.seal.unwrap_or((self.head.epochs, self.head.last_seal));
        let (head, mut sums) = (Head { point, epochs, last_seal }, self.sums);
        let own = Weighed::new(database, draft.values, &Values::new())?;
        let kept = draft.frames.partition_point(|frame| frame.point.mark <= self.pruned);
        let batch = database.prepare(
            &draft.frames[kept..],
            iter::once(&own).chain(draft.weighed),
            &mut sums,
        );
        self.attempt = (head, sums);
        database.write(batch, &head, &sums)?;
        (self.head, self.sums) = (head, sums);

        if let Some(reached) = &mut self.reached {
            reached.advance(point);
        }
        Ok(())
    }
}

/// Fails unless the disk has room to open the database at `path`, which flushes its logs.
fn require_room(path: &Path) -> io::Result<()> {
    let mut needed = SPARE_ROOM_BYTES;
    for log in files::with_extension(path, "log")? {
        needed += fs::metadata(log)?.len();
    }
    files::require_room(path, needed)
}

impl<'a> Draft<'a> {
    /// Whether `change` can join these frames. If not, the database has to hold them first.
    fn can_take(&self, change: &Change) -> bool {
        match change {
            // Its values must not be written ahead of earlier ones under the same keys.
            Change::Requests(_) | Change::Put(_) | Change::Preload(_) => {
                self.weighed.is_empty() || !change.touches_requests_data()
            }
            // The others look at the database.
            _ => false,
        }
    }

    fn add(
        &mut self,
        store: &Store,
        database: &Database,
        frame: &'a Frame,
        change: Change,
    ) -> Result<(), StoreError> {
        self.frames.push(frame);
        let mut set = |family, key, value| _ = self.values.insert((family, key), value);
        match change {
            Change::Requests(commits) => {
                weighed::add_requests(&mut self.values, frame.previous.requests() + 1, &commits);
            }
            Change::Seal(seal) => {
                set(Family::Seals, seal.epoch.to_be_bytes().into(), Some(seal.encode()));
                self.seal = Some((seal.epoch, seal.last));
            }
            Change::Put(entries) => {
                for (table, key, value) in entries {
                    set(Family::Table(table), key, Some(value));
                }
            }
            Change::Remove(table, start, end) => {
                for entry in database.walk(
                    Family::Table(table),
                    &start,
                    Direction::Forward,
                    Default::default(),
                ) {
                    match entry? {
                        (key, _) if key < end => set(Family::Table(table), key, None),
                        _ => break,
                    }
                }
            }
            Change::Preload(records) => {
                for (key, record) in records {
                    set(Family::Records, key.into(), Some(record.encode()));
                }
            }
            Change::Forget(last_seal, keys) => {
                for key in keys {
                    let Some(bytes) = database.get(Family::Records, &key)? else { continue };
                    if !Record::decode(&bytes)?.outlives(last_seal) {
                        set(Family::Records, key.into(), None);
                    }
                }
            }
            Change::Adopt(seal, records, entries) => {
                for (key, record) in records {
                    let value = record.outlives(seal.last).then(|| record.encode());
                    set(Family::Records, key.into(), value);
                }
                for (table, key, value) in entries {
                    set(Family::Table(table), key, Some(value));
                }
                set(Family::Seals, seal.epoch.to_be_bytes().into(), Some(seal.encode()));
                self.seal = Some((seal.epoch, seal.last));
            }
            Change::Release(epoch) => files::remove(&store.snapshot_path(epoch))?,
        }
        Ok(())
    }
}
