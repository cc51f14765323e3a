//! What a tree of records needs: edits, seals without a snapshot, and an epoch's own writes.

use std::thread;

use sumac_storage::{Edit, Point, Seal, back_up, rebuild, restore};

use crate::*;

fn edit(key: u8, value: Option<u8>) -> Edit {
    Edit { table: Table::Index, key: vec![b't', key], value: value.map(|value| vec![value]) }
}

fn edited(store: &Store, start: u8, end: u8, limit: usize) -> Vec<(u8, u8)> {
    let entries = store.range(Table::Index, &[b't', start], &[b't', end], limit).unwrap();
    entries.into_iter().map(|(key, value)| (key[1], value[0])).collect()
}

#[test]
fn edits_are_made_in_order_and_a_range_keeps_to_its_bounds() {
    let (_scratch, [folder, ..]) = folders();
    let store = create(&folder);
    store.edit((1..=5).map(|key| edit(key, Some(key))).collect()).unwrap();
    store.edit(vec![edit(2, None), edit(3, None), edit(3, Some(9)), edit(7, None)]).unwrap();
    assert_eq!(edited(&store, 0, 9, 9), [(1, 1), (3, 9), (4, 4), (5, 5)]);
    assert_eq!(edited(&store, 2, 5, 9), [(3, 9), (4, 4)]);
    assert_eq!(edited(&store, 2, 5, 1), [(3, 9)]);
    assert_eq!(edited(&store, 5, 2, 9), []);
    store.check(Table::Index).unwrap();
}

#[test]
fn long_edits_keep_the_sum_of_the_index_and_notice_an_altered_value() {
    let (_scratch, [folder, ..]) = folders();
    let store = create(&folder);
    let long = |count: u16, value: fn(u16) -> Option<Vec<u8>>| {
        let edit =
            |n: u16| Edit { table: Table::Index, key: n.to_be_bytes().into(), value: value(n) };
        (0..count).map(edit).collect()
    };
    store.edit(long(1500, |_| Some(vec![1]))).unwrap();
    store.edit(long(9000, |n| (n % 3 > 0).then(|| vec![2]))).unwrap();
    store.check(Table::Index).unwrap();
    assert_eq!(store.scan(Table::Index, &[]).map(Result::unwrap).count(), 6000);
    drop(store);

    let db = raw(&folder.join("db"));
    db.put_cf(db.cf_handle("index").unwrap(), [0, 1], [0; 9]).unwrap();
    drop(db);
    assert_fails(open(&folder).edit(long(1500, |_| None)), "its index has been altered");
}

#[test]
fn edits_and_seals_among_requests_replay_to_the_same_store_with_no_snapshot() {
    let (_scratch, [folder, twin, _, backup]) = folders();
    let store = create(&folder);
    thread::scope(|scope| {
        for thread in 0..2 {
            let store = &store;
            scope.spawn(move || (0..20).for_each(|n| store.sync(write(store, n % 3, n)).unwrap()));
            let edits = move |n: u8| vec![edit(n % 3, Some(n + thread)), edit((n + 1) % 3, None)];
            scope.spawn(move || (0..20).for_each(|n| store.edit(edits(n)).unwrap()));
        }
        (0..20).for_each(|n| _ = store.seal_without_snapshot(n).unwrap());
    });
    let seal = store.seal_without_snapshot(20).unwrap().unwrap();
    assert_eq!((seal.last, store.durable()), (40, (40, seal.epoch)));
    store.scrub(|| true).unwrap();
    assert!(files(&folder.join("db"), ".sst").is_empty(), "a seal has flushed the database");

    let end = store.end();
    drop(store);
    back_up(&folder, &secret(), None, &mut archive(&backup)).unwrap();
    restore(&twin, &segments(&backup), Point::default(), end).unwrap();
    let original = contents(&folder);
    assert!(original.1.is_empty() && contents(&twin) == original);
    rebuild(&folder, &secret(), None).unwrap();
    assert!(contents(&folder) == original);
}

#[test]
fn what_requests_wrote_comes_from_their_own_frames() {
    let (_scratch, [folder, _, copy, _]) = folders();
    let store = archived(create(&folder), &copy);
    live_a_little(&store);
    let written = |range| {
        let records = store.written(range).unwrap().into_iter();
        records.map(|(key, record)| (key[31], record.time, record.value[0])).collect::<Vec<_>>()
    };
    assert_eq!(written(1..=3), [(1, 1, 5), (2, 2, 0), (3, 3, 6)]);
    assert_eq!(written(1..=4), [(1, 4, 7), (2, 2, 0), (3, 3, 6)]);
    assert_eq!(written(5..=6), [(3, 6, 0), (4, 5, 8)]);

    store.prune_to(&copy).unwrap();
    store.prune(3).unwrap();
    assert_fails(store.written(3..=4), "has been pruned");
    assert_eq!(written(4..=4), [(1, 4, 7)]);
    assert_fails(store.written(7..=8), "a part of it is missing");
}

#[test]
fn a_long_history_of_seals_is_left_to_the_scrub() {
    let (_scratch, [folder, ..]) = folders();
    let store = create(&folder);
    for (epoch, last) in [(1, 1), (2_000_000, 2)] {
        store.adopt(Seal { epoch, last, sealed_at: 0 }, Vec::new(), Vec::new()).unwrap();
    }
    drop(store);
    let db = raw(&folder.join("db"));
    db.delete_cf(db.cf_handle("seals").unwrap(), 1u64.to_be_bytes()).unwrap();
    drop(db);

    let store = open(&folder);
    store.require_trusted().unwrap();
    assert_fails(store.scrub(|| true), "its seals have been altered");
}

#[test]
fn damage_that_the_caller_finds_halts_the_store() {
    let (_scratch, [folder, ..]) = folders();
    let store = create(&folder);
    assert!(store.damaged("a hash is wrong").halts());
    assert_fails(store.edit(vec![edit(1, Some(1))]), "a hash is wrong");
    assert!(folder.join("suspect").exists());
}
