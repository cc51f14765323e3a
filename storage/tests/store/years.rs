//! Files and starts follow the bytes and the state, and not the epochs.

use sumac_storage::{Point, restore};

use super::*;

/// An epoch of one request, which adds to every family whose keys rise.
fn epoch(store: &Store) -> sumac_storage::Seal {
    let seq = write(store, 1, 1).to_be_bytes().to_vec();
    let tables = [Table::Batches, Table::Chunks, Table::Epochs, Table::Log, Table::Notes];
    store.put(&tables.map(|table| (table, seq.clone(), vec![1]))).unwrap();
    store.seal(0).unwrap().unwrap()
}

fn tables(folder: &Path) -> usize {
    files(&folder.join("db"), ".sst").len()
}

#[test]
fn forty_epochs_leave_few_files_in_a_store_its_archive_and_a_restore() {
    let scratch = tempfile::tempdir().unwrap();
    let [folder, copy, twin] = ["store", "archive", "twin"].map(|name| scratch.path().join(name));
    let store = archived(create(&folder), &copy);
    let log = || fs::metadata(folder.join("db/LOG")).unwrap().len();
    let logged = log();
    (0..40).for_each(|_| store.release(&epoch(&store), &[]).unwrap());
    assert!(log() < logged + 4096);
    restore(&twin, &segments(&copy), Point::default(), store.end()).unwrap();
    drop(store);
    assert!(tables(&folder) < 50 && tables(&twin) < 50, "{} files", tables(&folder));
    assert_eq!(files(&copy, ".frames").len(), 1);
    assert_eq!(contents(&twin), contents(&folder));
}

#[test]
fn a_store_with_many_small_files_heals_when_an_epoch_is_released() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    let last = (0..60).map(|_| epoch(&store)).last().unwrap();
    assert!(tables(folder.path()) > 70, "{} files", tables(folder.path()));
    store.release(&last, &[]).unwrap();
    store.scrub(|| true).unwrap();
    assert_eq!(store.entries(1..=60).unwrap().len(), 60);
    drop(store);
    assert!(tables(folder.path()) < 30, "{} files", tables(folder.path()));
}

#[test]
fn a_scrub_reads_everything_in_steps_while_writes_go_on() {
    let folder = tempfile::tempdir().unwrap();
    let store = create(folder.path());
    let rewrite = |value: u8| {
        store.put(&Vec::from_iter((0..8).map(|n| (Table::Index, vec![n], vec![value; 1 << 19]))))
    };
    rewrite(0).unwrap();
    store.scrub(|| false).unwrap();
    assert!(!store.scrubbed().finished);

    let mut steps = 0;
    let go_on = || {
        steps += 1;
        rewrite(steps).is_ok() && store.sync(write(&store, 200, steps)).is_ok()
    };
    store.scrub(go_on).unwrap();
    let scrubbed = store.scrubbed();
    assert!(steps > 6 && scrubbed.finished, "{steps} steps");
    assert_eq!((scrubbed.checked, scrubbed.total), (9, 9));
}
