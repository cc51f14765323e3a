//! The store, on a real database in a temporary folder.

use std::{convert::Infallible, fs, thread};

use sumac_storage::{Commit, Key, Position, Record, Seal, Store, StoreError, Table};

fn key(byte: u8) -> Key {
    let mut key = [0; 32];
    key[31] = byte;
    key
}

fn write(store: &Store, byte: u8, value: u8) -> u64 {
    let records = vec![(key(byte), vec![value])];
    let commit =
        Commit { records, index: vec![(vec![byte], vec![value])], entry: vec![byte, value] };
    store.append(|_| Ok::<_, Infallible>(commit)).unwrap()
}

fn audited(store: &Store, epoch: u64) -> Vec<(u8, u64, u8)> {
    let snapshot = store.snapshot(epoch).unwrap();
    let records = snapshot.records().map(Result::unwrap);
    records.map(|(key, record)| (key[31], record.time, record.value[0])).collect()
}

#[test]
fn a_write_is_seen_by_later_requests_at_once_and_by_readers_once_durable() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let (seq, record) = (write(&store, 1, 7), Some(Record { time: 1, value: vec![7] }));
    assert_eq!(store.latest_record(&key(1)).unwrap(), record);
    assert_eq!(store.latest_index(&[1]).unwrap(), Some(vec![7]));
    assert_eq!((store.record(&key(1)).unwrap(), store.durable()), (None, (0, 0)));
    assert_eq!(store.get(Table::Index, &[1]).unwrap(), None);

    store.sync(seq).unwrap();
    assert_eq!((store.record(&key(1)).unwrap(), store.durable()), (record, (1, 0)));
    assert_eq!(store.latest_index(&[1]).unwrap(), Some(vec![7]));
}

#[test]
fn a_restart_keeps_what_was_synced_and_continues_from_there() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    write(&store, 1, 7);
    store.seal(100).unwrap();
    store.sync(write(&store, 2, 8)).unwrap();
    write(&store, 3, 9);
    drop(store);

    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.position(), Position { seq: 3, epoch: 2, last_seal: 1 });
    assert_eq!(store.entries(1..=2).unwrap(), [[1, 7], [2, 8]]);
    assert!(matches!(store.entries(2..=3), Err(StoreError::Damaged(_))));
    assert_eq!(store.latest_record(&key(3)).unwrap(), None);
    assert_eq!(audited(&store, 1), [(1, 1, 7)]);
}

#[test]
fn a_request_that_fails_takes_no_sequence_number() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.append(|_| Err::<Commit, _>("no")), Err("no"));
    assert_eq!(write(&store, 1, 1), 1);
}

#[test]
fn many_threads_lose_no_update_and_every_snapshot_is_at_its_seal() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let count = |record: &Record| u64::from_be_bytes(record.value[..].try_into().unwrap());
    let increment = |keys: [Key; 2]| {
        let guard = store.lock(&keys);
        let next = |key| store.latest_record(&key).unwrap().as_ref().map_or(0, count) + 1;
        let records = keys.map(|key| (key, next(key).to_be_bytes().to_vec())).to_vec();
        let seq = store.append(|_| Ok::<_, Infallible>(Commit { records, ..Commit::default() }));
        drop(guard);
        store.sync(seq.unwrap()).unwrap();
    };
    thread::scope(|scope| {
        for thread in 0..8 {
            let (store, increment) = (&store, &increment);
            scope.spawn(move || {
                for round in 0..100 {
                    increment([
                        key((thread + round) % 3),
                        key((thread + round + 1 + thread % 2) % 3),
                    ]);
                    if round == 10 * thread {
                        store.seal(0).unwrap();
                    }
                }
            });
        }
    });

    let last = store.seal(0).unwrap().unwrap();
    assert_eq!(last.last, 800);
    for seal in (1..=last.epoch).map(|epoch| store.seal_of(epoch).unwrap().unwrap()) {
        let snapshot = store.snapshot(seal.epoch).unwrap();
        let total: u64 = snapshot.records().map(|entry| count(&entry.unwrap().1)).sum();
        assert_eq!(total, 2 * seal.last);
    }
}

#[test]
fn a_deleted_record_is_audited_in_its_own_epoch_only() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    for (byte, value) in [(1, 0), (2, 0), (3, 5)] {
        write(&store, byte, value);
    }
    let first = store.seal(0).unwrap().unwrap();
    write(&store, 2, 6);
    store.seal(0).unwrap();
    assert_eq!(audited(&store, 1), [(1, 1, 0), (2, 2, 0), (3, 3, 5)]);
    assert_eq!(audited(&store, 2), [(2, 4, 6), (3, 3, 5)]);

    store.release(&first, &[key(1), key(2)]).unwrap();
    assert_eq!([1, 2].map(|byte| store.record(&key(byte)).unwrap().is_some()), [false, true]);
    assert!(store.snapshot(1).is_err());
}

#[test]
fn an_epoch_without_requests_is_not_sealed() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert_eq!(store.seal(1).unwrap(), None);
    write(&store, 1, 1);
    let seal = Some(Seal { epoch: 1, last: 1, sealed_at: 2 });
    assert_eq!([store.seal(2).unwrap(), store.seal(3).unwrap()], [seal, seal]);
}

#[test]
fn a_seal_that_cannot_be_written_holds_back_later_requests_until_it_can() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let obstacle = folder.path().join("snapshots/1");
    fs::write(&obstacle, "not a folder").unwrap();
    write(&store, 1, 1);
    assert!(store.seal(0).is_err());
    let later = write(&store, 1, 2);
    assert!(store.sync(later).is_err());
    assert_eq!(store.durable(), (1, 0));

    fs::remove_file(obstacle).unwrap();
    store.sync(later).unwrap();
    assert_eq!((store.durable(), audited(&store, 1)), ((2, 1), vec![(1, 1, 1)]));
}

#[test]
fn a_second_opener_is_turned_away() {
    let folder = tempfile::tempdir().unwrap();
    let _first = Store::open(folder.path()).unwrap();
    assert!(matches!(Store::open(folder.path()), Err(StoreError::InUse)));
}

#[test]
fn a_later_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    drop(Store::open(folder.path()).unwrap());
    let (options, path) = (rocksdb::Options::default(), folder.path().join("db"));
    let families = rocksdb::DB::list_cf(&options, &path).unwrap();
    rocksdb::DB::open_cf(&options, &path, families)
        .unwrap()
        .put("format", 2u32.to_be_bytes())
        .unwrap();
    assert!(matches!(Store::open(folder.path()), Err(StoreError::Format(2))));
}
