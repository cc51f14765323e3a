//! `execute`: requests over HTTP to their durable receipts, with proving paused.
//!
//! One ledger takes ten equal loads, so that the last meets ten times the backlog of the first.
//! Another has ten times its accounts. The load generator shares the cores and the process. Its
//! threads' CPU time is counted apart from the daemon's, but it does lower every rate.

use anyhow::Result;
use serde::Serialize;
use sumac_keys::Sizes;

use crate::{
    Bench,
    Distribution::{self, Hot, Uniform},
    Workload::{self, KvPut, Transfer},
    host,
    load::{Clients, Load},
    measure::Percentiles,
    report::{Findings, Table, count, mebibytes, number},
    service::{Keys, Service, paused, sealed_on_demand},
};

#[derive(Serialize)]
struct Figures {
    transfers_per_second: f64,
    /// The CPU time of a transfer's longest serial stage, over all the daemon's CPU time for it.
    serial_share: f64,
    /// The rate of transfers that are sent one to a call, over the rate of those sent in bulk.
    single_over_bulk: f64,
    /// The rate when all pay one account, over the rate when none is hot.
    hot_account_ratio: f64,
    /// The time for a request at ten times the records, over that time before.
    records_growth: f64,
    /// The time for a request at ten times the backlog, over that time before.
    backlog_growth: f64,
    file_system: Option<String>,
    cases: Vec<Case>,
}

#[derive(Serialize)]
struct Case {
    name: &'static str,
    records: u64,
    requests: u64,
    /// The requests that wait for a proof when it ends.
    backlog: u64,
    connections: usize,
    requests_per_call: usize,
    requests_per_second: f64,
    latency_seconds: Percentiles,
    peak_host_bytes: Option<u64>,
    cpu_seconds_per_request: Costs,
}

/// CPU time, in the kernel too.
#[derive(Serialize)]
struct Costs {
    /// All the daemon's threads, with RocksDB's.
    daemon: f64,
    /// The three parts of the daemon's time that only one thread at a time can do.
    ordering: f64,
    chaining: f64,
    writing: f64,
    load_generator: f64,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let records = bench.records([200, 100_000, 1_000_000]);
    let (few, each) = ((records / 10).max(20), bench.pick([20, 10_000, 40_000]));
    let bulk = Clients::bulk(bench.conditions.hardware.cores);
    let single = Clients { connections: bench.pick([4, 32, 32]), per_call: 1 };
    let (transfers, puts) = ((Transfer, Uniform), (KvPut, Uniform));
    let generate = |app| bench.keys(app, Sizes::smallest(app));
    let start = |keys: &Keys, records| Service::start(keys, records, sealed_on_demand(paused()));

    let keys = generate(Transfer.app())?;
    let mut service = start(&keys, few)?;
    let first = case(&mut service, "transfers", transfers, each, bulk)?;
    let hot = case(&mut service, "all pay one account", (Transfer, Hot), each, bulk)?;
    let singly = case(&mut service, "one transfer a call", transfers, each, single)?;
    let filling = case(&mut service, "a growing backlog", transfers, 6 * each, bulk)?;
    let last = case(&mut service, "ten times the backlog", transfers, each, bulk)?;
    drop(service);
    let many = case(&mut start(&keys, records)?, "ten times the records", transfers, each, bulk)?;

    let keys = generate(KvPut.app())?;
    let kv = case(&mut start(&keys, few)?, "kv, 16 puts a request", puts, each / 4, bulk)?;

    let Costs { daemon, ordering, chaining, writing, .. } = first.cpu_seconds_per_request;
    describe(&Figures {
        transfers_per_second: first.requests_per_second,
        serial_share: ordering.max(chaining).max(writing) / daemon,
        single_over_bulk: singly.requests_per_second / first.requests_per_second,
        hot_account_ratio: hot.requests_per_second / first.requests_per_second,
        records_growth: first.requests_per_second / many.requests_per_second,
        backlog_growth: first.requests_per_second / last.requests_per_second,
        file_system: host::file_system(&std::env::temp_dir()),
        cases: vec![first, hot, singly, filling, last, many, kv],
    })
}

fn case(
    service: &mut Service,
    name: &'static str,
    workload: (Workload, Distribution),
    requests: u64,
    clients: Clients,
) -> Result<Case> {
    progress!("Signing and sending {requests} requests: {name}");
    let load = Load::sign(service, workload, requests, clients)?;
    let ((run, serial), peak_host_bytes) = host::peak_memory(|| {
        let (run, serial) = service.daemon.time_serial_stages(|| load.send(service));
        Ok((run?, serial))
    })?;
    let each = |seconds: f64| seconds / requests as f64;
    Ok(Case {
        name,
        records: service.population.records(),
        requests,
        backlog: run.requests.iter().map(|request| request.seq).max().unwrap_or(0),
        connections: clients.connections,
        requests_per_call: clients.per_call,
        requests_per_second: requests as f64 / run.seconds_to_receipts(),
        latency_seconds: Percentiles::of(run.requests.iter().map(|r| r.answered - r.sent)),
        peak_host_bytes,
        cpu_seconds_per_request: Costs {
            daemon: each((run.process_cpu - run.generator_cpu).max(0.0)),
            ordering: each(serial.ordering.as_secs_f64()),
            chaining: each(serial.chaining.as_secs_f64()),
            writing: each(serial.writing.as_secs_f64()),
            load_generator: each(run.generator_cpu),
        },
    })
}

fn describe(figures: &Figures) -> Result<Findings> {
    let rates = Table::new(&figures.cases, "", |case| case.name)
        .column("records", |case| count(case.records))
        .column("backlog", |case| count(case.backlog))
        .column("requests/s", |case| number(case.requests_per_second))
        .column("p50, ms", |case| number(1e3 * case.latency_seconds.p50))
        .column("p99, ms", |case| number(1e3 * case.latency_seconds.p99))
        .column("memory, MiB", |case| mebibytes(case.peak_host_bytes));
    let costs = Table::new(&figures.cases, "CPU µs a request", |case| case.name)
        .column("daemon", |case| number(1e6 * case.cpu_seconds_per_request.daemon))
        .column("ordering", |case| number(1e6 * case.cpu_seconds_per_request.ordering))
        .column("chaining", |case| number(1e6 * case.cpu_seconds_per_request.chaining))
        .column("writing", |case| number(1e6 * case.cpu_seconds_per_request.writing))
        .column("load generator", |case| number(1e6 * case.cpu_seconds_per_request.load_generator));
    let summary = format!(
        "The longest serial stage is {}% of a transfer's CPU time, and single calls run at {}% of \
         the bulk rate.\nA transfer takes {} times as long at ten times the records, and {} at ten times the \
         backlog.\nThe store's file system is {}.",
        number(100.0 * figures.serial_share),
        number(100.0 * figures.single_over_bulk),
        number(figures.records_growth),
        number(figures.backlog_growth),
        figures.file_system.as_deref().unwrap_or("unknown"),
    );
    Findings::new(figures, &[&rates, &costs, &summary])
}
