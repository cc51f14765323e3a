//! A store that was changed behind its back says so, takes no write, and is rebuilt.

use sumac_storage::{StoreError, rebuild};
use tempfile::TempDir;

use super::*;

/// A closed store that has lived a little, and its archive.
fn specimen() -> (TempDir, PathBuf, PathBuf) {
    let scratch = tempfile::tempdir().unwrap();
    let [folder, copy] = ["store", "archive"].map(|name| scratch.path().join(name));
    live_a_little(&archived(create(&folder), &copy));
    (scratch, folder, copy)
}

/// Puts `value` under `key`, or removes what is there.
fn alter(db: &Path, family: &str, key: &[u8], value: Option<&[u8]>) {
    let db = raw(db);
    let family = db.cf_handle(family).unwrap();
    value.map_or_else(|| db.delete_cf(family, key), |value| db.put_cf(family, key, value)).unwrap();
}

fn stored(db: &Path, family: &str, key: &[u8]) -> Vec<u8> {
    let db = raw(db);
    db.get_cf(db.cf_handle(family).unwrap(), key).unwrap().unwrap()
}

fn frame_key(seq: u64, step: u64) -> Vec<u8> {
    [seq.to_be_bytes(), step.to_be_bytes()].concat()
}

#[track_caller]
fn assert_refuses_writes(folder: &Path, words: &str) {
    let store = open(folder);
    _ = store.scrub(|| true);
    let end = store.end();
    assert_fails(store.sync_all(), words);
    assert_fails(store.sync(write(&store, 1, 1)), words);
    assert_fails(store.seal(0), words);
    assert_fails(store.put(&[(Table::Notes, vec![1], vec![1])]), words);
    assert_eq!(store.end(), end);
}

#[test]
fn whatever_is_altered_beside_the_journal_is_found_and_rebuilt() {
    let (scratch, folder, _) = specimen();
    let (db, sound) = (folder.join("db"), contents(&folder));
    let (current, older) = (stored(&db, "records", &key(1)), {
        let early = scratch.path().join("early");
        let store = create(&early);
        store.sync(write(&store, 1, 5)).unwrap();
        drop(store);
        stored(&early.join("db"), "records", &key(1))
    });
    let mut changed = current.clone();
    changed[8] += 1;

    let cases = [
        ("records", &key(1)[..], Some(&changed[..])),
        ("records", &key(1), Some(&older)),
        ("records", &key(1), None),
        ("records", &key(9), None),
        ("records", &key(6), Some(&current)),
        ("index", &[1], None),
        ("seals", &2u64.to_be_bytes(), None),
        ("chunks", &[2], Some(b"")),
        ("default", b"head", None),
    ];
    for (family, key, value) in cases {
        alter(&db, family, key, value);
        // Only the index grows with the requests, and is left to the scrub.
        assert_eq!(open(&folder).require_trusted().is_ok(), family == "index");
        assert_refuses_writes(&folder, family.replace("default", "head").as_str());
        assert_eq!(rebuild(&folder, &secret(), None).unwrap().requests(), 7);
        assert_eq!(contents(&folder), sound);
    }
    let store = open(&folder);
    assert_eq!(audited(&store, 2), [(1, 4, 7), (3, 6, 0), (4, 5, 8), (9, 0, 9)]);
    store.sync(write(&store, 1, 1)).unwrap();
}

#[test]
fn damage_that_a_scrub_has_found_is_found_on_every_opening_after() {
    let (_scratch, folder, _) = specimen();
    alter(&folder.join("db"), "index", &[1], None);
    let store = open(&folder);
    assert_fails(store.scrub(|| true), "index has been altered");
    assert_fails(store.get(Table::Index, &[4]), "index has been altered");
    drop(store);
    assert_fails(open(&folder).sync_all(), "index has been altered");
}

#[test]
fn without_its_sums_or_with_false_ones_a_store_is_read_whole() {
    for sums in [None, Some(&[0; 128][..])] {
        let (_scratch, folder, _) = specimen();
        let db = folder.join("db");
        alter(&db, "default", b"sums", sums);
        open(&folder).sync_all().unwrap();
        alter(&db, "index", &[1], None);
        assert_fails(open(&folder).sync_all(), "index has been altered");
    }
}

