//! `e2e`: signed requests over HTTP until they are final.
//!
//! Each app gets one service, and each workload one epoch of it. A load of full batches is sent as
//! fast as the daemon takes it. The clock runs from its first request to its last proof; then the
//! epoch is sealed, and the audit is timed. No figure is given until the trace has been verified.

mod figures;
pub(super) mod spice;

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use sumac_circuits::app::AnyApp;
use sumac_protocol::keys::Role;
use sumac_prover_daemon::{Options, keys::Sizes};

use crate::{
    Bench, Distribution, Workload, host,
    load::{Clients, Load},
    measure::{Percentiles, timed},
    report::Findings,
    service::{Keys, Service},
};
use figures::{Figures, Latencies, Measurement, amortise};

pub fn run(bench: &Bench) -> Result<Findings> {
    let workloads = chosen(&bench.options.workload, Workload::value_variants());
    let distributions =
        chosen(&bench.options.distribution, &[Distribution::Uniform, Distribution::Zipf]);
    let records = bench.records([20, 120, 1_000_000]);

    let mut measurements = Vec::new();
    for workloads in workloads.chunk_by(|a, b| a.app().name() == b.app().name()) {
        let app = workloads[0].app();
        let keys = Keys::generate(&bench.platform.secrets, app, &sizes(bench, app))?;
        let mut options = Options::default();
        options.devices.clone_from(&bench.platform.devices);
        let (mut service, mut requests) = (Service::start(&keys, records, options)?, 0);
        for &workload in workloads {
            for &distribution in &distributions {
                let measurement = measure(bench, &mut service, &keys, (workload, distribution))?;
                requests += measurement.requests + measurement.forced_steps;
                measurements.push(measurement);
            }
        }
        service.verify(requests, &bench.conditions.backend)?;
    }
    if let Some(folder) = &bench.options.save {
        measurements.extend(Figures::saved(folder, bench.conditions, records));
    }
    Figures::new(bench.conditions, records, measurements).describe(bench.conditions)
}

/// What was asked for, in order and once each, or else `all`.
fn chosen<T: Copy + Ord>(asked: &[T], all: &[T]) -> Vec<T> {
    let mut chosen = if asked.is_empty() { all } else { asked }.to_vec();
    chosen.sort_unstable();
    chosen.dedup();
    chosen
}

fn sizes(bench: &Bench, app: &dyn AnyApp) -> Sizes {
    let least = Sizes::smallest(app);
    let preset =
        bench.pick([least.clone(), Sizes { audit: 16, ..Sizes::small(app) }, Sizes::production()]);
    match bench.options.log_size {
        None => preset,
        Some(size) => {
            Sizes { request: vec![least.request[0].min(size), size], audit: size, ..preset }
        }
    }
}

fn measure(
    bench: &Bench,
    service: &mut Service,
    keys: &Keys,
    (workload, distribution): (Workload, Distribution),
) -> Result<Measurement> {
    let (devices, (log_size, slots)) = (bench.platform.devices.len(), keys.largest(Role::Request));
    let batches = bench.pick([2, 6, 200]) * devices as u64;
    let (requests, clients) = (batches * slots, Clients::bulk(bench.conditions.hardware.cores));
    progress!("{workload}, {distribution}: signing and sending {requests} requests");
    let load = Load::sign(service, (workload, distribution), requests, clients)?;

    let (outcome, peak_host_bytes) = host::peak_memory(|| {
        let busy_before = service.busy();
        let run = load.send(service)?;
        let busy = service.busy() - busy_before;
        progress!("{workload}, {distribution}: auditing");
        let ((), audit_seconds) = timed(|| service.close_epoch())?;
        anyhow::Ok((run, busy, audit_seconds, Instant::now()))
    });
    let (run, busy, audit_seconds, closed) = outcome?;

    let (seconds, sent) = (run.seconds_to_proofs(), &run.requests);
    let forced_steps = run.steps.saturating_sub(requests);
    let expected = requests + if workload == Workload::Order { forced_steps } else { 0 };
    ensure!(run.steps == expected, "{requests} requests were sent, and {} ran", run.steps);
    let operations = requests * workload.operations() as u64;
    let rate = operations as f64 / seconds / devices as f64;
    Ok(Measurement {
        workload,
        distribution,
        log_size,
        requests,
        forced_steps,
        operations,
        retries: run.retries,
        seconds,
        audit_seconds,
        ops_per_second: rate,
        ops_per_second_amortised: amortise(rate, audit_seconds),
        spice_ops_per_second: spice::operations_per_second(workload, distribution),
        latency_seconds: Latencies {
            receipt: Percentiles::of(sent.iter().map(|request| request.answered - request.sent)),
            proven: Percentiles::of(
                sent.iter().filter_map(|request| run.latency_to_proof(request)),
            ),
            finalised: Percentiles::of(sent.iter().map(|request| closed - request.sent)),
        },
        busy_share: busy / seconds,
        peak_host_bytes,
        peak_card_bytes: service.card_bytes(),
    })
}
