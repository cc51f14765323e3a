//! A store that leaves the beginning of its journal to its archive.

use std::thread;

use sumac_storage::{KeyGuard, Point, StoreError, back_up, rebuild, restore};

use super::*;

fn prunable(store: Store, copy: &Path) -> Store {
    let store = archived(store, copy);
    store.prune_to(copy).unwrap();
    store
}

/// A closed store that has lived a little, and is pruned of its first five requests.
fn pruned(folder: &Path, copy: &Path) -> Vec<Vec<u8>> {
    let store = prunable(create(folder), copy);
    live_a_little(&store);
    let entries = store.entries(1..=7).unwrap();
    assert!(!store.prune(5).unwrap());
    entries
}

fn frames_in(folder: &Path) -> usize {
    let db = raw(&folder.join("db"));
    db.iterator_cf(db.cf_handle("journal").unwrap(), IteratorMode::Start).count()
}

/// Requests whose entries are 4 KiB that cannot be compressed.
fn write_noise(store: &Store, count: u64) {
    for _ in 0..count {
        let noise = |at: sumac_storage::JournalPosition| {
            Ok::<_, Infallible>(Commit { entry: noise(at.seq), ..commit(1, 1) })
        };
        store
            .append(KeyGuard::default(), |position| noise(position).map(|commit| vec![commit]))
            .unwrap();
    }
    store.seal(0).unwrap();
}

