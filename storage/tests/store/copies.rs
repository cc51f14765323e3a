//! Archives and backups: copies of the journal.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use sumac_storage::{Point, StoreError, back_up, restore};

use super::*;

fn backed_up(store: &Path, backup: &Path) -> Result<Point, StoreError> {
    let mut copy = archive(backup);
    back_up(store, &secret(), None, &mut copy).map(|_| copy.end())
}

#[test]
fn a_backup_and_then_an_archive_that_was_pruned_below_it_give_the_same_store() {
    let (_scratch, [folder, twin, copy, backup]) = folders();
    let store = create(&folder);
    live_a_little(&store);
    let first = backed_up(&folder, &backup).unwrap();
    let store = archived(store, &copy);
    write(&store, 6, 1);
    store.seal(300).unwrap();
    // Each process starts a new segment.
    drop(store);
    let store = archived(open(&folder), &copy);
    store.sync(write(&store, 7, 1)).unwrap();
    let (earlier, second) =
        (fs::read(&files(&backup, ".frames")[0]).unwrap(), backed_up(&folder, &backup).unwrap());
    assert_eq!((first.requests(), second.requests()), (7, 9));
    let parts = files(&backup, ".frames").into_iter().map(|path| fs::read(path).unwrap());
    assert!(
        matches!(&Vec::from_iter(parts)[..], [old, new] if *old == earlier && new.len() < old.len())
    );

    assert_eq!(segments(&copy).prune(second).unwrap(), 1);
    store.sync(write(&store, 8, 1)).unwrap();
    drop(store);
    restore(&twin, &segments(&backup), Point::default(), first).unwrap();
    assert_eq!(open(&twin).end(), first);
    assert_fails(open(&twin).attach(archive(&copy)), "a part of it is altered or missing");
    restore(&twin, &segments(&backup), Point::default(), second).unwrap();
    drop(archived(open(&twin), &copy));
    assert_eq!(contents(&twin), contents(&folder));
}

#[test]
fn a_backup_of_a_busy_store_holds_all_that_was_acknowledged() {
    let (_scratch, [folder, twin, _, backup]) = folders();
    let (store, done) = (create(&folder), AtomicBool::new(false));
    let ends = thread::scope(|scope| {
        scope.spawn(|| {
            for round in (0..5000).take_while(|_| !done.load(Ordering::SeqCst)) {
                store.sync(write(&store, round as u8, 1)).unwrap();
                if round % 20 == 0 {
                    store.release(&store.seal(0).unwrap().unwrap(), &[]).unwrap();
                }
            }
        });
        let ends = Vec::from_iter((0..20).map(|_| (store.end(), backed_up(&folder, &backup))));
        done.store(true, Ordering::SeqCst);
        ends
    });
    let mut last = Point::default();
    for (acknowledged, end) in ends {
        last = end.unwrap();
        assert!(!last.is_before(&acknowledged));
    }
    restore(&twin, &segments(&backup), Point::default(), last).unwrap();
    assert_eq!(open(&twin).end(), last);
}

#[test]
fn a_check_finds_a_flip_of_any_byte() {
    let (_scratch, [folder, .., backup]) = folders();
    live_a_little(&create(&folder));
    let end = backed_up(&folder, &backup).unwrap();
    let segment = &files(&backup, ".frames")[0];
    for at in 0..fs::metadata(segment).unwrap().len() as usize {
        flip(segment, |_| at);
        assert_fails(segments(&backup).check(end), "damaged");
        flip(segment, |_| at);
    }
    segments(&backup).check(end).unwrap();
}

#[test]
fn a_group_torn_by_a_crash_is_dropped_whole_but_one_that_was_acknowledged_is_missed() {
    let (_scratch, [folder, twin, copy, _]) = folders();
    let store = archived(create(&folder), &copy);
    store.sync(write(&store, 1, 1)).unwrap();
    let reached = fs::read(copy.join("reached")).unwrap();
    store
        .append(store.lock([]), |_| Ok::<_, Infallible>(vec![commit(2, 2), commit(3, 3)]))
        .unwrap();
    store.sync_all().unwrap();
    drop(store);

    let segment = files(&copy, ".frames").pop().unwrap();
    let bytes = fs::read(&segment).unwrap();
    fs::write(&segment, &bytes[..bytes.len() - 40]).unwrap();
    assert_fails(Archive::open(&copy, &secret()), "its last part is altered or missing");

    fs::write(copy.join("reached"), reached).unwrap();
    let store = archived(create(&twin), &copy);
    assert_eq!(store.durable(), (1, 0));
    let end = (store.sync(write(&store, 4, 4)).unwrap(), store.end()).1;
    segments(&copy).check(end).unwrap();
}

#[test]
fn an_old_copy_catches_up_and_one_that_went_its_own_way_is_refused() {
    let (scratch, [folder, twin, copy, backup]) = folders();
    let stray = scratch.path().join("stray");
    live_a_little(&archived(create(&folder), &copy));
    [&twin, &stray].into_iter().for_each(|to| copy_folder(&folder, to));
    let store = archived(open(&folder), &copy);
    write(&store, 1, 1);
    store.sync(write(&store, 1, 2)).unwrap();
    assert!(matches!(Archive::open(&copy, &secret()), Err(StoreError::CopyInUse)));
    drop(store);
    let end = backed_up(&folder, &backup).unwrap();

    assert_fails(backed_up(&twin, &backup), "is the store an old copy?");
    assert_eq!(archived(open(&twin), &copy).end(), end);
    // Behind the archive, level with it, and ahead of it.
    for _ in 0..3 {
        let mut store = open(&stray);
        store.sync(write(&store, 2, 2)).unwrap();
        assert!(matches!(store.attach(archive(&copy)), Err(StoreError::Forked)));
    }
    assert!(matches!(backed_up(&stray, &backup), Err(StoreError::Forked)));
}

#[test]
fn a_store_stops_if_its_archive_is_removed_or_written_to_in_spite_of_the_lock() {
    let (_scratch, [folder, twin, copy, other]) = folders();
    let store = archived(create(&folder), &copy);
    store.sync(write(&store, 1, 1)).unwrap();
    fs::remove_file(copy.join("lock")).unwrap();
    let second = archived(create(&twin), &copy);
    second.sync(write(&second, 2, 2)).unwrap();
    assert_fails(store.sync(write(&store, 3, 3)), "something else has written to it");
    assert_eq!(store.durable(), (1, 0));

    fs::rename(&copy, other).unwrap();
    assert_fails(second.sync(write(&second, 3, 3)), "has been removed");
}

#[test]
fn an_archive_is_current_from_when_it_is_attached_until_it_is_retired() {
    let (_scratch, [folder, _, copy, backup]) = folders();
    live_a_little(&archived(create(&folder), &copy));
    backed_up(&folder, &backup).unwrap();
    assert!(archive(&copy).is_current() && !archive(&backup).is_current());
    Archive::retire(&copy, &secret()).unwrap();
    assert!(!archive(&copy).is_current());
}

#[test]
fn a_copy_of_another_store_or_format_is_refused() {
    let (_scratch, [_, _, copy, _]) = folders();
    drop(archive(&copy));
    assert!(matches!(Archive::open(&copy, &StoreKey::new(&[8; 32])), Err(StoreError::OtherKey)));
    fs::write(copy.join("format"), "sumac journal 3\n").unwrap();
    assert!(matches!(Archive::open(&copy, &secret()), Err(StoreError::Format(3))));
}
