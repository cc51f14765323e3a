//! Keeping the number of files in step with the bytes, and not with the epochs.
//!
//! A snapshot flushes every family to a new file, and so do an opening and a full write-ahead log.
//! RocksDB merges only files whose keys overlap, so in a family whose keys rise, such as the journal,
//! it would keep all those small files for good.

use std::ops::Range;

use rocksdb::{BottommostLevelCompaction, CompactOptions, LiveFile};

use super::{Database, options::CACHE_BYTES};
use crate::{
    Result, Table,
    layout::{Family, JOURNAL},
};

/// A file of this size is left as it is.
const LARGE_FILE_BYTES: usize = 8 << 20;

/// Files below this size are first merged among themselves. Otherwise every few seals would rewrite a
/// file of megabytes to add kilobytes to it.
const MEDIUM_FILE_BYTES: usize = 512 << 10;

/// The fewest neighbouring small files that are worth a merge, and about the most bytes in one merge.
const MIN_FILES: usize = 4;
const MERGE_BYTES: usize = 64 << 20;

/// About the most bytes of a family that one call rewrites. Later calls do the rest.
const CALL_BYTES: usize = 2 * MERGE_BYTES;

/// How many times the size of their files the records may take in the cache, where they are not compressed.
const CACHE_FACTOR: usize = 16;

/// A family's name, and the first and last key of some of its files.
type Span = (&'static str, Vec<u8>, Vec<u8>);

impl Database {
    /// The runs of small files that should be [merged](Self::merge) now.
    pub fn due_merges(&self) -> Result<Vec<Span>> {
        // The keys of these two are hashes, so their files overlap.
        let is_hashed = |family| matches!(family, Family::Records | Family::Table(Table::Index));
        let rising = Family::all().into_iter().filter(|family| !is_hashed(*family));
        let (files, mut spans) = (self.db.live_files()?, Vec::new());
        for family in rising.map(Family::name).chain([JOURNAL]) {
            let mut own: Vec<_> =
                files.iter().filter(|file| file.column_family_name == family).collect();
            own.sort_by_key(|file| &file.start_key);
            let mut rewritten = 0;
            let mut due = runs(&own, MEDIUM_FILE_BYTES..LARGE_FILE_BYTES);
            if due.is_empty() {
                due = runs(&own, 0..MEDIUM_FILE_BYTES);
            }
            for run in due {
                if rewritten >= CALL_BYTES {
                    break;
                }
                let start = run.iter().filter_map(|file| file.start_key.clone()).min();
                let end = run.iter().filter_map(|file| file.end_key.clone()).max();
                let Some((start, end)) = start.zip(end) else { continue };
                spans.push((family, start, end));
                rewritten += run.iter().map(|file| file.size).sum::<usize>();
            }
        }
        Ok(spans)
    }

    /// Drops the least recently used of the records' cached blocks, until those that are left
    /// are in proportion to the records.
    ///
    /// RocksDB drops the blocks of a file that it has merged away only if the file is still open. Other
    /// dead blocks would fill the cache in time, however few records there are.
    pub fn trim_records_cache(&self) -> Result<()> {
        let files = self.db.live_files()?;
        let records = files.iter().filter(|file| file.column_family_name == Family::Records.name());
        let bytes = CACHE_FACTOR * records.map(|file| file.size).sum::<usize>();
        if let Some(mut cache) =
            self.records_cache.clone().filter(|cache| cache.get_usage() > bytes)
        {
            cache.set_capacity(bytes);
            cache.set_capacity(CACHE_BYTES);
        }
        Ok(())
    }

    /// Rewrites the files that have keys from `start` to `end`. If this fails, RocksDB reports it at
    /// the next write.
    pub fn merge(&self, family: &str, start: &[u8], end: &[u8]) {
        let mut options = CompactOptions::default();
        options.set_bottommost_level_compaction(BottommostLevelCompaction::Force);
        options.set_exclusive_manual_compaction(false);
        self.db.compact_range_cf_opt(self.handle(family), Some(start), Some(end), &options);
    }
}

/// The runs of neighbours among `files`, which are in the order of their keys, that should be merged.
/// A run has enough files of these `sizes`, and no larger one.
fn runs<'a>(files: &'a [&'a LiveFile], sizes: Range<usize>) -> Vec<&'a [&'a LiveFile]> {
    let mut runs = Vec::new();
    for small in files.split(|file| file.size >= sizes.end) {
        let mut bytes = 0;
        runs.extend(small.split_inclusive(move |file| {
            bytes += file.size;
            let is_full = bytes >= MERGE_BYTES;
            if is_full {
                bytes = 0;
            }
            is_full
        }));
    }
    runs.retain(|run| run.iter().filter(|file| sizes.contains(&file.size)).count() >= MIN_FILES);
    runs
}
