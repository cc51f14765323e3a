//! `overload`: a daemon is offered five times what it can prove, by clients who never slow down.
//!
//! The load generator shares the cores and the process. Its requests wait in files.

use anyhow::{Result, ensure};
use serde::Serialize;
use sumac_keys::Sizes;
use sumac_protocol::keys::Role;

use crate::{
    Bench,
    Distribution::Uniform,
    Size,
    Workload::Transfer,
    host,
    load::{Clients, Load},
    measure::timed,
    report::{Findings, Table, count, mebibytes, number},
    service::Service,
};

const EXCESS: f64 = 5.0;
const PERIODS: usize = 4;

/// The batches that may wait. It is below the default only so that the first period fills it.
const BACKLOG_BATCHES: u64 = 8;

/// The most that memory may grow from the first period to the last. What has run is in the store's
/// write buffers until they are full, and a busy card can fill them within a run.
const MAX_GROWTH: f64 = 1.15;
const WRITE_BUFFER_BYTES_PER_REQUEST: u64 = 4096;

#[derive(Serialize)]
struct Figures {
    proved_per_second: f64,
    max_backlog: u64,
    /// The peak of the last period, over that of the first.
    memory_growth: Option<f64>,
    periods: Vec<Period>,
}

#[derive(Serialize)]
struct Period {
    offered: u64,
    offered_per_second: f64,
    admitted: u64,
    backlog: u64,
    peak_host_bytes: Option<u64>,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let app = Transfer.app();
    let sizes = match (bench.conditions.size, bench.has_card()) {
        (Size::Tiny, _) => Sizes::smallest(app),
        (_, false) => Sizes::small(app),
        (_, true) => Sizes::production(),
    };
    let keys = bench.keys(app, sizes)?;
    let slots = keys.largest(Role::Request).1;
    let max_backlog = bench.pick([2, BACKLOG_BATCHES, BACKLOG_BATCHES]) * slots;
    let mut options = bench.daemon_options();
    options.service.max_backlog = Some(max_backlog);
    let mut service = Service::start(&keys, bench.pick([200, 10_000, 100_000]), options)?;
    let clients = Clients {
        per_call: (slots as usize / 8).clamp(1, 100),
        ..Clients::bulk(bench.conditions.hardware.cores)
    };

    progress!("Finding how much it can prove");
    let run =
        Load::sign(&mut service, (Transfer, Uniform), max_backlog, clients)?.send(&service)?;
    let proved_per_second = max_backlog as f64 / run.seconds_to_proofs();

    let rate = EXCESS * proved_per_second;
    let offered = ((rate * bench.pick([0.0, 15.0, 120.0])) as u64).max(2 * max_backlog);
    let sign = |_| Load::sign(&mut service, (Transfer, Uniform), offered, clients);
    let loads = (0..PERIODS).map(sign).collect::<Result<Vec<_>>>()?;
    let period = |load: Load| {
        progress!("Offering {offered} requests, at {} a second", number(rate));
        let offer = || timed(|| load.offer(&service, rate));
        let ((admitted, seconds), peak_host_bytes) = host::peak_memory(offer)?;
        let now = service.daemon.status().services[0].now;
        let backlog = now.executed - now.proven;
        ensure!(backlog <= max_backlog, "{backlog} requests wait, past the limit of {max_backlog}");
        let offered_per_second = offered as f64 / seconds;
        Ok(Period { offered, offered_per_second, admitted, backlog, peak_host_bytes })
    };
    let periods = loads.into_iter().map(period).collect::<Result<Vec<_>>>()?;

    let peaks = periods[0].peak_host_bytes.zip(periods[PERIODS - 1].peak_host_bytes);
    if let Some((first, last)) = peaks.filter(|_| bench.conditions.size != Size::Tiny) {
        let buffered =
            WRITE_BUFFER_BYTES_PER_REQUEST * periods.iter().map(|p| p.admitted).sum::<u64>();
        let allowed = (first as f64 * MAX_GROWTH) as u64 + buffered.min(512 << 20);
        ensure!(last <= allowed, "memory grew from {first} bytes to {last}");
    }
    let memory_growth = peaks.map(|(first, last)| last as f64 / first as f64);
    describe(&Figures { proved_per_second, max_backlog, memory_growth, periods })
}

fn describe(figures: &Figures) -> Result<Findings> {
    let table =
        Table::new(figures.periods.iter().zip(1..), "", |(_, index)| format!("period {index}"))
            .column("offered/s", |(period, _)| number(period.offered_per_second))
            .column("admitted", |(period, _)| count(period.admitted))
            .column("answered 429", |(period, _)| count(period.offered - period.admitted))
            .column("backlog", |(period, _)| count(period.backlog))
            .column("memory, MiB", |(period, _)| mebibytes(period.peak_host_bytes));
    let summary = format!("It proves {} requests a second.", number(figures.proved_per_second));
    Findings::new(figures, &[&table, &summary])
}