fn noise(seq: u64) -> Vec<u8> {
    let mut bytes = vec![0; 4096];
    blake3::Hasher::new().update(&seq.to_be_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

#[test]
fn a_pruned_store_keeps_its_tables_and_reads_its_first_requests_in_the_archive() {
    let (_scratch, [folder, twin, copy, _]) = folders();
    let entries = pruned(&folder, &copy);
    live_a_little(&create(&twin));
    assert_eq!(frames_in(&twin) - frames_in(&folder), 6);

    // With this file it reads everything on opening.
    fs::write(folder.join("suspect"), "").unwrap();
    let store = open(&folder);
    store.scrub(|| true).unwrap();
    store.require_trusted().unwrap();
    assert_eq!(store.get(Table::Index, &[2]).unwrap(), Some(vec![0]));
    assert!(matches!(store.entries(5..=6), Err(StoreError::Pruned(5))));
    assert_eq!(store.entries(6..=7).unwrap(), entries[5..]);
    store.prune_to(&copy).unwrap();
    for first in 1..=7 {
        assert_eq!(store.entries(first..=7).unwrap(), entries[first as usize - 1..]);
    }
}

#[test]
fn pruning_splits_no_group_and_leaves_the_last_frame() {
    let (_scratch, [folder, _, copy, _]) = folders();
    let store = prunable(create(&folder), &copy);
    live_a_little(&store);
    for (last, reached) in [(0, 0), (4, 3), (2, 3), (7, 3), (6, 6)] {
        assert!(!store.prune(last).unwrap());
        assert_eq!(store.pruned().requests(), reached);
    }
}

#[test]
fn pruning_frees_the_disk() {
    let (_scratch, [folder, _, copy, _]) = folders();
    let store = prunable(create(&folder), &copy);
    let size = || -> u64 {
        files(&folder.join("db"), ".sst").iter().map(|f| fs::metadata(f).unwrap().len()).sum()
    };
    write_noise(&store, 1000);
    for (last, least, most) in
        [(0, 4_000_000, 5_000_000), (500, 2_000_000, 2_500_000), (1000, 0, 100_000)]
    {
        store.prune(last).unwrap();
        assert!((least..most).contains(&size()), "{} bytes", size());
    }
}

#[test]
fn requests_are_read_written_and_scrubbed_while_the_store_is_pruned() {
    let (_scratch, [folder, _, copy, _]) = folders();
    let store = prunable(create(&folder), &copy);
    write_noise(&store, 1000);
    thread::scope(|scope| {
        let pruning = scope.spawn(|| (1..=20).for_each(|step| _ = store.prune(50 * step).unwrap()));
        while !pruning.is_finished() {
            for seq in (1..=1000).step_by(37) {
                assert_eq!(store.entries(seq..=seq).unwrap(), [noise(seq)]);
            }
            store.sync(write(&store, 2, 2)).unwrap();
            store.scrub(|| true).unwrap();
        }
    });
    assert_eq!(store.entries(1..=1000).unwrap(), Vec::from_iter((1..=1000).map(noise)));
}

#[test]
fn nothing_is_pruned_that_the_archive_lacks_or_has_otherwise() {
    let (scratch, [folder, twin, copy, _]) = folders();
    let store = archived(create(&folder), &copy);
    live_a_little(&store);
    assert!(matches!(store.prune(5), Err(StoreError::NoArchive)));

    let forked = scratch.path().join("forked");
    write_noise(&archived(create(&twin), &forked), 6);
    store.prune_to(&forked).unwrap();
    assert!(matches!(store.prune(5), Err(StoreError::Forked)));

    store.prune_to(&copy).unwrap();
    flip(&files(&copy, ".frames")[0], |_| 300);
    assert_fails(store.prune(5), "this copy of the journal is damaged");
    assert_eq!(store.pruned(), Point::default());
    assert!(!segments(&copy).is_claimed().unwrap());
    store.require_trusted().unwrap();
}

#[test]
fn no_frame_of_another_history_is_copied_or_read_past_what_is_pruned() {
    let (scratch, [folder, twin, copy, backup]) = folders();
    let (entries, forked) = (pruned(&folder, &copy), scratch.path().join("forked"));
    let (sound, other) = (contents(&folder), archived(create(&twin), &forked));
    write(&other, 9, 9);
    other.append(other.lock([]), |_| Ok::<_, Infallible>(vec![commit(9, 9); 100])).unwrap();
    other.sync_all().unwrap();

    let mut kept = archive(&backup);
    assert!(matches!(
        back_up(&folder, &secret(), Some(&forked), &mut kept),
        Err(StoreError::Forked)
    ));
    assert_eq!(kept.end(), Point::default());
    let mut store = open(&folder);
    store.prune_to(&forked).unwrap();
    assert!(matches!(store.entries(5..=5), Err(StoreError::Pruned(5))));
    assert_eq!(store.entries(6..=7).unwrap(), entries[5..]);
    assert!(matches!(store.unprune(&segments(&forked)), Err(StoreError::Forked)));
    drop(store);
    assert_eq!(contents(&folder), sound);
}

#[test]
fn an_archive_that_holds_pruned_requests_gives_up_no_segment() {
    let (_scratch, [folder, _, copy, _]) = folders();
    pruned(&folder, &copy);
    let store = archived(open(&folder), &copy);
    store.sync(write(&store, 1, 1)).unwrap();
    assert!(matches!(segments(&copy).prune(store.end()), Err(StoreError::Claimed)));
    segments(&copy).disclaim().unwrap();
    assert_eq!(segments(&copy).prune(store.end()).unwrap(), 1);
}

#[test]
fn wrong_signposts_are_made_again_and_an_altered_frame_costs_only_its_own_request() {
    let (_scratch, [folder, _, copy, _]) = folders();
    let store = prunable(create(&folder), &copy);
    write_noise(&store, 40);
    store.prune(40).unwrap();
    let signposts = &files(&copy, ".signposts")[0];
    let sound = fs::read(signposts).unwrap();
    for at in 0..sound.len() {
        flip(signposts, |_| at);
        assert_eq!(store.entries(1..=40).unwrap(), Vec::from_iter((1..=40).map(noise)));
        fs::write(signposts, &sound).unwrap();
    }
    fs::remove_file(signposts).unwrap();
    assert_eq!(store.entries(40..=40).unwrap(), [noise(40)]);
    assert_eq!(fs::read(signposts).unwrap(), sound);

    flip(&files(&copy, ".frames")[0], |_| 1000);
    assert!(matches!(store.entries(1..=1), Err(StoreError::Pruned(1))));
    assert_eq!(store.entries(2..=2).unwrap(), [noise(2)]);
    // An altered length costs the requests up to the next signpost.
    flip(&files(&copy, ".frames")[0], |_| 0);
    assert!(matches!(store.entries(2..=2), Err(StoreError::Pruned(2))));
    assert_eq!(store.entries(10..=40).unwrap(), Vec::from_iter((10..=40).map(noise)));
    store.require_trusted().unwrap();
}

#[test]
fn a_backup_of_a_pruned_store_is_whole_and_restores_pruned_or_not() {
    let (scratch, [folder, twin, copy, backup]) = folders();
    pruned(&folder, &copy);
    let mut kept = archive(&backup);
    assert_fails(back_up(&folder, &secret(), None, &mut kept), "pruned of its requests up to 5");
    let point = back_up(&folder, &secret(), Some(&copy), &mut kept).unwrap();
    // Once the backup has them, it needs the archive no more.
    assert_eq!(back_up(&folder, &secret(), None, &mut kept).unwrap(), point);

    restore(&twin, &segments(&backup), point, kept.end()).unwrap();
    assert_eq!(contents(&twin), contents(&folder));
    restore(&twin, &segments(&backup), Point::default(), kept.end()).unwrap();
    let never_pruned = scratch.path().join("whole");
    live_a_little(&create(&never_pruned));
    assert_eq!(contents(&twin), contents(&never_pruned));

    open(&folder).unprune(&segments(&copy)).unwrap();
    assert_eq!(contents(&folder), contents(&never_pruned));
}

#[test]
fn a_pruned_store_is_rebuilt_from_its_archive_as_pruned_as_it_was() {
    let (_scratch, [folder, _, copy, _]) = folders();
    let entries = pruned(&folder, &copy);
    let sound = contents(&folder);
    assert_fails(rebuild(&folder, &secret(), None), "pruned of its requests up to 5");
    rebuild(&folder, &secret(), Some(&archive(&copy))).unwrap();
    assert_eq!(contents(&folder), sound);

    raw(&folder.join("db")).put("pruned", Point::default().to_bytes()).unwrap();
    assert_fails(open(&folder).require_trusted(), "what is pruned has been altered");
    raw(&folder.join("db")).delete("pruned").unwrap();
    assert_fails(open(&folder).require_trusted(), "a part of it is altered or missing");
    rebuild(&folder, &secret(), Some(&archive(&copy))).unwrap();
    assert_eq!(open(&folder).entries(1..=7).unwrap(), entries);
}

#[test]
fn a_new_archive_of_a_pruned_store_is_filled_first_or_told_to_do_without() {
    let (_scratch, [folder, whole, copy, partial]) = folders();
    pruned(&folder, &copy);
    let mut store = open(&folder);
    assert_fails(store.attach(archive(&whole)), "pruned of its requests up to 5");
    let mut filled = archive(&whole);
    filled.fill(&segments(&copy), store.pruned()).unwrap();
    store.attach(filled).unwrap();
    segments(&whole).check(store.end()).unwrap();

    let mut skipped = archive(&partial);
    skipped.skip_to(store.pruned());
    store.attach(skipped).unwrap();
    store.prune_to(&partial).unwrap();
    store.prune(6).unwrap();
    assert_eq!(store.entries(6..=6).unwrap(), [[3, 0]]);
    assert!(matches!(store.entries(5..=5), Err(StoreError::Pruned(5))));
}
