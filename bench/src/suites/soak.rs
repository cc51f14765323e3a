//! `soak`: what a month of epochs does to a daemon. Its clock skips, and its proofs are simulated.
//!
//! The daemon, its store and its requests are real, and it verifies each proof. The first tenth of the
//! epochs is compared with the last. A seal's time follows the disk's latency, which drifts, so a
//! small durable write is timed before each seal as a control.

use std::{io::Write, path::Path, time::Duration};

use anyhow::{Result, ensure};
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use sumac_prover_daemon::{Clock, Options, folder::Folder, ops::backup::Backups};

use crate::{
    Bench,
    Distribution::Uniform,
    Workload::Transfer,
    farm::Farm,
    host,
    load::{Clients, Load},
    measure::{Percentiles, timed},
    report::{Findings, Table, count, mebibytes, number},
    service::{Service, scratch},
};

const EPOCH: Duration = Duration::from_secs(600);
const ACCOUNTS: u64 = 200;

/// A start is timed this often, and the fastest counts.
const STARTS: usize = 5;

#[derive(Serialize)]
struct Figures {
    proofs: &'static str,
    epochs: u32,
    transfers: u64,
    /// The process's open files and sockets at the end, and its limit on them.
    open_files: usize,
    open_files_limit: Option<u64>,
    start_growth: f64,
    seal_growth: f64,
    /// The growth of a seal's time, over the growth of the probe's.
    seal_growth_over_probe: f64,
    memory_growth: Option<f64>,
    /// The size of the store's folder at the end, over the transfers.
    bytes_per_transfer: f64,
    /// The sizes of the store and of the archive once every request is pruned, over the transfers.
    pruned_bytes_per_transfer: f64,
    archive_bytes_per_transfer: f64,
    restore_seconds: f64,
    first: Tenth,
    last: Tenth,
}

/// A tenth of the run.
#[derive(Serialize)]
struct Tenth {
    median_seal_seconds: f64,
    median_probe_seconds: f64,
    peak_host_bytes: Option<u64>,
    /// The files, the bytes and the start are measured at the end of the tenth.
    open_files: usize,
    store_files: u64,
    store_bytes: u64,
    start_seconds: f64,
}

struct Soak {
    farm: Farm,
    clock: Clock,
    transfers_per_epoch: u64,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let (epochs, transfers_per_epoch) = (bench.pick([10, 500, 4320]), bench.pick([4, 100, 100]));
    let farm = Farm::start(bench.conditions.protocol, transfers_per_epoch as usize)?;
    let soak = Soak { farm, clock: Clock::behind_by(epochs * EPOCH), transfers_per_epoch };
    let mut options = Options::default();
    (options.service.clock, options.service.batch_deadline) =
        (soak.clock.clone(), Duration::from_millis(20));
    let service = soak.farm.serve(ACCOUNTS, options)?;

    let (mut service, first) = soak.measure(service, epochs / 10)?;
    soak.live(&mut service, epochs - 2 * (epochs / 10))?;
    let (service, last) = soak.measure(service, epochs / 10)?;

    let transfers = u64::from(epochs) * transfers_per_epoch;
    // A verifier repeats only the names of real back ends.
    service.verify(transfers, "other")?;
    let restore_seconds = restore(&Folder::new(service.folder.path()), (transfers, epochs.into()))?;
    let (pruned_bytes, archive_bytes) = prune(service, transfers)?;
    let peaks = first.peak_host_bytes.zip(last.peak_host_bytes);
    let seal_growth = last.median_seal_seconds / first.median_seal_seconds;
    describe(&Figures {
        proofs: "simulated",
        epochs,
        transfers,
        open_files: last.open_files,
        open_files_limit: getrlimit(Resource::Nofile).current,
        start_growth: last.start_seconds / first.start_seconds,
        seal_growth,
        seal_growth_over_probe: seal_growth * first.median_probe_seconds
            / last.median_probe_seconds,
        memory_growth: peaks.map(|(first, last)| last as f64 / first as f64),
        bytes_per_transfer: last.store_bytes as f64 / transfers as f64,
        pruned_bytes_per_transfer: pruned_bytes as f64 / transfers as f64,
        archive_bytes_per_transfer: archive_bytes as f64 / transfers as f64,
        restore_seconds,
        first,
        last,
    })
}

impl Soak {
    /// Runs a tenth of the epochs, and then times the start.
    fn measure(&self, mut service: Service, epochs: u32) -> Result<(Service, Tenth)> {
        let ([seals, probes], peak_host_bytes) =
            host::peak_memory(|| self.live(&mut service, epochs))?;
        let open_files = fs_err::read_dir("/proc/self/fd")?.count();
        let (mut size, mut start_seconds) = (None, f64::INFINITY);
        for _ in 0..STARTS {
            let seconds;
            (service, seconds) = service.restart(|folder| {
                size = size.or(Some(folder_size(&folder.store())?));
                Ok(())
            })?;
            start_seconds = start_seconds.min(seconds);
        }
        let (store_files, store_bytes) = size.unwrap_or_default();
        let tenth = Tenth {
            median_seal_seconds: Percentiles::of(seals).p50,
            median_probe_seconds: Percentiles::of(probes).p50,
            peak_host_bytes,
            open_files,
            store_files,
            store_bytes,
            start_seconds,
        };
        Ok((service, tenth))
    }

