//! `farm`: how busy one daemon can keep many workers. Their proving times are simulated.
//!
//! The daemon, its store, the broker and every message are real, and the daemon verifies each
//! proof. A worker sleeps in place of its card, and then forges the proof with the keys' secrets.
//! The workers share the daemon's cores, which understates what it can do.
//!
//! Under protocol 2 the requests are one epoch, and the time includes its commitments and its audit.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::Serialize;
use sumac_circuits::sizes::{Blank, Scheme};
use sumac_protocol::{
    keys::{Protocol, Role},
    service::Mode,
};
use sumac_testkit::forgery::LOG_SIZE;

use crate::{
    Bench,
    Distribution::Uniform,
    Workload::Transfer,
    farm::Farm,
    load::{Clients, Load},
    report::{Findings, Table, count, number},
    service::paused,
};

#[derive(Serialize)]
struct Figures {
    proving_times: &'static str,
    workers: usize,
    /// The share of their time that the workers prove, when the daemon has only to dispatch.
    busy_share: f64,
    /// The most jobs a second that the daemon can dispatch, verify and store.
    jobs_per_second: f64,
    /// The most requests a second in full batches, if it executes them on the same cores too.
    requests_per_second: f64,
    next_limit: &'static str,
    cases: [Case; 3],
}

#[derive(Serialize)]
struct Case {
    name: &'static str,
    requests_per_batch: usize,
    batches: usize,
    simulated_seconds_per_proof: f64,
    busy_share: f64,
    jobs_per_second: f64,
    executed_per_second: f64,
}

pub fn run(bench: &Bench) -> Result<Findings> {
    let workers = bench.pick([3, 64, 64]);
    let proof = Duration::from_millis(bench.pick([20, 500, 500]));
    let size = bench.pick([16, LOG_SIZE, LOG_SIZE]);
    let scheme = Scheme::new(bench.conditions.protocol, Mode::Private, size);
    let full = Blank::filling(Transfer.app(), scheme, Role::Request, size);
    let full = full.context("the ledger fits no circuit")?.capacity;
    let many = workers * bench.pick([2, 30, 120]);
    let [dispatch, ceiling, batches] = [
        ("short batches", 2, many, proof),
        ("short batches, no proving time", 2, many, Duration::ZERO),
        ("full batches", full, bench.pick([3, 40, 256]), proof),
    ]
    .map(|shape| case(bench, workers, shape));
    let (dispatch, ceiling, batches) = (dispatch?, ceiling?, batches?);

    let stated = batches.jobs_per_second * full as f64;
    let next_limit = match ceiling.jobs_per_second > 2.0 * batches.jobs_per_second {
        true if batches.busy_share < 0.9 => {
            "the daemon's CPU, which executes each request and works out its statement"
        }
        true => "the number of workers",
        false => "dispatch",
    };
    describe(&Figures {
        proving_times: "simulated",
        workers,
        busy_share: dispatch.busy_share,
        jobs_per_second: ceiling.jobs_per_second,
        requests_per_second: 1.0 / (1.0 / stated + 1.0 / batches.executed_per_second),
        next_limit,
        cases: [dispatch, ceiling, batches],
    })
}

/// Executes the batches' requests with proving paused, and then times the proofs.
fn case(
    bench: &Bench,
    workers: usize,
    (name, slots, batches, proof): (&'static str, usize, usize, Duration),
) -> Result<Case> {
    progress!("{name}: {batches} jobs for {workers} workers");
    let protocol = bench.conditions.protocol;
    let (farm, requests) = (Farm::start(protocol, slots)?, (slots * batches) as u64);
    let mut service = farm.serve(bench.pick([20, 4000, 4000]), paused())?;
    let clients = Clients::bulk(bench.conditions.hardware.cores);
    let executed =
        Load::sign(&mut service, (Transfer, Uniform), requests, clients)?.send(&service)?;
    if protocol == Protocol::EpochSum {
        service.seal()?;
    }

    let (crew, started) = (farm.join(&service, workers)?, Instant::now());
    let proven = crew.during(proof, |has_failed| {
        service.resume()?;
        service.watch(|health| health.proven == requests || has_failed())?;
        let proven = Instant::now();
        if !has_failed() {
            service.close_epoch()?;
        }
        Ok(proven)
    })?;
    // A verifier repeats only the names of real back ends.
    service.verify(requests, "other")?;

    // Until the last batch was taken there was work for everyone, and so no reason to idle.
    let turns: Vec<_> = crew.into_turns().filter(|turn| turn.taken < proven).collect();
    let end = turns.iter().map(|turn| turn.taken).max().context("no job was taken")?;
    let busy: Duration =
        turns.iter().map(|turn| proof.min(end.saturating_duration_since(turn.began))).sum();
    let seconds = (end - started).as_secs_f64();
    Ok(Case {
        name,
        requests_per_batch: slots,
        batches,
        simulated_seconds_per_proof: proof.as_secs_f64(),
        busy_share: busy.as_secs_f64() / seconds / workers as f64,
        jobs_per_second: batches as f64 / seconds,
        executed_per_second: requests as f64 / executed.seconds_to_receipts(),
    })
}

fn describe(figures: &Figures) -> Result<Findings> {
    let [dispatch, ceiling, full] = &figures.cases;
    let table = Table::new([full, dispatch, ceiling], "", |case| case.name)
        .column("requests a batch", |case| count(case.requests_per_batch as u64))
        .column("simulated s a proof", |case| number(case.simulated_seconds_per_proof))
        .column("jobs/s", |case| number(case.jobs_per_second))
        .column("busy", |case| format!("{:.1}%", 100.0 * case.busy_share));
    let summary = format!(
        "{} workers, whose proving times are SIMULATED. With full batches this daemon keeps them \
         {:.1}% busy, and can feed a farm {} requests a second.\nThe next limit is {}.",
        figures.workers,
        100.0 * full.busy_share,
        number(figures.requests_per_second),
        figures.next_limit,
    );
    Findings::new(figures, &[&table, &summary])
}
