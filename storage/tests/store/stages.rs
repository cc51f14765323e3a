//! Requests are encoded and weighed outside the ordering lock. The store must come out just as if one
//! thread had written the journal's frames in turn, which is what a rebuild does.

use std::{
    sync::mpsc::{self, Receiver, Sender},
    thread,
    time::Duration,
};

use sumac_storage::rebuild;

use super::*;

/// Closes the store. Its sums have to hold when it is opened, and a rebuild has to change no byte.
#[track_caller]
fn assert_as_replayed(store: Store, folder: &Path) {
    store.sync_all().unwrap();
    drop(store);
    open(folder).require_trusted().unwrap();
    let written = contents(folder);
    rebuild(folder, &secret(), None).unwrap();
    assert_eq!(contents(folder), written);
}

/// An entry that says when it is being encoded, and then waits until it is told to go on.
struct Slow(Sender<()>, Receiver<()>);

impl From<Slow> for Vec<u8> {
    fn from(Slow(arrived, go): Slow) -> Self {
        arrived.send(()).unwrap();
        _ = go.recv();
        vec![0xff]
    }
}

/// Orders a write to key 1, and runs `meanwhile` before that write is encoded or weighed.
fn overtake(store: &Store, meanwhile: impl FnOnce()) {
    let ((arrived, has_arrived), (let_go, go)) = (mpsc::channel(), mpsc::channel());
    let Commit { records, index, removed, .. } = commit(1, 9);
    let slow = Commit { records, index, removed, entry: Slow(arrived, go) };
    thread::scope(|scope| {
        scope.spawn(|| store.append(store.lock([&key(1)]), |_| Ok::<_, Infallible>(vec![slow])));
        has_arrived.recv().unwrap();
        meanwhile();
        drop(let_go);
    });
}

#[test]
fn a_request_that_is_slow_to_encode_holds_no_lock_and_is_not_overtaken_on_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    write(&store, 1, 1);
    thread::scope(|scope| {
        overtake(&store, || {
            let _lock = store.lock([&key(1)]);
            let seen = store.latest_record(&key(1)).unwrap();
            assert_eq!(seen, Some(Record { time: 2, value: vec![9] }));
            assert_eq!(write(&store, 1, 3), 3);
            scope.spawn(|| {
                store.sync(3).unwrap();
                assert_eq!(store.durable(), (3, 0));
            });
            store.sync(1).unwrap();
            assert_eq!(store.durable(), (1, 0));
        });
    });
    assert_eq!(store.entries(1..=3).unwrap(), [vec![1, 1], vec![0xff], vec![1, 3]]);
    assert_as_replayed(store, folder.path());
}

#[test]
fn a_key_may_be_written_and_removed_many_times_in_a_frame_and_in_a_write() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    let removal = || Commit { removed: vec![vec![1]], ..Commit::default() };
    let frames = [
        vec![commit(1, 1), commit(1, 2)],
        vec![removal(), commit(1, 3), removal()],
        vec![removal()],
        vec![Commit { removed: vec![vec![1]], ..commit(1, 4) }],
        vec![commit(1, 5), commit(2, 5), commit(1, 6)],
    ];
    for frames_per_write in [1, 2, 5] {
        for frames in frames.chunks(frames_per_write) {
            for frame in frames {
                store.append(store.lock([]), |_| Ok::<_, Infallible>(frame.clone())).unwrap();
            }
            store.sync_all().unwrap();
        }
    }
    assert_eq!(store.get(Table::Index, &[1]).unwrap(), Some(vec![6]));
    assert_as_replayed(store, folder.path());
}

#[test]
fn requests_and_other_changes_to_the_same_keys_may_race() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    write(&store, 0, 0);
    let others: [&(dyn Fn(u8) + Sync); 5] = [
        &|byte| store.put(&[(Table::Index, vec![byte], vec![7])]).unwrap(),
        &|byte| store.put(&[(Table::Notes, vec![byte], vec![7])]).unwrap(),
        &|byte| store.remove(Table::Index, &[byte], &[byte + 1]).unwrap(),
        &|byte| store.preload(&[(key(byte), Record { time: 0, value: vec![0] })]).unwrap(),
        &|byte| {
            let everything = sumac_storage::Seal { epoch: 1, last: u64::MAX, sealed_at: 0 };
            store.release(&everything, &[key(byte)]).unwrap();
        },
    ];
    // One kind at a time, since any that is queued leaves the weighing to the writer.
    for other in others {
        thread::scope(|scope| {
            let changes = scope.spawn(|| (0..30).for_each(|round| other(round % 3)));
            for round in (0..=u8::MAX).cycle().take_while(|_| !changes.is_finished()) {
                let seq = write(&store, round % 3, round % 2);
                if round % 8 == 0 {
                    store.sync(seq).unwrap();
                }
            }
        });
    }
    assert_as_replayed(store, folder.path());
}

#[test]
fn each_serial_stage_is_timed_and_only_while_it_has_work() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    let (seq, queued) = store.time_serial_stages(|| write(&store, 1, 1));
    assert!(!queued.ordering.is_zero() && !queued.chaining.is_zero() && queued.writing.is_zero());
    let ((), synced) = store.time_serial_stages(|| store.sync(seq).unwrap());
    assert_eq!([synced.ordering, synced.chaining], [Duration::ZERO; 2]);
    assert!(!synced.writing.is_zero());
}
