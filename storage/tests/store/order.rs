//! The order of writes, what is durable when, and snapshots.

use std::thread;

use sumac_storage::{JournalPosition, KeyGuard, Seal, StoreError};

use super::*;

#[test]
fn a_write_is_seen_by_later_requests_at_once_and_by_readers_once_durable() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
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
    let store = create(folder.path());
    write(&store, 1, 7);
    store.seal(100).unwrap();
    store.sync(write(&store, 2, 8)).unwrap();
    write(&store, 3, 9);
    drop(store);

    let store = open(folder.path());
    assert_eq!(store.position(), JournalPosition { seq: 3, epoch: 2, last_seal: 1 });
    assert_eq!(store.entries(1..=2).unwrap(), [[1, 7], [2, 8]]);
    assert!(matches!(store.entries(2..=3), Err(StoreError::Damaged(_))));
    assert_eq!(store.latest_record(&key(3)).unwrap(), None);
    assert_eq!(audited(&store, 1), [(1, 1, 7)]);
}

#[test]
fn a_request_that_fails_takes_no_sequence_number() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    assert_eq!(store.append(KeyGuard::default(), |_| Err::<Vec<Commit>, _>("no")), Err("no"));
    assert_eq!(write(&store, 1, 1), 1);
}

#[test]
fn many_threads_lose_no_update_and_every_snapshot_is_at_its_seal() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    let count = |record: &Record| u64::from_be_bytes(record.value[..].try_into().unwrap());
    let increment = |keys: [Key; 2]| {
        let guard = store.lock(&keys);
        let next = |key| store.latest_record(&key).unwrap().as_ref().map_or(0, count) + 1;
        let records = keys.map(|key| (key, next(key).to_be_bytes().to_vec())).to_vec();
        let seq = store.append(KeyGuard::default(), |_| {
            Ok::<_, Infallible>(vec![Commit::<Vec<u8>> { records, ..Commit::default() }])
        });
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
    let store = create(folder.path());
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
    let store = create(folder.path());
    assert_eq!(store.seal(1).unwrap(), None);
    write(&store, 1, 1);
    let seal = Some(Seal { epoch: 1, last: 1, sealed_at: 2 });
    assert_eq!([store.seal(2).unwrap(), store.seal(3).unwrap()], [seal, seal]);
}

#[test]
fn a_seal_that_cannot_be_written_holds_back_later_requests_until_it_can() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    let obstacle = folder.path().join("snapshots/1");
    fs::write(&obstacle, "not a folder").unwrap();
    write(&store, 1, 1);
    assert!(store.seal(0).is_err());
    assert!(store.failure().is_some() && store.latest_record(&key(1)).is_err());
    assert!(store.put(&[(Table::Notes, vec![1], vec![1])]).is_err());
    let later = write(&store, 1, 2);
    assert!(store.sync(later).is_err());
    assert_eq!(store.durable(), (1, 0));

    fs::remove_file(obstacle).unwrap();
    store.sync(later).unwrap();
    assert_eq!((store.durable(), audited(&store, 1)), ((2, 1), vec![(1, 1, 1)]));
    assert_eq!((store.failure(), store.get(Table::Notes, &[1]).unwrap()), (None, None));
}

#[test]
fn a_second_opener_is_turned_away() {
    let folder = tempfile::tempdir().unwrap();
    let _first = create(folder.path());
    assert!(matches!(Store::open(folder.path(), &secret()), Err(StoreError::InUse)));
}

#[test]
fn a_later_format_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    drop(create(folder.path()));
    raw(&folder.path().join("db")).put("format", 3u32.to_be_bytes()).unwrap();
    assert!(matches!(Store::open(folder.path(), &secret()), Err(StoreError::Format(3))));
}

#[test]
fn another_key_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    drop(create(folder.path()));
    assert!(matches!(
        Store::open(folder.path(), &StoreKey::new(&[8; 32])),
        Err(StoreError::OtherKey)
    ));
}

#[test]
fn entries_are_found_within_groups_and_among_other_writes() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    live_a_little(&store);
    assert_eq!(store.entries(3..=6).unwrap(), [[3, 6], [1, 7], [4, 8], [3, 0]]);
    assert_eq!([4, 5].map(|seq| store.entries(seq..=seq).unwrap()), [[[1, 7]], [[4, 8]]]);
    assert!(store.entries(0..=1).is_err());
}

#[test]
fn a_removal_from_the_index_is_seen_at_once() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    store.sync(write(&store, 1, 1)).unwrap();
    let removal: Commit = Commit { removed: vec![vec![1]], ..Commit::default() };
    let seq = store.append(KeyGuard::default(), |_| Ok::<_, Infallible>(vec![removal])).unwrap();
    let seen = || (store.latest_index(&[1]).unwrap(), store.get(Table::Index, &[1]).unwrap());
    assert_eq!(seen(), (None, Some(vec![1])));
    store.sync(seq).unwrap();
    assert_eq!(seen(), (None, None));
}

#[test]
fn a_long_scan_returns_each_entry_once_in_either_direction() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    let keys: Vec<_> = (0..1000u16).map(|number| number.to_be_bytes().to_vec()).collect();
    store.put(&Vec::from_iter(keys.iter().map(|key| (Table::Log, key.clone(), vec![])))).unwrap();
    let key = |entry: Result<Entry, StoreError>| entry.unwrap().0;
    assert!(store.scan(Table::Log, &keys[3]).map(key).eq(keys[3..].iter().cloned()));
    let backwards = store.reading(None).scan(Table::Log, &[], &[0xff], true);
    assert!(backwards.map(key).eq(keys.iter().rev().cloned()));
}

#[test]
fn an_epoch_from_elsewhere_moves_the_order_on_and_survives_a_rebuild() {
    let folder = tempfile::tempdir().unwrap();
    let (store, seal) = (create(folder.path()), |epoch, last| Seal { epoch, last, sealed_at: 1 });
    let record = |byte, time, value| (key(byte), Record { time, value: vec![value] });
    let note = vec![(Table::Notes, vec![1], vec![2])];
    store.adopt(seal(1, 4), vec![record(1, 3, 5), record(2, 4, 6)], note).unwrap();
    store.adopt(seal(3, 9), vec![record(1, 9, 0)], Vec::new()).unwrap();
    for stale in [seal(3, 10), seal(4, 9)] {
        assert!(store.adopt(stale, Vec::new(), Vec::new()).is_err());
    }
    assert_eq!(write(&store, 3, 7), 10);
    assert!(store.adopt(seal(4, 20), Vec::new(), Vec::new()).is_err());
    store.seal(2).unwrap();
    drop(store);

    sumac_storage::rebuild(folder.path(), &secret(), None).unwrap();
    let store = open(folder.path());
    let records: Vec<_> = store.records(&key(0)).map(Result::unwrap).collect();
    assert_eq!(records, [record(2, 4, 6), record(3, 10, 7)]);
    assert_eq!(audited(&store, 4), [(2, 4, 6), (3, 10, 7)]);
    assert_eq!(store.entries(10..=10).unwrap(), [[3, 7]]);
    assert_eq!(store.get(Table::Notes, &[1]).unwrap(), Some(vec![2]));
}
