//! RocksDB itself. Nothing is read from it but through here, where every value is authenticated.

mod check;
mod merge;
mod moments;
mod options;
#[cfg(test)]
mod tests;
mod weighed;

use std::{array, iter, path::Path};

use rocksdb::{
    Cache, ColumnFamily, DB, Direction, IteratorMode, ReadOptions, WriteBatch, WriteOptions,
    checkpoint::Checkpoint,
};
use serde::{Deserialize, Serialize};

use crate::{
    Entry, Point, Result, StoreError, StoreKey, files,
    frame::{Frame, Frames, Mark},
    key::{Hash, Purpose, Tag},
    layout::{FORMAT, Family, JOURNAL, Sums, Weighed, add_gains},
};
use moments::Engine;

pub(crate) use check::{Tally, is_read_on_opening};
pub use moments::MOMENT_LIFETIME;

/// The key, in the default family, that is there if tags are cut to [`SHORT_TAG_BYTES`].
const SHORT_TAGS: &str = "short tags";
const SHORT_TAG_BYTES: usize = 8;

/// The key, in the default family, of the point up to which the journal is pruned.
const PRUNED: &str = "pruned";

/// Where a store stands.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// The journal's end.
    pub point: Point,
    /// The number of seals, and the last sequence number under the latest.
    pub epochs: u64,
    pub last_seal: u64,
}

/// What is stored of each family's sum.
pub(crate) type Checks = [Hash; 8];

pub(crate) struct Database {
    pub db: Engine,
    key: StoreKey,
    /// How much of a value's tag is stored with it.
    tag_bytes: usize,
    /// The cache of the records' blocks, if the database is open for writing.
    pub records_cache: Option<Cache>,
    /// The cache of all other blocks, if the database is open for writing.
    history_cache: Option<Cache>,
}

impl Database {
    /// Opens the database at `path`. If it has to `create` one, that is empty.
    pub fn open(path: &Path, key: &StoreKey, create: bool) -> Result<Self> {
        if !create && !path.join("CURRENT").exists() {
            return Err(StoreError::Journal("the database is missing"));
        }
        files::private_folder(path)?;
        let (mut options, families, [records, mut history]) = options::serving();
        options.create_if_missing(create);
        let mut database = Self::of(DB::open_cf_descriptors(&options, path, families)?, key)?;
        database.records_cache = Some(records);

        let mut batch = WriteBatch::default();
        batch.put("format", FORMAT.to_be_bytes());
        if create && database.db.get("format")?.is_none() {
            batch.put("key", key.id());
            batch.put(SHORT_TAGS, []);
            database.write(batch, &Head::default(), &Sums::default())?;
            database.tag_bytes = SHORT_TAG_BYTES;
        } else if format_of(&database.db).is_some_and(|format| format < FORMAT) {
            database.write_beside_head(batch)?;
        }
        if database.tag_bytes == SHORT_TAG_BYTES {
            history.set_capacity(options::HISTORY_CACHE_BYTES);
        }
        database.history_cache = Some(history);
        Ok(database)
    }

    /// Gives the tables as large a cache as the records have, for as long as the database is open.
    pub fn enlarge_history_cache(&self) {
        if let Some(mut cache) = self.history_cache.clone() {
            cache.set_capacity(options::CACHE_BYTES);
        }
    }

    /// Opens every family to read, which needs no room on the disk.
    pub fn open_to_read(path: &Path, key: &StoreKey) -> Result<Self> {
        let (options, families, _) = options::serving();
        Self::of(DB::open_cf_descriptors_read_only(&options, path, families, false)?, key)
    }

    /// Opens one family to read, whatever state the others are in and whoever else has them open.
    pub fn read_only(path: &Path, key: &StoreKey, family: &str) -> Result<Self> {
        Self::of(DB::open_cf_for_read_only(&options::scanning(), path, [family], false)?, key)
    }

    /// Fails if `db` has another key or an unknown format. If damage hides those, it hides the head
    /// too, and is reported for that.
    fn of(db: DB, key: &StoreKey) -> Result<Self> {
        if let Some(format) = format_of(&db).filter(|format| !(1..=FORMAT).contains(format)) {
            return Err(StoreError::Format(format));
        } else if db.get("key").ok().flatten().is_some_and(|id| id != key.id()) {
            return Err(StoreError::OtherKey);
        }
        let tag_bytes = match db.get(SHORT_TAGS).map_err(StoreError::from) {
            Ok(Some(_)) => SHORT_TAG_BYTES,
            Err(error) if !error.halts() => return Err(error),
            _ => size_of::<Tag>(),
        };
        let db = Engine::new(db, |_| Default::default());
        Ok(Self { db, key: key.clone(), tag_bytes, records_cache: None, history_cache: None })
    }

