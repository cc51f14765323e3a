//! RocksDB itself. Nothing is read from it but through here, where every value is authenticated.

use std::{array, path::Path};

use rocksdb::{
    ColumnFamily, ColumnFamilyDescriptor, DB, Direction, IteratorMode, Options, ReadOptions,
    WriteBatch, WriteOptions, checkpoint::Checkpoint,
};
use serde::{Deserialize, Serialize};

use crate::{
    Entry, Point, StoreError, StoreKey, Table, files,
    frame::{Frame, Frames, Mark},
    key::{Hash, Purpose},
    moments::Engine,
    options,
    weighed::Weighed,
};

/// The version of the format: of a store, and of a copy of its journal.
pub const FORMAT: u32 = 1;

pub(crate) const JOURNAL: &str = "journal";

/// A column family that follows from the journal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Family {
    Records,
    Seals,
    Table(Table),
}

impl Family {
    /// Each with its name, and what to say of it if it is altered. Its place here is its number.
    const DESCRIBED: [(Self, &str, &str); 8] = [
        (Self::Records, "records", "its records have been altered"),
        (Self::Seals, "seals", "its seals have been altered"),
        (Self::Table(Table::Index), "index", "its index has been altered"),
        (Self::Table(Table::Batches), "batches", "its batches have been altered"),
        (Self::Table(Table::Chunks), "chunks", "its audit chunks have been altered"),
        (Self::Table(Table::Epochs), "epochs", "its closed epochs have been altered"),
        (Self::Table(Table::Log), "log", "its log of statements has been altered"),
        (Self::Table(Table::Notes), "notes", "its notes have been altered"),
    ];

    pub fn all() -> [Self; 8] {
        Self::DESCRIBED.map(|(family, ..)| family)
    }

    pub fn number(self) -> usize {
        Self::DESCRIBED.iter().position(|(family, ..)| *family == self).expect("each is described")
    }

    pub fn name(self) -> &'static str {
        Self::DESCRIBED[self.number()].1
    }

    pub fn altered(self) -> StoreError {
        StoreError::Damaged(Self::DESCRIBED[self.number()].2)
    }
}

/// Where a store stands.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Head {
    /// The journal's end.
    pub point: Point,
    /// The number of seals, and the last sequence number under the latest.
    pub epochs: u64,
    pub last_seal: u64,
}

/// The sum of each family's weights.
pub(crate) type Sums = [u128; 8];

/// What is stored of each of those sums.
pub(crate) type Checks = [Hash; 8];

pub(crate) struct Database {
    pub db: Engine,
    pub key: StoreKey,
}

impl Database {
    /// Opens the database at `path`. If it has to `create` one, that is empty.
    pub fn open(path: &Path, key: &StoreKey, create: bool) -> Result<Self, StoreError> {
        if !create && !path.join("CURRENT").exists() {
            return Err(StoreError::Journal("the database is missing"));
        }
        files::private_folder(path)?;
        let mut options = options::serving();
        options.create_if_missing(create);
        let db = DB::open_cf_descriptors(&options, path, descriptors(&options))?;
        let database = Self { db: db.into(), key: key.clone() };

        if create && database.db.get("format")?.is_none() {
            let mut batch = WriteBatch::default();
            batch.put("format", FORMAT.to_be_bytes());
            batch.put("key", key.id());
            database.write(batch, &Head::default(), &Sums::default())?;
        }
        database.of_this_format_and_key()
    }

    /// Opens every family to read, which needs no room on the disk.
    pub fn open_to_read(path: &Path, key: &StoreKey) -> Result<Self, StoreError> {
        let options = options::serving();
        let db = DB::open_cf_descriptors_read_only(&options, path, descriptors(&options), false)?;
        Self { db: db.into(), key: key.clone() }.of_this_format_and_key()
    }

    /// Opens one family to read, whatever state the others are in and whoever else has them open.
    pub fn read_only(path: &Path, key: &StoreKey, family: &str) -> Result<Self, StoreError> {
        let options = options::scanning();
        let db = DB::open_cf_for_read_only(&options, path, [family], false)?;
        Self { db: db.into(), key: key.clone() }.of_this_format_and_key()
    }

    /// If either cannot be read, then neither can the head, and the damage is reported for that.
    fn of_this_format_and_key(self) -> Result<Self, StoreError> {
        let [format, key] = ["format", "key"].map(|name| self.db.get(name).ok().flatten());
        match format.and_then(|bytes| bytes.try_into().ok()).map(u32::from_be_bytes) {
            Some(format) if format != FORMAT => Err(StoreError::Format(format)),
            _ if key.is_some_and(|id| id != self.key.id()) => Err(StoreError::OtherKey),
            _ => Ok(self),
        }
    }

    pub fn head(&self) -> Result<(Head, Checks), StoreError> {
        self.head_with(&ReadOptions::default())
    }

    pub fn head_with(&self, options: &ReadOptions) -> Result<(Head, Checks), StoreError> {
        self.decode_head(self.db.get_opt("head", options)?)
    }

