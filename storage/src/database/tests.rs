//! What RocksDB's settings are for, shown by its own counters.

use rocksdb::{
    WaitForCompactOptions,
    perf::{PerfContext, PerfMetric, PerfStatsLevel, set_perf_stats},
};

use super::*;
use crate::{Edit, Store, Table};

const INDEX: Family = Family::Table(Table::Index);

/// The length of a run of keys that are removed.
const RUN: u16 = 5000;

fn key(prefix: u8, number: u16) -> Vec<u8> {
    [&[prefix][..], &number.to_be_bytes()].concat()
}

/// Returns what `read` returns, and the number of tombstones that it stepped over.
fn with_tombstones<T>(read: impl FnOnce() -> T) -> (T, u64) {
    set_perf_stats(PerfStatsLevel::EnableCount);
    let mut context = PerfContext::default();
    context.reset();
    (read(), context.metric(PerfMetric::InternalDeleteSkippedCount))
}

#[test]
fn a_run_of_tombstones_in_the_index_is_compacted_away_once_it_is_flushed() {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path(), &StoreKey::new(&[0; 32]), true).unwrap();
    let write = |first: u16, value: Option<Vec<u8>>| {
        let values = (first..=RUN).map(|number| ((INDEX, key(1, number)), value.clone()));
        let weighed = database.weigh_in_parallel(values.collect()).unwrap();
        let batch = database.prepare(&[], iter::once(&weighed), &mut Sums::default());
        database.write_beside_head(batch).unwrap();
    };
    let flush = || {
        database.db.flush_cf(database.handle(INDEX.name())).unwrap();
        database.db.wait_for_compact(&WaitForCompactOptions::default()).unwrap();
    };
    let floor = || {
        let options = ReadOptions::default();
        database.walk(INDEX, &key(1, RUN), Direction::Reverse, options).next().unwrap().unwrap().0
    };
    write(0, Some(vec![7]));
    flush();
    write(1, None);
    assert_eq!(with_tombstones(floor), (key(1, 0), RUN.into()));
    flush();
    assert_eq!(with_tombstones(floor), (key(1, 0), 0));
}

#[test]
fn a_read_steps_over_no_tombstone_outside_its_bounds_or_beyond_its_last_entry() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::create(folder.path(), &StoreKey::new(&[0; 32])).unwrap();
    let edit = |prefix, number| {
        let value = (prefix == 2).then(Vec::new);
        Edit { table: Table::Index, key: key(prefix, number), value }
    };
    store.edit((1..=3).flat_map(|prefix| (0..9).map(move |n| edit(prefix, n))).collect()).unwrap();

    let scan = |prefix: &[u8], start: &[u8], backwards| {
        with_tombstones(|| store.reading(None).scan(Table::Index, prefix, start, backwards).count())
    };
    assert_eq!(scan(&[], &[2], false), (9, 9));
    assert_eq!([scan(&[2], &[], false), scan(&[2], &[9], true)], [(9, 0); 2]);
    let floor = || store.floor(Table::Index, &key(2, 0)).unwrap().unwrap().0;
    assert_eq!(with_tombstones(floor), (key(2, 0), 0));
    let remove = || store.remove(Table::Index, &[0], &[1]).unwrap();
    assert_eq!(with_tombstones(remove).1, 0);
}
