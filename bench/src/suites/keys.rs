//! `keys`: the ledger's development keys, made with an empty cache, taken from it again, and loaded.
//!
//! `serial_share` is the part of the cold run's CPU time that more cores cannot shorten. Each circuit
//! is made on a thread of its own, beside the others. That thread does all of the circuit's work that
//! cannot be divided (sizing, compiling, digesting, hashing and writing), and waits while rayon's pool
//! does the rest. So the serial part is taken to be the process's CPU time, less that of the pool's
//! threads and that of every circuit's thread but the busiest. All are read from the kernel's CPU
//! clocks, so the share depends little on the cores or on other load. It leaves out waiting for the
//! disk. `outside_pool_share` counts every circuit's thread too, as if those threads ran in turn.
//!
//! `warm_over_cold` is the elapsed time of a second run with the same cache, into a new folder, over
//! that of the first. The second run repeats all that a new process would do, including hashing the
//! program and checking every key file, but for deriving Poseidon's constants. The files are then in
//! the kernel's page cache, as they are for the loading.

use std::{collections::BTreeMap, path::Path, sync::Mutex};

use anyhow::{Result, ensure};
use serde::Serialize;
use sumac_apps::ledger::Ledger;
use sumac_framework::app::Erased;
use sumac_keys::{Secrets, Sizes};
use sumac_protocol::keys::{KeySet, Role};

use crate::{
    Bench, host,
    measure::{process_cpu, thread_cpu, timed},
    report::{Findings, Table, number},
    service::scratch,
};

#[derive(Serialize)]
struct Figures {
    serial_share: f64,
    outside_pool_share: f64,
    warm_over_cold: f64,
    cold: Times,
    warm: Times,
    /// Reading and checking all the keys, as a daemon does when it starts.
    load: Times,
    file_system: Option<String>,
    circuits: Vec<KeyCost>,
}

#[derive(Serialize)]
struct KeyCost {
    role: Role,
    log_size: u8,
    key_bytes: u64,
    /// The CPU time of its own thread in the cold run.
    serial_seconds: f64,
}

#[derive(Clone, Copy, Serialize)]
struct Times {
    seconds: f64,
    cpu_seconds: f64,
    /// The part of the CPU time that rayon's threads took.
    pool_cpu_seconds: f64,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let (sizes, folder) = (sizes(bench), scratch()?);
    let [cache, first, second] = ["cache", "cold", "warm"].map(|name| folder.path().join(name));
    let secrets = Secrets::Development(cache);

    progress!("Making the ledger's keys: requests 2^{:?}, audit 2^{}", sizes.request, sizes.audit);
    let ((set, circuits), cold) = measure(|| generate(&sizes, &secrets, &first))?;
    progress!("Taking them from the cache, and loading them");
    let ((cached, _), warm) = measure(|| generate(&sizes, &secrets, &second))?;
    ensure!(cached == set, "the cache gave other keys");
    let files = set.circuits.iter().map(|key| (sumac_keys::file(&second, key.role, key.size), key));
    let (_, load) = measure(|| Ok(sumac_keys::load_all(&files.collect::<Vec<_>>())?))?;

    let threads = || circuits.iter().map(|circuit| circuit.serial_seconds);
    let outside_pool = cold.cpu_seconds - cold.pool_cpu_seconds;
    let beside_the_busiest = threads().sum::<f64>() - threads().fold(0.0, f64::max);
    report(&Figures {
        serial_share: (outside_pool - beside_the_busiest) / cold.cpu_seconds,
        outside_pool_share: outside_pool / cold.cpu_seconds,
        warm_over_cold: warm.seconds / cold.seconds,
        cold,
        warm,
        load,
        file_system: host::file_system(folder.path()),
        circuits,
    })
}

/// The production sizes, scaled down to the largest that is asked for.
fn sizes(bench: &Bench) -> Sizes {
    let (largest, least) = (bench.log_size([14, 20, 22]), Sizes::smallest(Erased::<Ledger>::APP));
    let smaller = [4, 2].map(|less| largest.saturating_sub(less));
    let smaller = smaller.into_iter().filter(|&size| size >= least.request[0]);
    Sizes {
        request: smaller.chain([largest]).collect(),
        audit: largest,
        combine: largest.saturating_sub(8).max(least.combine),
        ..least
    }
    .under(bench.conditions.protocol)
}

fn generate(sizes: &Sizes, secrets: &Secrets, folder: &Path) -> Result<(KeySet, Vec<KeyCost>)> {
    // A circuit's last report comes from its own thread, as the last thing that the thread does.
    let threads = Mutex::new(BTreeMap::new());
    let progress = |role, size, _, _| {
        let mut threads = threads.lock().expect("nothing panics while it is held");
        threads.insert((role, size), thread_cpu());
    };
    let set = sumac_keys::generate(Erased::<Ledger>::APP, sizes, secrets, folder, &progress)?;
    let circuit = |((role, log_size), serial_seconds)| {
        let key_bytes = fs_err::metadata(sumac_keys::file(folder, role, log_size))?.len();
        Ok(KeyCost { role, log_size, key_bytes, serial_seconds })
    };
    Ok((set, threads.into_inner()?.into_iter().map(circuit).collect::<Result<_>>()?))
}

fn measure<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, Times)> {
    let pool = || rayon::broadcast(|_| thread_cpu()).iter().sum::<f64>();
    let (process_before, pool_before) = (process_cpu(), pool());
    let (output, seconds) = timed(work)?;
    let pool_cpu_seconds = pool() - pool_before;
    Ok((output, Times { seconds, cpu_seconds: process_cpu() - process_before, pool_cpu_seconds }))
}

fn report(figures: &Figures) -> Result<Findings> {
    let circuits =
        Table::new(&figures.circuits, "", |key| format!("{} 2^{}", key.role, key.log_size))
            .column("key, MB", |key| number(key.key_bytes as f64 / 1e6))
            .column("serial CPU, s", |key| number(key.serial_seconds));
    let runs = [("cold", figures.cold), ("warm", figures.warm), ("loading", figures.load)];
    let runs = Table::new(runs, "", |&(name, _)| name)
        .column("elapsed, s", |(_, run)| number(run.seconds))
        .column("CPU, s", |(_, run)| number(run.cpu_seconds));
    let summary = format!(
        "The serial part is {}% of the CPU time. A warm cache takes {}% of the cold time.",
        number(100.0 * figures.serial_share),
        number(100.0 * figures.warm_over_cold)
    );
    Findings::new(figures, &[&circuits, &runs, &summary])
}