    /// The sums that the head was written with. A store that an older build wrote last has none.
    pub fn stored_sums(&self) -> Result<Option<Sums>, StoreError> {
        let (Head { point, .. }, checks) = self.head()?;
        let masked = self.db.get("sums")?.unwrap_or_default();
        let Ok(masked) = <[[u8; 16]; 8]>::try_from(masked.as_chunks().0) else { return Ok(None) };
        let sums = self.key.mask(&masked.map(u128::from_be_bytes), &point.hash);
        Ok((self.checks(&sums, &point) == checks).then_some(sums))
    }

    fn checks(&self, sums: &Sums, end: &Point) -> Checks {
        array::from_fn(|number| self.key.check(Family::all()[number], sums[number], &end.hash))
    }

    pub fn decode_head(&self, stored: Option<Vec<u8>>) -> Result<(Head, Checks), StoreError> {
        let decode =
            |bytes: Vec<u8>| postcard::from_bytes(self.key.open(Purpose::Head, &bytes)?.0).ok();
        stored.and_then(decode).ok_or(StoreError::Damaged("its head has been altered"))
    }

    pub fn get(&self, family: Family, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.get_with(family, key, &ReadOptions::default())
    }

    pub fn get_with(
        &self,
        family: Family,
        key: &[u8],
        options: &ReadOptions,
    ) -> Result<Option<Vec<u8>>, StoreError> {
        let stored = self.db.get_pinned_cf_opt(self.handle(family.name()), key, options)?;
        stored.map(|stored| Ok(self.authentic(family, key, &stored)?.0.to_vec())).transpose()
    }

    /// The weight of the value under `key`, or 0 if there is none.
    pub fn weight(&self, family: Family, key: &[u8]) -> Result<u128, StoreError> {
        let stored = self.db.get_pinned_cf(self.handle(family.name()), key)?;
        stored.map_or(Ok(0), |stored| Ok(self.authentic(family, key, &stored)?.1))
    }

    /// The entries from `start` on, in either direction.
    pub fn walk<'a>(
        &'a self,
        family: Family,
        start: &[u8],
        direction: Direction,
        options: ReadOptions,
    ) -> impl Iterator<Item = Result<Entry, StoreError>> + use<'a> {
        let mode = IteratorMode::From(start, direction);
        self.db.iterator_cf_opt(self.handle(family.name()), options, mode).map(move |entry| {
            let (key, stored) = entry?;
            let value = self.authentic(family, &key, &stored)?.0.to_vec();
            Ok((key.into(), value))
        })
    }

    /// The journal's frames from `mark` on, each authentic and in its place.
    pub fn frames_from(&self, mark: Mark) -> impl Frames {
        let start = mark.to_key();
        let mode = IteratorMode::From(&start, Direction::Forward);
        self.db.iterator_cf_opt(self.handle(JOURNAL), uncached(), mode).map(|entry| {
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
        let journal = self.handle(JOURNAL);
        for frame in frames {
            batch.put_cf(journal, frame.point.mark.to_key(), &frame.bytes);
        }
        let handles = Family::all().map(|family| self.handle(family.name()));
        for Weighed { values, gains } in weighed {
            for ((family, key), value) in values {
                match value {
                    Some(value) => batch.put_cf(handles[family.number()], key, value),
                    None => batch.delete_cf(handles[family.number()], key),
                }
            }
            sums.iter_mut().zip(gains).for_each(|(sum, gain)| *sum = sum.wrapping_add(*gain));
        }
        batch
    }

    /// Writes `batch` durably, with the head and the sums that it leads to.
    pub fn write(&self, mut batch: WriteBatch, head: &Head, sums: &Sums) -> Result<(), StoreError> {
        batch.put("head", self.key.sign(Purpose::Head, &(head, self.checks(sums, &head.point))).0);
        let masked = self.key.mask(sums, &head.point.hash);
        batch.put("sums", masked.map(u128::to_be_bytes).as_flattened());
        let mut options = WriteOptions::default();
        options.set_sync(true);
        self.db.expire_moments();
        Ok(self.db.write_opt(batch, &options)?)
    }

    pub fn checkpoint(&self, path: &Path) -> Result<(), StoreError> {
        Ok(Checkpoint::new(&*self.db)?.create_checkpoint(path)?)
    }

    /// A stored value without its tag, and its weight.
    pub fn authentic<'a>(
        &self,
        family: Family,
        key: &[u8],
        stored: &'a [u8],
    ) -> Result<(&'a [u8], u128), StoreError> {
        let (value, tag) = stored.split_last_chunk().ok_or_else(|| family.altered())?;
        let (expected, weight) = self.key.weigh(family, key, value);
        (*tag == expected).then_some((value, weight)).ok_or_else(|| family.altered())
    }

    pub fn handle(&self, name: &str) -> &ColumnFamily {
        self.db.cf_handle(name).expect("only families that were opened are used")
    }
}

fn descriptors(options: &Options) -> impl Iterator<Item = ColumnFamilyDescriptor> {
    let names = Family::all().map(Family::name).into_iter().chain([JOURNAL]);
    names.map(|name| ColumnFamilyDescriptor::new(name, options.clone()))
}

fn uncached() -> ReadOptions {
    let mut options = ReadOptions::default();
    options.fill_cache(false);
    options
}