    pub fn head(&self) -> Result<Head> {
        Ok(self.head_with(&ReadOptions::default())?.0)
    }

    pub fn head_with(&self, options: &ReadOptions) -> Result<(Head, Checks)> {
        let stored = self.db.get_opt("head", options)?;
        let head = stored.and_then(|bytes| self.key.open(Purpose::Head, &bytes));
        head.ok_or(StoreError::Damaged("its head has been altered"))
    }

    /// The sums that the head was written with. A store that an older build wrote last has none.
    pub fn stored_sums(&self) -> Result<Option<Sums>> {
        let (Head { point, .. }, checks) = self.head_with(&ReadOptions::default())?;
        let masked = self.db.get("sums")?.unwrap_or_default();
        let Ok(masked) = <[[u8; 16]; 8]>::try_from(masked.as_chunks().0) else { return Ok(None) };
        let sums = self.key.mask(&masked.map(u128::from_be_bytes), &point.hash);
        Ok((self.checks(&sums, &point) == checks).then_some(sums))
    }

    fn checks(&self, sums: &Sums, end: &Point) -> Checks {
        array::from_fn(|number| self.key.check(Family::all()[number], sums[number], &end.hash))
    }

    /// The point up to which the journal has been pruned.
    pub fn pruned(&self) -> Result<Point> {
        let Some(stored) = self.db.get(PRUNED)? else { return Ok(Point::default()) };
        let point = self.key.open(Purpose::Pruned, &stored);
        point.ok_or(StoreError::Damaged("the note of what is pruned has been altered"))
    }

    pub fn get(
        &self,
        family: Family,
        key: &[u8],
        options: &ReadOptions,
    ) -> Result<Option<Vec<u8>>> {
        let stored = self.db.get_pinned_cf_opt(self.handle(family.name()), key, options)?;
        stored.map(|stored| Ok(self.authentic(family, key, &stored)?.0.to_vec())).transpose()
    }

