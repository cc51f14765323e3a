//! RocksDB's settings. None of them is part of the format.

use rocksdb::{
    BlockBasedIndexType, BlockBasedOptions, Cache, ColumnFamilyDescriptor, DBCompressionType,
    LogLevel, Options,
};
use rustix::process::{Resource, getrlimit};

use crate::{
    Table,
    layout::{Family, JOURNAL},
};

/// The memory for the records' cached blocks and filters, and at first as much for all the rest.
pub(crate) const CACHE_BYTES: usize = 256 << 20;

/// The rest is mostly history, which would fill any cache in time. This much is enough for it, unless
/// it has files of format 1, each of whose filters is one large block, or entries that are
/// [edited](crate::Store::edit), which are in use as the records are.
pub(crate) const HISTORY_CACHE_BYTES: usize = 8 << 20;

/// The memory for unflushed writes.
const WRITE_BUFFER_BYTES: usize = 256 << 20;

/// The bounds on the files that one database keeps open.
const MIN_OPEN_FILES: i32 = 24;
const MAX_OPEN_FILES: i32 = 4096;

/// RocksDB starts a new file for its own log at this size, and keeps this many.
const LOG_BYTES: usize = 1 << 20;
const LOGS_KEPT: usize = 2;

/// The manifest lists every change to the set of files. Each start reads it and each snapshot copies
/// it, so RocksDB may start a new one at this size.
const MANIFEST_BYTES: usize = 64 << 10;

/// The sizes of the blocks that are compressed, and read, as one. Larger ones take less disk.
const RECORDS_BLOCK_BYTES: usize = 4 << 10;
const TABLE_BLOCK_BYTES: usize = 16 << 10;
const JOURNAL_BLOCK_BYTES: usize = 32 << 10;

/// A file of the index is compacted at once if it has this many tombstones among this many entries in
/// a row. Where keys are removed in about their order, a scan would otherwise step over all that were
/// removed since RocksDB last had another reason to compact them.
const DENSE_TOMBSTONES: usize = 3 << 10;
const TOMBSTONE_WINDOW: usize = 4 << 10;

/// For the database of an open store, and for each of its families. Also returns the cache of the
/// records, and that of the history.
pub(crate) fn serving() -> (Options, Vec<ColumnFamilyDescriptor>, [Cache; 2]) {
    let shared = shared();
    let [records, history] = [CACHE_BYTES; 2].map(Cache::new_lru_cache);
    let describe = |family: Option<Family>| {
        let (mut options, mut table) = (shared.clone(), BlockBasedOptions::default());
        table.set_block_cache(if family == Some(Family::Records) { &records } else { &history });
        // A file's filter and index come in pieces, so that a lookup reads little of one that is not cached.
        table.set_index_type(BlockBasedIndexType::TwoLevelIndexSearch);
        table.set_partition_filters(true);
        table.set_cache_index_and_filter_blocks(true);
        table.set_pin_l0_filter_and_index_blocks_in_cache(family == Some(Family::Records));
        table.set_block_size(match family {
            Some(Family::Records) => RECORDS_BLOCK_BYTES,
            Some(_) => TABLE_BLOCK_BYTES,
            None => JOURNAL_BLOCK_BYTES,
        });
        // The journal is only ever walked, and a walk uses no filter.
        if family.is_some() {
            table.set_bloom_filter(10.0, false);
        }
        // Most keys that are looked up in these two are not in the write buffer. Such a filter takes over
        // 1 MiB, and each flush makes a new one, so the other families go without.
        if matches!(family, Some(Family::Records | Family::Table(Table::Index))) {
            options.set_memtable_whole_key_filtering(true);
            options.set_memtable_prefix_bloom_ratio(0.02);
        }
        if family == Some(Family::Table(Table::Index)) {
            // A ratio of 0 turns off the rule for the file as a whole.
            options.add_compact_on_deletion_collector_factory(
                TOMBSTONE_WINDOW,
                DENSE_TOMBSTONES,
                0.0,
            );
        }
        // History is cold by the time it sinks to the last level. Records are in use wherever they lie.
        if family != Some(Family::Records) {
            options.set_bottommost_compression_type(DBCompressionType::Zstd);
        }
        options.set_block_based_table_factory(&table);
        ColumnFamilyDescriptor::new(family.map_or(JOURNAL, Family::name), options)
    };
    let families = Family::all().map(Some).into_iter().chain([None]).map(describe).collect();
    (shared, families, [records, history])
}

fn shared() -> Options {
    // Without this, the blocks of files that have been merged away stay cached until the cache is full.
    let mut options = with_open_files(share_of_open_files())
        .get_options_from_string("uncache_aggressiveness=10000")
        .expect("this version of RocksDB has the option");
    options.create_missing_column_families(true);
    options.set_compression_type(DBCompressionType::Lz4);
    options.set_db_write_buffer_size(WRITE_BUFFER_BYTES);
    options.set_max_total_wal_size(WRITE_BUFFER_BYTES as u64);
    options.set_max_manifest_file_size(MANIFEST_BYTES);
    // At the default level, each snapshot logs a line for each file of the database.
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(LOG_BYTES);
    options.set_keep_log_file_num(LOGS_KEPT);
    options
}

/// For reading one family from start to end, in a database that may be damaged or in use.
pub(crate) fn scanning() -> Options {
    let mut options = with_open_files(MIN_OPEN_FILES);
    options.set_paranoid_checks(false);
    options
}

fn with_open_files(count: i32) -> Options {
    let mut options = Options::default();
    options.set_max_open_files(count);
    // Each shard of the cache of open files rounds its share up, and by default there are 64.
    options.set_table_cache_num_shard_bits(2);
    options.set_skip_stats_update_on_db_open(true);
    options
}

/// An eighth of what the process may have, which leaves room for its sockets and its other stores.
fn share_of_open_files() -> i32 {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    i32::try_from(limit / 8).unwrap_or(i32::MAX).clamp(MIN_OPEN_FILES, MAX_OPEN_FILES)
}
