//! What it costs to write, open, back up and restore a store: `costs FOLDER [COUNT]`.
//!
//! It fills one store with `COUNT` records, and another with `COUNT` requests the size of a ledger's
//! transfers. Times are seconds for each million, in CPU time and by the clock.

use std::{convert::Infallible, env, error::Error, fs, path::PathBuf, time::Instant};

use sumac_storage::{
    Archive, Commit, Key, KeyGuard, Record, Segments, Store, StoreKey, back_up, restore,
};

/// How many share an fsync, and how many accounts the requests move between.
const GROUP: u64 = 500;
const ACCOUNTS: u64 = 100_000;

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let parent = PathBuf::from(arguments.next().ok_or("usage: costs FOLDER [COUNT]")?);
    let count: u64 = arguments.next().map_or(Ok(1_000_000), |count| count.parse())?;
    let (scratch, key) = (tempfile::tempdir_in(parent)?, StoreKey::new(&[0; 32]));
    let [records, requests, backup, restored] =
        ["records", "requests", "backup", "restored"].map(|name| scratch.path().join(name));
    let groups = || (0..count).step_by(GROUP as usize).map(|first| first..count.min(first + GROUP));

    let store = Store::create(&records, &key)?;
    for group in groups() {
        let record = |n| (record_key(n), Record { time: 0, value: noise(n, 96) });
        store.preload(&Vec::from_iter(group.map(record)))?;
    }
    drop(store);
    // The first opening also turns RocksDB's log into tables.
    drop(Store::open(&records, &key)?);
    timed("open, records", count, || Store::open(&records, &key)?.require_trusted())?;

    let store = Store::create(&requests, &key)?;
    timed("write, requests", count, || {
        groups().try_for_each(|group| {
            group.for_each(|n| {
                _ = store.append(KeyGuard::default(), |_| Ok::<_, Infallible>(vec![transfer(n)]))
            });
            store.sync_all()
        })
    })?;
    drop(store);
    drop(Store::open(&requests, &key)?);
    timed("open, requests", count, || Store::open(&requests, &key)?.require_trusted())?;
    let store = Store::open(&requests, &key)?;
    timed("scrub", count, || store.scrub(|| true))?;
    drop(store);
    let mut copy = Archive::open(&backup, &key)?;
    timed("back up", count, || back_up(&requests, &key, None, &mut copy))?;
    let segments = Segments::open(&backup, &key)?;
    timed("check", count, || segments.check(copy.end()))?;
    Ok(timed("restore", count, || restore(&restored, &segments, Default::default(), copy.end()))?)
}

fn transfer(n: u64) -> Commit {
    let account = |n: u64| (record_key(n % ACCOUNTS), noise(n, 96));
    Commit {
        records: vec![account(n), account(7 * n + 1)],
        index: Vec::from_iter((5 * n..5 * n + 5).map(|n| (noise(n, 40), noise(n, 70)))),
        entry: noise(n, 1100),
        ..Commit::default()
    }
}

fn record_key(n: u64) -> Key {
    blake3::hash(&n.to_be_bytes()).into()
}

fn noise(seed: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().update(&seed.to_be_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn timed<T>(what: &str, count: u64, work: impl FnOnce() -> T) -> T {
    let (before, start) = (cpu_seconds(), Instant::now());
    let output = work();
    let [cpu, clock] = [cpu_seconds() - before, start.elapsed().as_secs_f64()]
        .map(|seconds| seconds * 1e6 / count as f64);
    println!("{what:<16} {cpu:>7.1} CPU {clock:>7.1} clock");
    output
}

/// The time that all this process's threads have had, which Linux counts in hundredths of a second.
fn cpu_seconds() -> f64 {
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
    fields.skip(11).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / 100.0
}