    /// The entries from `start` on, in either direction. RocksDB's own iterator looks one entry ahead,
    /// over any number of tombstones. This one moves only when it is asked for an entry.
    pub fn walk<'a>(
        &'a self,
        family: Family,
        start: &[u8],
        direction: Direction,
        options: ReadOptions,
    ) -> impl Iterator<Item = Result<Entry>> + use<'a> {
        let mut cursor = self.db.raw_iterator_cf_opt(self.handle(family.name()), options);
        let (mut start, mut has_ended) = (Some(start.to_vec()), false);
        iter::from_fn(move || {
            match (start.take(), direction) {
                _ if has_ended => return None,
                (Some(start), Direction::Forward) => cursor.seek(start),
                (Some(start), Direction::Reverse) => cursor.seek_for_prev(start),
                (None, Direction::Forward) => cursor.next(),
                (None, Direction::Reverse) => cursor.prev(),
            }
            let Some((key, stored)) = cursor.item() else {
                has_ended = true;
                return cursor.status().err().map(|error| Err(error.into()));
            };
            Some(
                self.authentic(family, key, stored)
                    .map(|(value, _)| (key.to_vec(), value.to_vec())),
            )
        })
    }

    /// The journal's frames from `mark` on, each authentic and in its place.
    pub fn frames_from(&self, mark: Mark) -> impl Frames {
        let (start, mut uncached) = (mark.to_key(), ReadOptions::default());
        uncached.fill_cache(false);
        let mode = IteratorMode::From(&start, Direction::Forward);
        self.db.iterator_cf_opt(self.handle(JOURNAL), uncached, mode).map(|entry| {
            let (key, bytes) = entry.map_err(|error| match error.into() {
                StoreError::Damaged(what) => StoreError::Journal(what),
                error => error,
            })?;
            let frame = Frame::open(&self.key, bytes.into());
            let frame = frame.filter(|frame| *key == *frame.point.mark.to_key());
            frame.ok_or(StoreError::Journal("a frame has been altered"))
        })
    }

    /// The journal after `start`, which has to reach `goal`.
    pub fn frames(&self, start: Point, goal: Mark) -> impl Frames {
        self.frames_from(start.mark).following(start, goal, StoreError::Journal)
    }

    /// The write that stores `frames`, and then each of `weighed` in turn. Brings `sums` up to date
    /// with it.
    pub fn prepare<'a>(
        &self,
        frames: &[&Frame],
        weighed: impl Iterator<Item = &'a Weighed>,
        sums: &mut Sums,
    ) -> WriteBatch {
        // A frame's values take about as much room as the frame.
        let bytes: usize = frames.iter().map(|frame| 2 * frame.bytes.len()).sum();
        let mut batch = WriteBatch::with_capacity_bytes(bytes);
        self.put_frames(&mut batch, frames.iter().copied());
        let handles = Family::all().map(|family| self.handle(family.name()));
        for Weighed { values, gains } in weighed {
            for ((family, key), value) in values {
                match value {
                    Some(value) => batch.put_cf(handles[family.number()], key, value),
                    None => batch.delete_cf(handles[family.number()], key),
                }
            }
            add_gains(sums, gains);
        }
        batch
    }

    fn put_frames<'a>(&self, batch: &mut WriteBatch, frames: impl IntoIterator<Item = &'a Frame>) {
        let journal = self.handle(JOURNAL);
        for frame in frames {
            batch.put_cf(journal, frame.point.mark.to_key(), &frame.bytes);
        }
    }

    /// Writes `batch` durably, with the head and the sums that it leads to.
    pub fn write(&self, mut batch: WriteBatch, head: &Head, sums: &Sums) -> Result<()> {
        batch.put("head", self.key.sign(Purpose::Head, &(head, self.checks(sums, &head.point))));
        let masked = self.key.mask(sums, &head.point.hash);
        batch.put("sums", masked.map(u128::to_be_bytes).as_flattened());
        self.db.expire_moments();
        self.write_beside_head(batch)
    }

    /// Writes `batch` durably. It changes no family's sum, and not the journal's end.
    fn write_beside_head(&self, batch: WriteBatch) -> Result<()> {
        let mut options = WriteOptions::default();
        options.set_sync(true);
        Ok(self.db.write_opt(batch, &options)?)
    }

    /// Puts back, durably, frames that were pruned.
    pub fn restore_frames(&self, frames: &[Frame]) -> Result<()> {
        let mut batch = WriteBatch::default();
        self.put_frames(&mut batch, frames);
        self.write_beside_head(batch)
    }

    /// Notes durably that the journal is pruned up to `point`, in one write with `batch`.
    pub fn set_pruned(&self, point: Point, mut batch: WriteBatch) -> Result<()> {
        if point == Point::default() {
            batch.delete(PRUNED);
        } else {
            batch.put(PRUNED, self.key.sign(Purpose::Pruned, &point));
        }
        self.write_beside_head(batch)
    }

    /// Removes the frames up to `point`, and frees their room.
    pub fn drop_frames(&self, point: Point) -> Result<()> {
        let (journal, mut batch) = (self.handle(JOURNAL), WriteBatch::default());
        let (first, last) = (Mark::default().to_key(), point.mark.to_key());
        batch.delete_range_cf(journal, &first, &[&last[..], &[0]].concat());
        self.set_pruned(point, batch)?;
        self.db.delete_file_in_range_cf(journal, &first, &last)?;
        self.merge(JOURNAL, &first, &last);
        Ok(())
    }

    pub fn write_snapshot(&self, path: &Path) -> Result<()> {
        Ok(Checkpoint::new(&*self.db)?.create_checkpoint(path)?)
    }

    /// A stored value without its tag, and its weight.
    fn authentic<'a>(
        &self,
        family: Family,
        key: &[u8],
        stored: &'a [u8],
    ) -> Result<(&'a [u8], u128)> {
        let altered = || StoreError::Damaged(family.complaint());
        let length = stored.len().checked_sub(self.tag_bytes).ok_or_else(altered)?;
        let (value, tag) = stored.split_at(length);
        let (expected, weight) = self.key.weigh(family, key, value);
        expected.starts_with(tag).then_some((value, weight)).ok_or_else(altered)
    }

    fn handle(&self, name: &str) -> &ColumnFamily {
        self.db.cf_handle(name).expect("only families that were opened are used")
    }
}

fn format_of(db: &DB) -> Option<u32> {
    Some(u32::from_be_bytes(db.get("format").ok()??.try_into().ok()?))
}
