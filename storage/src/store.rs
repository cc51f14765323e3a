//! Opening the store, and reading records.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, ColumnFamilyDescriptor, DB, DBCompressionType, Options,
    WriteBatch, WriteOptions,
};

use crate::{KeyGuard, StoreError, Table, journal::Journal, locks::Locks};

/// The version of the format.
pub const FORMAT: u32 = 1;

pub(crate) const RECORDS: &str = "records";
pub(crate) const JOURNAL: &str = "journal";
pub(crate) const SEALS: &str = "seals";

/// The memory for cached blocks and filters, and the memory for unflushed writes.
const CACHE_BYTES: usize = 256 << 20;
const WRITE_BUFFER_BYTES: usize = 256 << 20;

/// A record's key. Keys are audited in the order of their bytes.
pub type Key = [u8; 32];

/// What is stored under a key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The sequence number of the last request that touched it.
    pub time: u64,
    /// Its value. If every byte is zero, the record is deleted.
    pub value: Vec<u8>,
}

impl Record {
    /// Whether the record counts as stored once every request up to `last_seal` is sealed. The audit
    /// drops a deleted record with its epoch, whenever it leaves the disk.
    pub fn outlives(&self, last_seal: u64) -> bool {
        self.time > last_seal || self.value.iter().any(|&byte| byte != 0)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        [&self.time.to_be_bytes()[..], &self.value].concat()
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, StoreError> {
        let (time, value) =
            bytes.split_first_chunk().ok_or(StoreError::Damaged("a short record"))?;
        Ok(Self { time: u64::from_be_bytes(*time), value: value.to_vec() })
    }
}

/// A service's store. Only one process can have it open.
pub struct Store {
    pub(crate) db: DB,
    pub(crate) folder: PathBuf,
    pub(crate) journal: Journal,
    locks: Locks,
    _exclusive: File,
}

impl Store {
    /// Opens the store in `folder`, or makes an empty one there.
    pub fn open(folder: &Path) -> Result<Self, StoreError> {
        fs::create_dir_all(folder.join("snapshots"))?;
        let exclusive = File::create(folder.join("lock"))?;
        exclusive.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => StoreError::InUse,
            TryLockError::Error(error) => error.into(),
        })?;

        let mut table = BlockBasedOptions::default();
        table.set_block_cache(&Cache::new_lru_cache(CACHE_BYTES));
        table.set_bloom_filter(10.0, false);
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(true);
        let mut options = Options::default();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        options.set_compression_type(DBCompressionType::Lz4);
        options.set_block_based_table_factory(&table);
        options.set_db_write_buffer_size(WRITE_BUFFER_BYTES);
        options.set_max_total_wal_size(WRITE_BUFFER_BYTES as u64);
        options.set_keep_log_file_num(4);
        let families = [RECORDS, JOURNAL, SEALS].into_iter().chain(Table::ALL.map(Table::name));
        let families = families.map(|name| ColumnFamilyDescriptor::new(name, options.clone()));
        let db = DB::open_cf_descriptors(&options, folder.join("db"), families)?;

        match db.get("format")?.map(|bytes| bytes.try_into().map(u32::from_be_bytes)) {
            None => db.put_opt("format", FORMAT.to_be_bytes(), &synced())?,
            Some(Ok(FORMAT)) => {}
            Some(Ok(other)) => return Err(StoreError::Format(other)),
            Some(Err(_)) => return Err(StoreError::Damaged("an unreadable format version")),
        }
        let (folder, journal) = (folder.to_owned(), Journal::recover(&db)?);
        Ok(Self { db, folder, journal, locks: Locks::default(), _exclusive: exclusive })
    }

    /// Locks `keys`, in an order that cannot deadlock.
    pub fn lock<'k>(&self, keys: impl IntoIterator<Item = &'k Key>) -> KeyGuard<'_> {
        self.locks.lock(keys)
    }

    /// The latest record under `key`, which may not be durable yet.
    pub fn latest_record(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        self.journal.pending_record(key).map_or_else(|| self.record(key), |record| Ok(Some(record)))
    }

    /// The latest durable record under `key`.
    pub fn record(&self, key: &Key) -> Result<Option<Record>, StoreError> {
        let bytes = self.db.get_pinned_cf(family(&self.db, RECORDS), key)?;
        bytes.map(|bytes| Record::decode(&bytes)).transpose()
    }

    /// Writes records that no request made. An audit passes only if genesis declares them.
    pub fn preload(&self, records: &[(Key, Record)]) -> Result<(), StoreError> {
        let mut batch = WriteBatch::default();
        for (key, record) in records {
            batch.put_cf(family(&self.db, RECORDS), key, record.encode());
        }
        self.write(batch)
    }

    pub(crate) fn write(&self, batch: WriteBatch) -> Result<(), StoreError> {
        Ok(self.db.write_opt(batch, &synced())?)
    }
}

pub(crate) fn family<'a>(db: &'a DB, name: &str) -> &'a ColumnFamily {
    db.cf_handle(name).expect("every family is opened with the database")
}

pub(crate) fn number(bytes: &[u8]) -> Result<u64, StoreError> {
    bytes.try_into().map(u64::from_be_bytes).map_err(|_| StoreError::Damaged("a malformed number"))
}

fn synced() -> WriteOptions {
    let mut options = WriteOptions::default();
    options.set_sync(true);
    options
}