    /// Fills, seals and closes `epochs` epochs. Returns the times of the seals and of the probes.
    fn live(&self, service: &mut Service, epochs: u32) -> Result<[Vec<Duration>; 2]> {
        progress!("Running {epochs} epochs");
        let clients = Clients { connections: 1, per_call: self.transfers_per_epoch as usize };
        self.farm.join(service, 1)?.during(Duration::ZERO, |has_failed| {
            let (mut seals, mut probes) = (Vec::new(), Vec::new());
            for _ in (0..epochs).take_while(|_| !has_failed()) {
                let load =
                    Load::sign(service, (Transfer, Uniform), self.transfers_per_epoch, clients);
                load?.send(service)?;
                self.clock.skip(EPOCH);
                probes.push(Duration::from_secs_f64(timed(probe)?.1));
                seals.push(Duration::from_secs_f64(timed(|| service.seal())?.1));
                service.watch(|health| health.finalised == health.executed || has_failed())?;
            }
            Ok([seals, probes])
        })
    }
}

/// Writes 8 KiB durably to a new file, on the file system that holds the store.
fn probe() -> Result<()> {
    let mut file = tempfile::NamedTempFile::new()?;
    file.write_all(&[1; 8 << 10])?;
    Ok(file.as_file().sync_all()?)
}

/// Backs a running service up, and restores it with these requests and epochs. Returns the seconds
/// that the restore took.
fn restore(folder: &Folder, expected: (u64, u64)) -> Result<f64> {
    progress!("Backing up and restoring");
    let scratch = scratch()?;
    let backups = Backups::new(scratch.path().join("backups"));
    let (backup, restored) = (backups.add(folder)?, Folder::new(scratch.path().join("restored")));
    let ((), seconds) = timed(|| Ok(backups.restore(&backup, &restored)?))?;
    let found = restored.open_store()?.durable();
    ensure!(found == expected, "the restore has {found:?} requests and epochs, not {expected:?}");
    Ok(seconds)
}

/// Gives the service an archive, and prunes its `requests` to it. Returns the bytes of its store and of
/// that archive.
fn prune(mut service: Service, requests: u64) -> Result<(u64, u64)> {
    progress!("Pruning");
    let archive = scratch()?;
    service.options.service.retention = Some(Duration::ZERO);
    let (service, _) = service.restart(|folder| Ok(folder.archive_to(archive.path())?))?;
    let status = || service.daemon.status().services.remove(0);
    service.watch(|_| status().pruned == requests || status().pruning_fails)?;
    ensure!(status().pruned == requests, "pruning has failed");
    service.verify(requests, "other")?;

    let mut store_bytes = 0;
    service.restart(|folder| folder_size(&folder.store()).map(|size| store_bytes = size.1))?;
    Ok((store_bytes, folder_size(archive.path())?.1))
}

/// The files under `folder`, and their bytes.
fn folder_size(folder: &Path) -> Result<(u64, u64)> {
    let (mut files, mut bytes) = (0, 0);
    for entry in fs_err::read_dir(folder)? {
        let (path, found) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        let inside = if found.is_dir() { folder_size(&path)? } else { (1, found.len()) };
        (files, bytes) = (files + inside.0, bytes + inside.1);
    }
    Ok((files, bytes))
}

fn describe(figures: &Figures) -> Result<Findings> {
    let tenths = [("first tenth", &figures.first), ("last tenth", &figures.last)];
    let table = Table::new(tenths, "", |&(name, _)| name)
        .column("seal, ms", |(_, tenth)| number(1e3 * tenth.median_seal_seconds))
        .column("fsync probe, ms", |(_, tenth)| number(1e3 * tenth.median_probe_seconds))
        .column("start, ms", |(_, tenth)| number(1e3 * tenth.start_seconds))
        .column("memory, MiB", |(_, tenth)| mebibytes(tenth.peak_host_bytes))
        .column("open files", |(_, tenth)| count(tenth.open_files as u64))
        .column("files in the store", |(_, tenth)| count(tenth.store_files));
    let summary = format!(
        "{} transfers in {} epochs, whose proofs are SIMULATED. A transfer takes {} bytes of disk, \
         and {} once it is pruned to the archive, where it takes {}. The restore took {} seconds.\n\
         A late seal takes {} times as long as an early one, or {} times when measured against the probe.",
        count(figures.transfers),
        count(figures.epochs.into()),
        number(figures.bytes_per_transfer),
        number(figures.pruned_bytes_per_transfer),
        number(figures.archive_bytes_per_transfer),
        number(figures.restore_seconds),
        number(figures.seal_growth),
        number(figures.seal_growth_over_probe),
    );
    Findings::new(figures, &[&table, &summary])
}