#[test]
fn only_what_is_altered_is_kept_from_readers() {
    let (_scratch, folder, _) = specimen();
    alter(&folder.join("db"), "records", &key(1), None);
    let store = open(&folder);
    assert_fails(store.record(&key(4)), "run `sumac rebuild`");
    assert_eq!(store.get(Table::Index, &[4]).unwrap(), Some(vec![8]));
    assert_eq!(store.entries(7..=7).unwrap(), [[5, 1]]);
}

#[test]
fn a_snapshot_that_is_altered_missing_or_another_epochs_is_not_audited() {
    let (_scratch, folder, _) = specimen();
    let [second, third] = ["2", "3"].map(|epoch| folder.join("snapshots").join(epoch));
    open(&folder).seal(300).unwrap();
    let damages: [&dyn Fn(); 3] = [
        &|| alter(&second, "records", &key(4), None),
        &|| fs::remove_dir_all(&second).unwrap(),
        &|| (fs::remove_dir_all(&second).unwrap(), copy_folder(&third, &second)).1,
    ];
    for damage in damages {
        damage();
        let store = open(&folder);
        assert_fails(store.snapshot(2), "run `sumac rebuild`");
        assert_fails(store.sync_all(), "run `sumac rebuild`");
        drop(store);
        rebuild(&folder, &secret(), None).unwrap();
        assert_eq!(audited(&open(&folder), 2).len(), 4);
    }
}

#[test]
fn an_altered_journal_is_named_and_mended_only_from_an_archive() {
    let (_scratch, folder, copy) = specimen();
    let (db, sound) = (folder.join("db"), contents(&folder));
    let (third, mut changed) =
        (stored(&db, "journal", &frame_key(3, 0)), stored(&db, "journal", &frame_key(2, 0)));
    changed[70] ^= 1;
    for (seq, value) in [(2, Some(&changed[..])), (2, Some(&third[..])), (2, None), (7, None)] {
        alter(&db, "journal", &frame_key(seq, 0), value);
        assert_refuses_writes(&folder, "run `sumac restore`");
        let damaged = contents(&folder);
        assert!(matches!(rebuild(&folder, &secret(), None), Err(StoreError::Journal(_))));
        assert_eq!(contents(&folder), damaged);
        rebuild(&folder, &secret(), Some(&archive(&copy))).unwrap();
        assert_eq!(contents(&folder), sound);
    }
}

#[test]
fn a_database_that_has_lost_its_latest_writes_or_is_gone_does_not_start_afresh() {
    let (_scratch, folder, copy) = specimen();
    let log = files(&folder.join("db"), ".log").pop().unwrap();
    flip(&log, |length| length - 10);
    assert_refuses_writes(&folder, "lost its latest writes");
    assert_fails(rebuild(&folder, &secret(), None), "lost its latest writes");

    fs::remove_dir_all(&folder).unwrap();
    assert_refuses_writes(&folder, "the database is missing");
    assert_fails(rebuild(&folder, &secret(), None), "nothing shows where it ended");
    assert_eq!(rebuild(&folder, &secret(), Some(&archive(&copy))).unwrap().requests(), 7);
}

#[test]
fn a_flipped_byte_in_a_table_of_records_is_rebuilt_from_the_journal() {
    let (_scratch, folder, _) = specimen();
    let sound = contents(&folder);
    let places: [fn(usize) -> usize; 2] = [|_| 20, |length| length - 3];
    for place in places {
        let tables = raw(&folder.join("db")).live_files().unwrap();
        let table = tables.iter().find(|file| file.column_family_name == "records").unwrap();
        flip(&folder.join(format!("db{}", table.name)), place);
        assert_refuses_writes(
            &folder,
            "corrupt or missing. Stop the daemon, and run `sumac rebuild`",
        );
        rebuild(&folder, &secret(), None).unwrap();
        assert_eq!(contents(&folder), sound);
    }
}

#[test]
fn a_rebuild_that_was_cut_short_while_swapping_is_finished_on_opening() {
    let (_scratch, folder, _) = specimen();
    let sound = contents(&folder);
    alter(&folder.join("db"), "records", &key(1), None);
    rebuild(&folder, &secret(), None).unwrap();
    fs::create_dir(folder.join("rebuilt")).unwrap();
    for (from, to) in
        [("db", "rebuilt/db"), ("snapshots", "rebuilt/snapshots"), ("old/snapshots", "snapshots")]
    {
        fs::rename(folder.join(from), folder.join(to)).unwrap();
    }
    open(&folder).sync_all().unwrap();
    assert_eq!(contents(&folder), sound);
}
