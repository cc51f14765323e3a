//! The store, on a real database in a temporary folder.

mod copies;
mod damage;
mod edits;
mod order;
mod pruning;
mod stages;
mod years;

use std::{
    convert::Infallible,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use rocksdb::{DB, IteratorMode, Options};
use sumac_storage::{
    Archive, Commit, Entry, Key, KeyGuard, Record, Segments, Store, StoreKey, Table,
};

fn secret() -> StoreKey {
    StoreKey::new(&[7; 32])
}

fn create(folder: &Path) -> Store {
    Store::create(folder, &secret()).unwrap()
}

fn open(folder: &Path) -> Store {
    Store::open(folder, &secret()).unwrap()
}

fn archive(folder: &Path) -> Archive {
    Archive::open(folder, &secret()).unwrap()
}

fn segments(folder: &Path) -> Segments {
    Segments::open(folder, &secret()).unwrap()
}

fn folders() -> (tempfile::TempDir, [PathBuf; 4]) {
    let scratch = tempfile::tempdir().unwrap();
    let folders = ["store", "twin", "archive", "backup"].map(|name| scratch.path().join(name));
    (scratch, folders)
}

fn archived(mut store: Store, folder: &Path) -> Store {
    store.attach(archive(folder)).unwrap();
    store
}

fn key(byte: u8) -> Key {
    let mut key = [0; 32];
    key[31] = byte;
    key
}

fn commit(byte: u8, value: u8) -> Commit {
    let (records, index) = (vec![(key(byte), vec![value])], vec![(vec![byte], vec![value])]);
    Commit { records, index, entry: vec![byte, value], ..Commit::default() }
}

fn write(store: &Store, byte: u8, value: u8) -> u64 {
    store.append(KeyGuard::default(), |_| Ok::<_, Infallible>(vec![commit(byte, value)])).unwrap()
}

fn audited(store: &Store, epoch: u64) -> Vec<(u8, u64, u8)> {
    let snapshot = store.snapshot(epoch).unwrap();
    let records = snapshot.records().map(Result::unwrap);
    records.map(|(key, record)| (key[31], record.time, record.value[0])).collect()
}

/// Seven requests and every other kind of write. Epoch 1 is released, and epoch 2 is not.
fn live_a_little(store: &Store) {
    store.preload(&[(key(9), Record { time: 0, value: vec![9] })]).unwrap();
    for (byte, value) in [(1, 5), (2, 0), (3, 6)] {
        write(store, byte, value);
    }
    let first = store.seal(100).unwrap().unwrap();
    let last_leg = Commit { removed: vec![vec![3]], ..commit(4, 8) };
    store.append(store.lock([]), |_| Ok::<_, Infallible>(vec![commit(1, 7), last_leg])).unwrap();
    store.put(&[1, 2].map(|byte| (Table::Chunks, vec![byte], vec![byte]))).unwrap();
    store.remove(Table::Chunks, &[], &[2]).unwrap();
    store.release(&first, &[key(2)]).unwrap();
    write(store, 3, 0);
    store.seal(200).unwrap();
    store.sync(write(store, 5, 1)).unwrap();
}

/// The database of a closed store, to go behind its back.
fn raw(db: &Path) -> DB {
    let options = Options::default();
    DB::open_cf(&options, db, DB::list_cf(&options, db).unwrap()).unwrap()
}

/// Every byte that a closed store holds, and the names of its snapshots.
fn contents(folder: &Path) -> (Vec<Vec<Entry>>, Vec<String>) {
    let (db, mut families) = (raw(&folder.join("db")), Vec::new());
    for name in DB::list_cf(&Options::default(), folder.join("db")).unwrap() {
        let entries = db.iterator_cf(db.cf_handle(&name).unwrap(), IteratorMode::Start);
        families.push(entries.map(Result::unwrap).map(|(k, v)| (k.into(), v.into())).collect());
    }
    let name = |path: PathBuf| path.file_name().unwrap().to_str().unwrap().to_owned();
    (families, files(&folder.join("snapshots"), "").into_iter().map(name).collect())
}

fn files(folder: &Path, suffix: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.to_str().unwrap().ends_with(suffix)).collect();
    paths.sort();
    paths
}

fn copy_folder(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-a").args([from, to]).status().unwrap().success());
}

fn flip(path: &Path, at: impl FnOnce(usize) -> usize) {
    let mut bytes = fs::read(path).unwrap();
    let at = at(bytes.len());
    bytes[at] ^= 1;
    // A new file, since a snapshot shares its files with the database.
    fs::remove_file(path).unwrap();
    fs::write(path, bytes).unwrap();
}

#[track_caller]
fn assert_fails<T>(result: Result<T, sumac_storage::StoreError>, words: &str) {
    let message = result.err().expect("it succeeded").to_string();
    assert!(message.contains(words), "{message}");
}
