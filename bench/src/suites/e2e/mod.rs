//! `e2e`: signed requests over HTTP until they are final.
//!
//! Each app gets one service, and each workload one epoch of it. A load of full batches is sent as
//! fast as the daemon takes it. The clock runs from its first request to its last proof; then the
//! epoch is sealed, and the audit is timed. The rate is printed and saved before the audit starts,
//! and is marked as not verified until the trace has been.
//!
//! Under protocol 2 nothing is proved before a seal. The daemon then seals by itself, as often as it
//! would in service, and the clock runs until the last request is final: the audits are included.

mod figures;
pub(super) mod spice;

use std::{slice, time::Instant};

use anyhow::{Result, ensure};
use clap::ValueEnum;
use sumac_framework::app::AnyApp;
use sumac_keys::Sizes;
use sumac_protocol::keys::{Protocol, Role};

use crate::{
    Bench, Distribution, Workload, host,
    load::{Clients, Load, Run},
    measure::{Percentiles, timed},
    report::{Findings, number},
    service::{Keys, Service},
    stages::Stages,
};
use figures::{Figures, Latencies, Measurement, amortise};

pub fn run(bench: &Bench) -> Result<Findings> {
    let workloads = chosen(&bench.options.workload, Workload::value_variants());
    let distributions =
        chosen(&bench.options.distribution, &[Distribution::Uniform, Distribution::Zipf]);
    let records = bench.records([20, 120, 1_000_000]);

    let earlier = match &bench.options.save {
        Some(folder) => Figures::saved(folder, &bench.conditions, records),
        None => Vec::new(),
    };
    let describe = |measurements: &[Measurement]| {
        let all = [measurements, &earlier].concat();
        Figures::new(&bench.conditions, records, all).describe(&bench.conditions)
    };

    let mut measurements = Vec::new();
    for workloads in workloads.chunk_by(|a, b| a.app().name() == b.app().name()) {
        let app = workloads[0].app();
        let (keys, mut options) = (bench.keys(app, sizes(bench, app))?, bench.daemon_options());
        options.service.max_backlog = bench.options.backlog;
        let (mut service, mut steps) = (Service::start(&keys, records, options)?, 0);
        for &workload in workloads {
            for &distribution in &distributions {
                let (mut measurement, run) =
                    measure_rate(bench, &mut service, &keys, (workload, distribution))?;
                let unverified = [&measurements[..], slice::from_ref(&measurement)].concat();
                bench.report(describe(&unverified)?)?;
                announce(&measurement);

                steps += run.steps;
                match bench.conditions.protocol {
                    Protocol::SetHash => measure_audit(&service, &run, &mut measurement)?,
                    // A request is final as soon as it is proven.
                    Protocol::EpochSum => {
                        let latencies = &mut measurement.latency_seconds;
                        latencies.finalised = Some(latencies.proven);
                    }
                }
                service.verify(steps, &bench.conditions.backend)?;
                measurement.verified = true;
                measurements.push(measurement);
                bench.report(describe(&measurements)?)?;
                progress!("{workload}, {distribution}: the trace is verified");
            }
        }
    }
    describe(&measurements)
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

/// Sends a load, and waits for its proofs. Under protocol 1 the epoch stays open.
fn measure_rate(
    bench: &Bench,
    service: &mut Service,
    keys: &Keys,
    (workload, distribution): (Workload, Distribution),
) -> Result<(Measurement, Run)> {
    let (devices, (log_size, slots)) = (bench.platform.devices.len(), keys.largest(Role::Request));
    let batches = bench.pick([2, 6, 200]) * devices as u64;
    let requests = (batches * slots).max(bench.options.backlog.unwrap_or(0));
    let clients = Clients::bulk(bench.conditions.hardware.cores);
    progress!("{workload}, {distribution}: signing and sending {requests} requests");
    let load = Load::sign(service, (workload, distribution), requests, clients)?;

    let (busy_before, stages_before) = (service.busy(), service.stages());
    let (run, peak_host_bytes) = host::peak_memory(|| load.send(service))?;
    let busy = service.busy() - busy_before;

    let (seconds, sent) = (run.seconds_to_proofs(), &run.requests);
    let forced_steps = run.steps.saturating_sub(requests);
    let expected = requests + if workload == Workload::Order { forced_steps } else { 0 };
    ensure!(run.steps == expected, "{requests} requests were sent, and {} ran", run.steps);
    let operations = requests * workload.operations() as u64;
    let measurement = Measurement {
        workload,
        distribution,
        log_size,
        requests,
        forced_steps,
        operations,
        retries: run.retries,
        seconds,
        verified: false,
        audit_seconds: None,
        ops_per_second: operations as f64 / seconds / devices as f64,
        ops_per_second_amortised: None,
        spice_ops_per_second: spice::operations_per_second(workload, distribution),
        latency_seconds: Latencies {
            receipt: Percentiles::of(sent.iter().map(|request| request.answered - request.sent)),
            proven: Percentiles::of(sent.iter().filter_map(|one| run.latency_to_proof(one))),
            finalised: None,
        },
        busy_share: busy / seconds,
        stages: Stages::between(&stages_before, &service.stages()),
        peak_host_bytes,
        peak_card_bytes: service.card_bytes(),
    };
    Ok((measurement, run))
}

fn announce(measurement: &Measurement) {
    let (label, rate) = (measurement.label(), number(measurement.ops_per_second));
    let busy = 100.0 * measurement.busy_share;
    progress!(
        "{label}: {rate} operations a second on each device, {busy:.0}% busy, not yet verified"
    );
}

/// Closes the epoch that holds `run`, and adds what that took to `measurement`.
fn measure_audit(service: &Service, run: &Run, measurement: &mut Measurement) -> Result<()> {
    progress!("{}: auditing", measurement.label());
    let close = || timed(|| service.close_epoch().map(|()| Instant::now()));
    let ((closed, seconds), peak_host_bytes) = host::peak_memory(close)?;
    measurement.audit_seconds = Some(seconds);
    measurement.ops_per_second_amortised = amortise(measurement.ops_per_second, seconds);
    measurement.latency_seconds.finalised =
        Some(Percentiles::of(run.requests.iter().map(|request| closed - request.sent)));
    measurement.peak_host_bytes = measurement.peak_host_bytes.max(peak_host_bytes);
    measurement.peak_card_bytes = service.card_bytes();
    Ok(())
}
